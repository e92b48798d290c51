"""`fce predict`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fce_cli import options
from fce_cli.output import print_json, print_table, print_wrapped
from fce_core.errors import FceError
from fce_core.phrases import listing


def predict(
    paths: Annotated[list[Path], Argument(metavar="PATH...", help="Image files or folders.")],
    model: Annotated[
        str | None,
        Option(metavar="REF", help="A run, name@alias or a bundle. By default, the champion."),
    ] = None,
    head: Annotated[
        str | None, Option(help="network, logistic, lda, svm, knn, tree or naive_bayes.")
    ] = None,
    device: Annotated[str, Option(help="auto, cpu, mps, cuda or cuda:N.")] = "auto",
    json: options.Json = False,
) -> None:
    """Classify images with a stored model."""
    if not any(path.exists() for path in paths):
        raise FceError(f"There is no file or folder {listing(paths)}.")
    from fce_core.inference.answers import brief_table
    from fce_core.loading import load_model

    predictor = load_model(model, device)
    bundle = predictor.bundle
    kind = "trained on synthetic images" if bundle.synthetic else f"tested on: {bundle.protocol}"
    print_wrapped(f"Model {bundle.run}, {kind}.", file=sys.stderr)
    answers = predictor.predict(paths, head)
    if not answers:
        raise FceError(f"There are no images in {listing(paths)}.")
    if json:
        print_json(answers)
    else:
        print_table(brief_table(answers))
    if all(answer.status == "error" for answer in answers):
        raise FceError("No image could be read.")
