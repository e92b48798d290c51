"""`fce backup` and `fce restore`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from fce_cli import options
from fce_cli.output import print_json, say
from fce_core.text.phrases import counted


def backup(
    folder: Annotated[Path, Argument(help="A new folder.")], json: options.Json = False
) -> None:
    """Copy the datasets, runs, models and their history into a folder."""
    from fce_core.storage.backups import back_up
    from fce_core.storage.store import open_store

    copied = back_up(open_store(), folder.expanduser().absolute())
    if json:
        print_json(copied)
    else:
        say(f"{folder} holds {counted(copied.runs, 'run')}, in {counted(copied.files, 'file')}.")


def restore(
    folder: Annotated[Path, Argument(help="A backup.")], json: options.Json = False
) -> None:
    """Fill an empty store, embedded or a service, from a backup."""
    from fce_core.storage import backups
    from fce_core.storage.store import open_store

    copied = backups.restore(open_store(), folder.expanduser())
    if json:
        print_json(copied)
    else:
        say(f"Restored {counted(copied.runs, 'run')}, in {counted(copied.files, 'file')}.")
