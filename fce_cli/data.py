"""`fce fetch` and `fce prepare`."""

import shlex
import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from fce_cli import options
from fce_cli.output import print_json, print_wrapped, say


def fetch(
    dataset: Annotated[Literal["breakhis"], Argument(help="The dataset to download.")],
    to: Annotated[Path, Option(help="The folder to download into.")] = Path(),
    url: Annotated[str | None, Option(help="A mirror of the archive.")] = None,
    json: options.Json = False,
) -> None:
    """Download the official BreakHis archive (4.3 GB) and check its counts."""
    from fce_core.data import download

    print_wrapped(download.TERMS, file=sys.stderr)
    archive = download.fetch_breakhis(to, url or download.URL)
    if json:
        print_json({"dataset": dataset, "path": archive.absolute()})
    else:
        say(f"{archive} has the known counts.\nNext: fce run {shlex.quote(str(archive))}")


def prepare(
    data: options.Data,
    labels: options.Labels = None,
    name: options.Name = None,
    patient_pattern: options.PatientPattern = None,
    fold_files: options.FoldFiles = None,
    layout: options.Layout = "auto",
    json: options.Json = False,
) -> None:
    """Read, audit and version a dataset."""
    from fce_core.pipeline.prepare import prepare
    from fce_core.storage.datasets import exact_reference
    from fce_core.storage.store import open_store

    source = options.source_options(labels, patient_pattern, fold_files, layout)
    found = prepare(open_store(), data, source, name)
    if json:
        about = {"dataset": found.dataset_id, "name": found.name, "synthetic": found.synthetic}
        print_json(about | found.audit.model_dump())
    else:
        from fce_cli.views import print_audit

        print_audit(found)
        # Where the name is also a path, it would be read again without these options.
        reference = exact_reference(found) if Path(found.name).exists() else found.name
        say(f"\nNext: fce run {shlex.quote(reference)} --recipe probe")
