"""A run's report and model card: one HTML file that needs nothing else."""

import base64
import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from fce_core.data.audit import Audit
from fce_core.data.decoding import decode
from fce_core.data.samples import Sample
from fce_core.evaluation.curves import CurveKind, curves
from fce_core.evaluation.predictions import PredictionTable
from fce_core.reporting import charts, wording
from fce_core.reporting.summary import RunSummary

_MISTAKES = 12
_MISTAKES_PER_PATIENT = 3


@dataclass(frozen=True)
class Mistake:
    sample: Sample
    predicted: str
    confidence: float
    fold: int


def worst_mistakes(predictions: PredictionTable, most: int = _MISTAKES) -> list[Mistake]:
    """The surest wrong answers, with only a few from any one patient."""
    confidence = predictions.probabilities[np.arange(len(predictions)), predictions.predicted]
    wrong = np.flatnonzero(predictions.predicted != predictions.targets)
    mistakes: list[Mistake] = []
    for row in wrong[np.argsort(-confidence[wrong], kind="stable")]:
        sample = predictions.samples[row]
        if sum(m.sample.group == sample.group for m in mistakes) < _MISTAKES_PER_PATIENT:
            predicted = predictions.classes[predictions.predicted[row]]
            mistakes.append(
                Mistake(sample, predicted, float(confidence[row]), int(predictions.folds[row]))
            )
        if len(mistakes) == most:
            break
    return mistakes


def run_charts(run: RunSummary, predictions: PredictionTable) -> list[charts.Chart]:
    assert run.evaluation is not None
    evaluation = run.evaluation
    plots = [charts.confusion_chart(evaluation.classes, evaluation.overall.confusion)]
    for kind in get_args(CurveKind):
        plots.append(charts.curve_chart(kind, curves(kind, predictions, evaluation.positive_class)))
    if run.history:
        plots += [charts.learning_chart(run.histories(), m) for m in ("loss", "accuracy", "auc")]
    return plots


def render_report(
    run: RunSummary,
    audit: Audit,
    predictions: PredictionTable,
    locate: Callable[[Sequence[Sample]], Sequence[Path]],
) -> str:
    plots = run_charts(run, predictions)
    mistakes = worst_mistakes(predictions)
    thumbnails = map(_thumbnail, locate([mistake.sample for mistake in mistakes]))

    templates = Environment(
        loader=FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=StrictUndefined
    )
    return templates.get_template("report.html").render(
        run=run,
        audit=audit,
        wording=wording,
        plots=[(p["title"], _data_url("svg+xml", charts.to_svg(p).encode())) for p in plots],
        mistakes=list(zip(mistakes, thumbnails, strict=True)),
    )


def _thumbnail(path: Path) -> str:
    image, file = decode(path), io.BytesIO()
    image.thumbnail((320, 320))
    image.save(file, "JPEG", quality=80)
    return _data_url("jpeg", file.getvalue())


def _data_url(kind: str, data: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"
