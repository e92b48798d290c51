"""Gathering a study's runs into rows of mean ± standard deviation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import mean, stdev
from typing import Literal

from pydantic import BaseModel

from fce_core.evaluation.intervals import Interval
from fce_core.evaluation.metrics import CLASS_METRICS
from fce_core.evaluation.scores import Scores
from fce_core.reporting.summary import RunSummary
from fce_core.studies.columns import unused
from fce_core.studies.study import Cell, Study


@dataclass(frozen=True)
class Outcome:
    cell: Cell
    status: Literal["finished", "skipped", "failed"]
    run: RunSummary | None = None
    reason: str | None = None


class Spread(BaseModel):
    """A metric over seeds. One seed has no standard deviation."""

    mean: float | None
    deviation: float | None
    values: list[float]


class Row(BaseModel):
    labels: dict[str, str]
    status: Literal["finished", "partial", "skipped", "failed"]
    reason: str | None = None
    runs: list[str] = []
    protocol: str | None = None
    cut_short: bool = False
    epochs: float | None = None
    test_images: float | None = None
    absent_classes: list[str] = []
    metrics: dict[str, Spread] = {}
    gap: Spread | None = None
    interval: Interval | None = None  # of the first metric: the mean of the seeds' own limits
    minutes: float | None = None  # of the slowest seed, as the others may reuse its embeddings
    parameters: int | None = None
    multiply_adds: int | None = None
    paper: dict[str, str] = {}


class StudyResult(BaseModel):
    study: str
    description: str
    dataset: str
    dataset_name: str
    images: int
    synthetic: bool
    seeds: list[int]
    settings: dict[str, str]
    metrics: list[str]
    sizes: bool
    gap_to: str | None
    paper_source: str | None
    rows: list[Row]
    class_rows: list[Row]


def gather(study: Study, outcomes: Sequence[Outcome]) -> tuple[list[Row], list[Row]]:
    """The table's rows and, if the study asks for them, the rows of its per-class report."""
    by_labels: dict[tuple[str, ...], list[Outcome]] = {}
    for outcome in outcomes:
        by_labels.setdefault(tuple(outcome.cell.labels.values()), []).append(outcome)

    rows: list[Row] = []
    class_rows: list[Row] = []
    for key, seeds in by_labels.items():
        shared = _row(seeds)
        if not shared.runs:
            rows.append(shared)
        for head, scores in _scores(seeds, study.each_head):
            labels = _with_label(shared.labels, "head", head) if study.each_head else shared.labels
            row = shared.model_copy(update={"labels": labels})
            row.metrics = {m: _spread([s.metrics[m] for s in scores]) for m in study.metrics}
            row.absent_classes = sorted({name for s in scores for name in s.absent_classes})
            limits = [interval for s in scores if (interval := s.intervals.get(study.metrics[0]))]
            if study.intervals and len(limits) == len(scores):
                row.interval = mean(low for low, _ in limits), mean(high for _, high in limits)
            if study.gap_to and key[-1] != study.gap_to:
                row.gap = _gap(study, seeds, by_labels[*key[:-1], study.gap_to], head)
            rows.append(row)
            if study.each_class:
                class_rows += _class_rows(row, scores)
    if paper := study.paper:
        _add_figures(rows, paper.columns, paper.figures)
        _add_figures(class_rows, paper.class_columns, paper.class_figures)
    return rows, class_rows


def _with_label(labels: dict[str, str], name: str, value: str) -> dict[str, str]:
    """An axis of the same name keeps its own label."""
    return labels | {unused(name, labels, "scored_"): value}


def _row(seeds: list[Outcome]) -> Row:
    runs = [outcome.run for outcome in seeds if outcome.run]
    missing = sorted((o for o in seeds if not o.run), key=lambda o: o.status != "failed")
    labels, reason = seeds[0].cell.labels, missing[0].reason if missing else None
    if not runs:
        return Row(labels=labels, status=missing[0].status, reason=reason)
    return Row(
        labels=labels,
        status="partial" if missing else "finished",
        reason=reason,
        runs=[run.run for run in runs],
        protocol=runs[0].protocol,
        cut_short=any(run.cut_short for run in runs),
        epochs=mean(len(run.history) / run.recipe.split.folds for run in runs),
        test_images=mean(run.evaluation.overall.images for run in runs if run.evaluation),
        minutes=max(run.seconds for run in runs) / 60,
        parameters=runs[0].parameters,
        multiply_adds=runs[0].multiply_adds,
    )


def _scores(seeds: list[Outcome], each_head: bool) -> Iterator[tuple[str, list[Scores]]]:
    evaluations = [o.run.evaluation for o in seeds if o.run and o.run.evaluation]
    if evaluations and each_head:
        yield from ((head, [e.heads[head] for e in evaluations]) for head in evaluations[0].heads)
    elif evaluations:
        yield "", [evaluation.overall for evaluation in evaluations]


def _gap(study: Study, seeds: list[Outcome], reference: list[Outcome], head: str) -> Spread:
    """The first metric minus the reference row's, seed by seed."""

    def value(outcome: Outcome) -> float | None:
        scores = dict(_scores([outcome], study.each_head)).get(head)
        return scores[0].metrics[study.metrics[0]] if scores else None

    pairs = zip(map(value, seeds), map(value, reference), strict=True)
    return _spread([a - b for a, b in pairs if a is not None and b is not None])


def _class_rows(row: Row, scores: list[Scores]) -> Iterator[Row]:
    for name in scores[0].per_class:
        by_seed = [s.per_class[name] for s in scores]
        yield row.model_copy(
            update={
                "labels": _with_label(row.labels, "class", name),
                "metrics": {m: _spread([c.metrics[m] for c in by_seed]) for m in CLASS_METRICS[:4]},
                "test_images": mean(c.images for c in by_seed),
                "absent_classes": [],
                "interval": None,
                "gap": None,  # which is the whole row's, and not this class's
            }
        )


def _spread(values: Sequence[float | None]) -> Spread:
    known = [value for value in values if value is not None]
    return Spread(
        mean=mean(known) if known else None,
        deviation=stdev(known) if len(known) > 1 else None,
        values=known,
    )


def _add_figures(rows: list[Row], columns: list[str], figures: dict[str, list[str]]) -> None:
    for row in rows:
        published = figures.get(" / ".join(row.labels.values()), [])
        row.paper = {c: figure for c, figure in zip(columns, published, strict=False) if figure}
