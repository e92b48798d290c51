"""`fce models`, `fce default`, `fce promote`, `fce refuse` and `fce rollback`."""

from typing import Annotated

from typer import Argument, Option

from fce_cli import options
from fce_cli.output import print_json, print_table, print_wrapped, say
from fce_core.runtime.errors import FceError
from fce_core.text.phrases import counted, how_to_decide

Alias = Annotated[str, Option(help="The alias to move.")]
Reason = Annotated[str, Option(help="Why, for the model's history.")]


def models(
    name: Annotated[str | None, Argument(help="One model, with its history.")] = None,
    json: options.Json = False,
) -> None:
    """List the registered models, their versions and their aliases."""
    from fce_core.storage import registry
    from fce_core.storage.listing import list_runs, version_table
    from fce_core.storage.store import open_store

    store = open_store()
    found = [registry.find_model(store, name)] if name else registry.list_models(store)
    if json:
        print_json({"models": found})
        return
    if not found:
        say("There are no models yet. Try `fce demo`, or `fce run DATA`.")
        return
    print_table(version_table(found, list_runs(store)))
    for model in found:
        if model.is_chosen_default:
            say(f"\nThe default model is {model.name}.")
        for version in (entry.version for entry in model.versions if entry.waiting):
            waiting = f"{model.name}@{version}"
            print_wrapped(f"{waiting} is waiting. {how_to_decide(waiting)}", "! ")
    if name:
        say(f"\nThe gate has read held-out scores {counted(found[0].held_out_reads, 'time')}.\n")
        print_table(found[0].history_table())


def default(
    name: Annotated[str | None, Argument(help="The model to make the default.")] = None,
    json: options.Json = False,
) -> None:
    """Choose, or show, the model that predicts and is retrained when none is named."""
    from fce_core.storage import registry
    from fce_core.storage.store import open_store

    store = open_store()
    if name is not None:
        registry.choose_default(store, name)
    chosen = registry.default_model(store).name
    if json:
        print_json({"model": chosen})
    else:
        say(f"The default model is {chosen}.")


def promote(
    run: Annotated[str, Argument(metavar="RUN", help="A run's id, or name@version.")],
    model: Annotated[str | None, Option(help="The name for a run that has none yet.")] = None,
    alias: Alias = "champion",
    reason: Reason = "by hand",
    json: options.Json = False,
) -> None:
    """Make a version the champion, without the gate."""
    from fce_core.pipeline.promoting import promote_by_hand
    from fce_core.storage.store import open_store

    version = promote_by_hand(open_store(), run, reason, alias, model)
    _report(version.name, alias, version.version, json)


def refuse(
    run: Annotated[str, Argument(metavar="RUN", help="A run's id, or name@version.")],
    reason: Reason = "by hand",
    json: options.Json = False,
) -> None:
    """Keep the champion, and decide against a version that is waiting."""
    from fce_core.storage import registry
    from fce_core.storage.runs import find_run
    from fce_core.storage.store import open_store

    store = open_store()
    if (version := registry.version_of(store, find_run(store, run).id)) is None:
        raise FceError(f"Run {run} is no version of any model.")
    registry.refuse(store, version.name, version.version, reason)
    if json:
        print_json({"model": version.name, "version": version.version})
    else:
        say(f"{version.name}@{version.version} is refused, and the champion stays.")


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
