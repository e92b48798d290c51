"""`fce doctor`."""

import shutil
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Literal

from typer import Option

from fce_cli import options
from fce_cli.output import print_json, print_wrapped
from fce_core.runtime.errors import FceError, describe_error
from fce_core.text.phrases import counted

_LOW_DISK_GB = 2


@dataclass(frozen=True)
class Check:
    name: str
    ok: bool
    detail: str


def doctor(
    only: Annotated[
        Literal["home", "database", "artifacts", "prefect", "device", "weights"] | None,
        Option(help="Run one check."),
    ] = None,
    json: options.Json = False,
) -> None:
    """Check the home, each connection, the workers, the device and the weights."""
    checks = [_run(name, check) for name, check in _CHECKS.items() if only in (None, name)]
    if json:
        print_json({"checks": checks})
    else:
        for check in checks:
            print_wrapped(check.detail, f"{'ok ' if check.ok else 'FIX'}  {check.name:<10} ")
    if faults := [check.name for check in checks if not check.ok]:
        raise FceError(f"{counted(len(faults), 'check')} failed: {', '.join(faults)}.")


def _run(name: str, check: Callable[[], str]) -> Check:
    try:
        return Check(name, True, check())
    except Exception as error:  # one fault must not hide the next
        return Check(name, False, describe_error(error))


def _home() -> str:
    from fce_core.runtime.settings import read_settings

    home = read_settings().writable_home()
    if (free := shutil.disk_usage(home).free / 1e9) < _LOW_DISK_GB:
        raise FceError(f"{home} has {free:.1f} GB free. Run `fce gc`, or move FCE_HOME.")
    return f"{home}, {free:,.0f} GB free"


def _database() -> str:
    from fce_core.storage.database import address
    from fce_core.storage.store import open_store

    return address(open_store().engine)


def _artifacts() -> str:
    from fce_core.runtime.settings import read_settings
    from fce_core.storage.store import open_artifacts

    settings = read_settings()
    artifacts, key = open_artifacts(settings), f"doctor-{uuid.uuid4().hex}"
    artifacts.write(key, b"")
    artifacts.path(key)
    artifacts.delete(key)
    if settings.database_url and not settings.s3_endpoint:
        return f"{artifacts.address('')}; workers elsewhere need FCE_S3_ENDPOINT too"
    return artifacts.address("")


def _prefect() -> str:
    from flows.server import prefect_server, running_api

    if running_api() is None:
        return "no server is running, so each command starts its own; `fce up` keeps one"
    with prefect_server(temporary=False) as url:
        from flows.dispatch import online_workers

        if not (workers := online_workers()):
            raise FceError(f"{url} has no worker online. Run `fce worker`.")
    return f"{url}, with the deployments and {counted(len(workers), 'worker')}"


def _device() -> str:
    from fce_core.runtime.devices import choose_device, device_name

    return device_name(choose_device())


def _weights() -> str:
    from fce_core import Recipe, create_model

    names = list(filter(None, [Recipe().encoder.model, Recipe().encoder.companion]))
    for name in names:
        create_model(name)
    return f"{' and '.join(names)} are at hand"


_CHECKS = {
    "home": _home,
    "database": _database,
    "artifacts": _artifacts,
    "prefect": _prefect,
    "device": _device,
    "weights": _weights,
}
