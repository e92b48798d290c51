"""Every command and page on a small and a large store.

Run it from the repository's root, on a quiet machine: python -m benchmarks.interfaces DATA
"""

import argparse
import os
import sys
import tempfile
from datetime import timedelta
from pathlib import Path
from typing import Any

from sqlalchemy import insert, select

from benchmarks.dashboard import page_seconds
from benchmarks.images import png_copies
from benchmarks.programs import FCE, cost
from fce_core.storage import registry, tables
from fce_core.storage.runs import find_run
from fce_core.storage.store import Store, open_store

SIZES = ((128, 0), (7909, 998))  # images, and runs to add to the two real ones


def add_runs(store: Store, original: str, count: int) -> None:
    """Older copies of a run's rows, each a model version."""
    with store.session() as session:

        def rows(table: Any, **where: str) -> list[dict[str, Any]]:
            query = select(table.__table__).filter_by(**where)
            return [dict(row) for row in session.execute(query).mappings()]

        (run,) = rows(tables.RunRow, id=original)
        (evaluation,) = rows(tables.EvaluationRow, id=original)
        scores = rows(tables.ScoreRow, evaluation_id=original)
        copies = [f"c{number:08}" for number in range(count)]
        older = {"created_at": run["created_at"] - timedelta(days=1)}
        for table, values in (
            (tables.RunRow, [run | older | {"id": c} for c in copies]),
            (tables.EvaluationRow, [evaluation | {"id": c, "run_id": c} for c in copies]),
            (tables.ScoreRow, [s | {"evaluation_id": c} for c in copies for s in scores]),
        ):
            session.execute(insert(table), values)
    for copy in copies:
        registry.register(store, run["model"], copy)


def measure(data: Path, more_runs: int, folder: Path) -> dict[str, float]:
    times = {}
    os.environ["FCE_HOME"] = str(folder / "home")
    store, images = open_store(), sorted(data.iterdir())
    (study := folder / "study.yaml").write_text("recipe: probe\nseeds: [0]\n")

    def time(command: str, *more: object, note: str = "", **variables: str) -> None:
        times[f"`{command}`{note}"] = cost(FCE, *command.split(), *more, **variables).seconds
        print(*next(reversed(times.items())), file=sys.stderr)

    time("prepare", data, "--name", "lab")
    time("prepare", data, "--name", "lab", note=", again")
    time("run --recipe probe", "lab")
    first = find_run(store, "latest").id
    time("fit-hybrids", first)
    time("backup", folder / "backup")  # now, as the copies of a run's rows have no files
    time("restore", folder / "backup", FCE_HOME=str(folder / "restored"))
    if more_runs:
        add_runs(store, first, more_runs)
    time("retrain", note=", with nothing to do")
    time("retrain", "--set", "seed=1", note=", on another split")
    second = find_run(store, "latest").id
    time("evaluate", first, "lab")
    time("study", study, "lab", note=", with its cell finished")
    time("predict", images[0], note=", one image")
    time("predict", *images[::10], note=", a tenth of the images")
    for command in ("runs", "models", "show", "show --predictions", "doctor"):
        time(command)
    time("compare", first, second)
    time("report", "--out", folder / "report.html")
    time("export", "--out", folder / "export")
    times |= page_seconds(store.home, images[:5])
    time("promote", second)
    time("rollback", "lab")
    time("delete", second)
    time("gc")
    return times


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.interfaces", description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of BreakHis images")
    parser.add_argument("--work", type=Path, help="keep the PNG copies (4 GB) here for next time")
    given, columns = parser.parse_args(), []
    for images, more_runs in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            data = png_copies(given.data, given.work or Path(folder), images)
            columns.append(measure(data, more_runs, Path(folder)))
    print("| Seconds | Small | Large |\n|---|---|---|")
    for title in columns[0]:
        print(f"| {title} |", *(f"{column[title]:.1f} |" for column in columns))


if __name__ == "__main__":
    main()
