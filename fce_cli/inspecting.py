"""The commands that read runs: `runs`, `show`, `report` and `compare`."""

import shutil
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from fce_cli import options
from fce_cli.output import print_csv, print_json, print_table, print_wrapped, say
from fce_core.runtime.errors import FceError
from fce_core.text.phrases import suggest


def runs(
    limit: Annotated[int | None, Option(min=1, help="Only the newest so many.")] = None,
    json: options.Json = False,
) -> None:
    """List the runs, newest first."""
    from fce_core.storage.listing import list_runs
    from fce_core.storage.store import open_store

    found = list_runs(open_store(), limit)
    if json:
        print_json({"runs": found})
    elif not found:
        say("There are no runs yet. Try `fce demo`, or `fce run DATA`.")
    else:
        header = ["Run", "Started", "Status", "Recipe", "Dataset", "Balanced accuracy", "Protocol"]
        rows = [
            [
                run.run,
                f"{run.created_at.astimezone():%Y-%m-%d %H:%M}",
                run.status_text,
                run.recipe,
                run.data_text,
                run.score_text,
                run.protocol_note,
            ]
            for run in found
        ]
        print_table([header, *rows])


def show(
    run: options.Run = "latest",
    split: Annotated[bool, Option("--split", help="Print the split as CSV.")] = False,
    predictions: Annotated[
        bool, Option("--predictions", help="Print the test predictions as CSV.")
    ] = False,
    subset: Annotated[
        Literal["test", "validation", "out-of-fold"], Option(help="With --predictions: of which.")
    ] = "test",
    head: Annotated[str | None, Option(help="With --predictions: another head's.")] = None,
    dataset: Annotated[
        str | None, Option(help="With --predictions: those of `fce evaluate` on this dataset.")
    ] = None,
    json: options.Json = False,
) -> None:
    """Show a run's scores in full, or its split or predictions."""
    from fce_core.storage.runs import find_run
    from fce_core.storage.store import open_store

    selections = bool(dataset) + (subset != "test")
    if (
        split + predictions + json > 1
        or selections > 1
        or ((head or selections) and not predictions)
    ):
        raise FceError(
            "Choose one of --split, --predictions [--head …] [--dataset … | --subset …] and --json."
        )
    store = open_store()
    found = find_run(store, run)
    if split:
        from fce_core.storage.splits import load_split

        print_csv(load_split(store, found.split_id).table())
    elif predictions:
        from fce_core.evaluation.predictions import SERVED
        from fce_core.storage import evaluations

        if dataset:
            by_head = evaluations.load_external_predictions(store, found.id, dataset)
        elif subset == "test":
            by_head = evaluations.load_predictions(store, found)
        else:
            by_head = evaluations.load_held_out_predictions(store, found, subset)
        if head and head not in by_head:
            raise FceError(f"These predictions have no head '{head}'. {suggest(head, by_head)}")
        print_csv(by_head[head or SERVED].table())
    else:
        from fce_cli.views import print_run
        from fce_core.pipeline.summaries import summarise

        summary = summarise(store, found.id)
        print_json(summary) if json else print_run(summary, full=True)


def report(
    run: options.Run = "latest",
    out: Annotated[Path | None, Option(help="The file to write. By default, RUN.html.")] = None,
) -> None:
    """Save a run's report and model card as one HTML file."""
    from fce_core.pipeline.report import write_report
    from fce_core.storage.runs import find_run
    from fce_core.storage.store import open_store

    store = open_store()
    found = find_run(store, run)
    stored = store.artifacts.path(write_report(store, found.id))
    say(str(shutil.copy(stored, out or f"{found.id}.html")))


def compare(
    runs: Annotated[
        list[str], Argument(metavar="RUN RUN...", help="Each is set against the first.")
    ],
    json: options.Json = False,
) -> None:
    """Show what differs between runs, and whether the data can tell them apart."""
    from fce_core.pipeline.comparing import compare
    from fce_core.reporting import wording
    from fce_core.storage.store import open_store

    if len(runs) < 2:
        raise FceError("Give two runs or more. `fce runs` lists them.")
    comparison = compare(open_store(), runs)
    if json:
        print_json(comparison)
        return
    if note := comparison.label_note():
        print_wrapped(note, "! ")
    for run in comparison.runs:
        assert run.evaluation
        score = wording.with_interval(
            run.evaluation.overall, "balanced_accuracy", run.evaluation.unit
        )
        notes = [run.protocol_note]
        if run.cut_short:
            notes.append("cut short")
        if run.synthetic:
            notes.append("synthetic")
        print_wrapped(
            f"balanced accuracy {score} on {wording.test_set_text(run.evaluation)}; "
            f"{', '.join(notes)}",
            f"{run.run}  ",
        )
    say()
    if comparison.recipe_differences:
        rows = [[key, *map(str, row)] for key, row in comparison.recipe_differences.items()]
        print_table([["Differs in", *(run.run for run in comparison.runs)], *rows])
    else:
        say("The recipes and the data are the same.")
    for pairing in comparison.pairs:
        say()
        print_wrapped(pairing.summary)
        if pairing.differences:
            print_table(wording.difference_table(pairing), "  ")
