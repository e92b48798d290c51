"""Empty environments, with FCE installed as a user would install it."""

import os
import shutil
import subprocess
import sys
import venv
from importlib.metadata import distribution
from pathlib import Path
from types import SimpleNamespace

import pytest
from packaging.requirements import Requirement

from tests.services import ROOT

# Notes each host that any Python process of the environment looks up or connects to.
_WITNESS = """
import sys

def note(event, arguments):
    if event == "socket.getaddrinfo":
        host = arguments[0]
    elif event == "socket.connect" and isinstance(arguments[1], tuple):
        host = "" if arguments[1][1] == 443 else arguments[1][0]  # after a look-up, by its address
    else:
        return
    with open({file!r}, "a") as file:
        print(host.decode() if isinstance(host, bytes) else host or "", file=file)

sys.addaudithook(note)
"""


def declared(name, extras=(), seen=None):
    """The installed distributions that `name` requires, directly or not."""
    seen = {} if seen is None else seen
    for own in map(Requirement, distribution(name).requires or ()):
        key = own.name, frozenset(own.extras)
        applies = not own.marker or any(own.marker.evaluate({"extra": e}) for e in ("", *extras))
        if applies and key not in seen:
            seen[key] = distribution(own.name)
            declared(own.name, own.extras, seen)
    return seen.values()


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clone") / "fce"
    shutil.copytree(ROOT, folder, ignore=shutil.ignore_patterns(".venv", ".git", ".*_cache"))
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@localhost"]
    for arguments in (["init"], ["add", "--all"], ["commit", "--no-gpg-sign", "--message=All"]):
        subprocess.run([*git, *arguments], cwd=folder, check=True, capture_output=True)
    return folder


@pytest.fixture
def install(tmp_path):
    """Installs a requirement into `.venv` in a folder that holds the user's own `flows.py`.

    The packages that FCE declares, and no others, are linked from this environment beforehand, as
    pip would otherwise unpack 6 GB each time.
    """

    def install(requirement):
        (folder := tmp_path / "work").mkdir()
        (folder / "flows.py").write_text("raise SystemExit('the wrong flows')")
        venv.create(root := folder / ".venv", symlinks=True)
        (packages,) = root.glob("lib/*/site-packages")
        tops = {(own.locate_file(""), f.parts[0]) for own in declared("fce") for f in own.files}
        for parent, name in tops:
            if name not in ("..", "__pycache__"):
                (packages / name).symlink_to(Path(parent, name))
        pip = [sys.executable, "-m", "pip", "--python", root / "bin/python", "install", "--quiet"]
        inherited = {
            k: v for k, v in os.environ.items() if not k.startswith(("PREFECT_", "PYTHONP"))
        }
        subprocess.run([*pip, requirement], check=True, env=inherited)

        (packages / "witness.py").write_text(_WITNESS.format(file=str(hosts := tmp_path / "hosts")))
        (packages / "witness.pth").write_text("import witness")
        return SimpleNamespace(
            folder=folder,
            home=tmp_path / "home",
            fce=root / "bin/fce",
            variables=inherited | {"FCE_HOME": str(tmp_path / "home")},
            hosts=lambda: {
                host
                for host in hosts.read_text().split()
                if host not in ("127.0.0.1", "localhost", "::1")
                and not host.endswith(("huggingface.co", ".hf.co"))
            },
        )

    return install
