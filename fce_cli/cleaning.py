"""`fce delete` and `fce gc`."""

from typing import Annotated

from typer import Argument, Option

from fce_cli import options
from fce_cli.output import print_json, say
from fce_core.runtime.errors import FceError
from fce_core.text.phrases import counted


def delete(
    runs: Annotated[list[str] | None, Argument(metavar="RUN...", help="Runs to delete.")] = None,
    dataset: Annotated[
        list[str] | None, Option(help="A dataset's version, or a name for its latest. Repeatable.")
    ] = None,
    model: Annotated[
        str | None, Option(help="Take this model out of the registry. Its runs stay.")
    ] = None,
    json: options.Json = False,
) -> None:
    """Delete runs that no alias points at, and dataset versions that no run uses."""
    from fce_core.storage import cleaning, registry
    from fce_core.storage.datasets import find_preparation, names_of
    from fce_core.storage.runs import find_run
    from fce_core.storage.store import open_store

    if not (runs or dataset or model) or not all(runs or []):
        raise FceError("Name a run, or use --dataset or --model.")
    store = open_store()
    # Every name is looked up first, so that a mistyped one deletes nothing.
    doomed = {run.id: run for run in (find_run(store, reference) for reference in runs or [])}
    versions: list[tuple[str, str | None]] = []
    for reference in dataset or []:
        if names_of(store, reference):  # a version's id stands for it under all its names
            versions.append((reference, None))
        else:
            found = find_preparation(store, reference)
            versions.append((found.dataset_id, found.name))
    if model:
        registry.remove_model(store, registry.find_model(store, model).name)
        if not json:
            say(f"Took {model} out of the registry.")
    for run in doomed.values():
        freed = cleaning.delete_run(store, run.id)
        if not json:
            say(f"Deleted run {run.id}, {freed.bytes / 1e6:,.0f} MB.")
    for version, name in versions:
        cleaning.delete_dataset(store, version, name)
        if not json:
            say(f"Deleted dataset {name or version}. `fce gc` frees the images that no other uses.")
    if json:
        print_json({"runs": list(doomed), "datasets": [version for version, _ in versions]})


def gc(
    dry_run: Annotated[bool, Option("--dry-run", help="Count, and remove nothing.")] = False,
    json: options.Json = False,
) -> None:
    """Remove the stored files that no dataset or run needs."""
    from fce_core.storage.cleaning import collect
    from fce_core.storage.store import open_store

    freed = collect(open_store(), dry_run)
    if json:
        print_json(freed)
    else:
        verb = "Would remove" if dry_run else "Removed"
        say(f"{verb} {counted(freed.files, 'file')}, {freed.bytes / 1e6:,.1f} MB.")
