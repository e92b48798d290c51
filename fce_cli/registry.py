"""`fce models`, `fce promote` and `fce rollback`."""

from typing import Annotated

from typer import Argument, Option

from fce_cli import options
from fce_cli.output import print_json, print_table, say
from fce_core.errors import FceError
from fce_core.phrases import counted

Alias = Annotated[str, Option(help="The alias to move.")]
Reason = Annotated[str, Option(help="Why, for the model's history.")]


def models(
    name: Annotated[str | None, Argument(help="One model, with its history.")] = None,
    json: options.Json = False,
) -> None:
    """List the registered models, their versions and their aliases."""
    from fce_core.storage import registry
    from fce_core.storage.listing import list_runs
    from fce_core.storage.store import open_store

    store = open_store()
    found = [registry.find_model(store, name)] if name else registry.list_models(store)
    if json:
        print_json({"models": found})
        return
    if not found:
        say("There are no models yet. Try `fce demo`, or `fce run DATA`.")
        return
    print_table(registry.version_table(found, list_runs(store)))
    if name:
        say(f"\nThe gate has read held-out scores {counted(found[0].held_out_reads, 'time')}.\n")
        print_table(found[0].history_table())


def promote(
    run: Annotated[str, Argument(metavar="RUN", help="A run's id, or name@version.")],
    model: Annotated[str | None, Option(help="The name for a run that has none yet.")] = None,
    alias: Alias = "champion",
    reason: Reason = "by hand",
    json: options.Json = False,
) -> None:
    """Make a version the champion, without the gate."""
    from fce_core.storage import registry
    from fce_core.storage.runs import find_run
    from fce_core.storage.store import open_store

    store = open_store()
    found = find_run(store, run)
    if found.status != "finished":
        raise FceError(f"Only a finished run can be promoted, and {found.id} is {found.status}.")
    version = registry.register(store, model or found.model or found.dataset_name, found.id)
    if model and model != version.name:
        raise FceError(f"Run {found.id} is already {version.name}@{version.version}.")
    registry.promote(store, version.name, version.version, reason, alias)
    _report(version.name, alias, version.version, json)


def rollback(
    name: Annotated[str, Argument(help="The model's name.")],
    alias: Alias = "champion",
    reason: Reason = "by hand",
    json: options.Json = False,
) -> None:
    """Give the alias back to the version that had it before."""
    from fce_core.storage import registry
    from fce_core.storage.store import open_store

    _report(name, alias, registry.roll_back(open_store(), name, reason, alias), json)


def _report(name: str, alias: str, version: int, json: bool) -> None:
    if json:
        print_json({"model": name, "alias": alias, "version": version})
    else:
        say(f"{name}@{alias} is now version {version}.")
