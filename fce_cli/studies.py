"""`fce study`."""

import re
import shlex
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fce_cli import options
from fce_cli.output import print_json, print_table, print_wrapped, say
from fce_core.runtime.errors import FceError
from fce_core.text.phrases import counted


def study(
    name: Annotated[
        str,
        Argument(
            metavar="NAME",
            help="ablation, attention, losses, lambda, backbones, hybrids, leakage, recipes, "
            "parts or a file.",
        ),
    ],
    data: options.Data,
    settings: options.Settings = None,
    seeds: Annotated[str | None, Option(metavar="0,1,2", help="In place of the study's.")] = None,
    only: Annotated[
        list[str] | None,
        Option(metavar="AXIS=A,B", help="Keep these values of an axis. Repeatable."),
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="List the runs, and start none.")] = False,
    out: Annotated[
        Path | None, Option(help="The folder for the tables and the plot. By default, in FCE_HOME.")
    ] = None,
    labels: options.Labels = None,
    patient_pattern: options.PatientPattern = None,
    fold_files: options.FoldFiles = None,
    workers: options.Workers = False,
    json: options.Json = False,
) -> None:
    """Run a grid of runs, and end in one table. Run it again to finish what is left."""
    from fce_cli.views import print_audit
    from fce_core.pipeline.prepare import prepare
    from fce_core.pipeline.start import check_models
    from fce_core.pipeline.studies import cell_state, choose_study, export_study
    from fce_core.storage.datasets import exact_reference
    from fce_core.storage.store import open_store
    from fce_core.studies import tables
    from flows.server import prefect_server

    study = choose_study(name, settings, seeds, only)
    check_models(cell.recipe for cell in study.cells())
    store = open_store()
    preparation = prepare(store, data, options.source_options(labels, patient_pattern, fold_files))
    print_audit(preparation, sys.stderr)

    if dry_run:
        states = [cell_state(store, preparation, cell) for cell in study.cells()]
        if json:
            print_json({"study": study.name, "rows": states})
        else:
            rows = [
                [*s.labels.values(), str(s.seed), s.status, s.reason or s.run or ""] for s in states
            ]
            print_table([[*study.axes, "seed", "status", ""], *rows])
            say(f"\n{counted(sum(s.status in ('to run', 'failed') for s in states), 'run')} to go.")
        return

    with prefect_server(temporary=not workers, to_train=True):
        from flows import studies
        from flows.dispatch import fanning_out

        try:
            with fanning_out(workers):
                result = studies.study(exact_reference(preparation), study)
        except KeyboardInterrupt:
            say(f"Continue the study with: {shlex.join(['fce', *sys.argv[1:]])}", sys.stderr)
            raise
    safe_name = re.sub(r"\W+", "-", study.name)
    out = out or store.home / "studies" / f"{safe_name}-{preparation.dataset_id}"
    export_study(result, out)
    if json:
        print_json(dict(result) | {"folder": out})
    else:
        say()
        print_wrapped(" ".join(tables.caption(result)))
        say()
        print_table(tables.table(result, result.rows))
        say(f"\nThe plot and the tables, as Markdown, CSV and LaTeX, are in {out}")
    if not any(row.runs for row in result.rows):
        raise FceError(f"No cell of the study finished: {result.rows[0].reason}")
