"""Whether one run is better than another, judged on the images that both were tested on."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel

from fce_core.data.groups import unit_of
from fce_core.evaluation.intervals import Interval, paired_differences
from fce_core.evaluation.predictions import PredictionTable
from fce_core.evaluation.scores import defined
from fce_core.evaluation.tallies import Tallies
from fce_core.text.phrases import counted

COMPARED_METRICS = ("balanced_accuracy", "accuracy", "sensitivity", "specificity", "auc")


class Difference(BaseModel):
    value: float | None
    interval: Interval | None


class Disagreement(BaseModel):
    image: str
    label: str
    first: str
    second: str


class Pairing(BaseModel):
    """`second` against `first`. The verdict rests on balanced accuracy."""

    first: str
    second: str
    verdict: Literal["better", "worse", "cannot_tell", "not_comparable"]
    summary: str
    images: int = 0
    patients: int = 0
    differences: dict[str, Difference] = {}
    disagreements: list[Disagreement] = []


def recipe_differences(recipes: Sequence[Mapping[str, Any]]) -> dict[str, list[Any]]:
    keys = dict.fromkeys(key for recipe in recipes for key in recipe)
    values = {key: [recipe.get(key) for recipe in recipes] for key in keys}
    return {key: row for key, row in values.items() if any(value != row[0] for value in row)}


def not_comparable(names: tuple[str, str], cause: str) -> Pairing:
    first, second = names
    summary = f"{first} and {second} {cause}, so their scores cannot be ranked."
    return Pairing(first=first, second=second, verdict="not_comparable", summary=summary)


def pair(
    names: tuple[str, str],
    predictions: tuple[PredictionTable, PredictionTable],
    protocols: tuple[str, str],
    positive_class: str | None,
) -> Pairing:
    """The caller has given both the same labels."""
    first, second = names
    if predictions[0].classes != predictions[1].classes:
        return not_comparable(names, "predict different classes")
    if protocols[0] != protocols[1]:
        cause = f"share no test set: their protocols are {protocols[0]} and {protocols[1]}"
        return not_comparable(names, cause)
    a, b = _shared(*predictions)
    if not len(a):
        return not_comparable(names, "share no test set")
    if len(set(a.targets)) < 2:
        return not_comparable(names, "share test images of one class only")

    positive = a.classes.index(positive_class) if positive_class else None
    tallies = Tallies(a)
    found = paired_differences(tallies, Tallies(b), positive)
    value, interval = found["balanced_accuracy"]
    unit, patients = unit_of(a.samples), len(tallies.images)
    basis = counted(len(a), "image")
    if unit != "image":
        basis += f" of {counted(patients, unit)}"
    if len(a) < max(map(len, predictions)):
        basis += " that their different test sets share"

    verdict: Any = "cannot_tell"
    summary = f"The data cannot tell {first} and {second} apart"
    if interval and (interval[0] > 0 or interval[1] < 0):
        verdict = "better" if value > 0 else "worse"
        summary = f"{second} is {verdict} than {first}"
    limits = f"95% interval {interval[0]:+.2f} to {interval[1]:+.2f}" if interval else ""
    return Pairing(
        first=first,
        second=second,
        verdict=verdict,
        summary=f"{summary}: balanced accuracy differs by {value:+.3f} "
        f"({limits or f'too few {unit}s for an interval'}) on {basis}.",
        images=len(a),
        patients=patients,
        differences={
            metric: Difference(value=defined(found[metric][0]), interval=found[metric][1])
            for metric in COMPARED_METRICS
        },
        disagreements=[
            Disagreement(image=s.image, label=s.label, first=a.classes[x], second=a.classes[y])
            for s, x, y in zip(a.samples, a.predicted, b.predicted, strict=True)
            if x != y
        ],
    )


def _shared(a: PredictionTable, b: PredictionTable) -> tuple[PredictionTable, PredictionTable]:
    """Both runs' predictions for the images that both tested, with the first run's annotations."""

    def rows(predictions: PredictionTable) -> dict[tuple[str, int], int]:
        # The official folds test an image more than once, so its occurrences are numbered.
        seen: Counter[str] = Counter()
        found = {}
        for row, sample in enumerate(predictions.samples):
            seen[sample.pixels] += 1
            found[sample.pixels, seen[sample.pixels]] = row
        return found

    in_a, in_b = rows(a), rows(b)
    keys = [key for key in in_a if key in in_b]
    a = a.take(np.array([in_a[key] for key in keys], dtype=int))
    b = b.take(np.array([in_b[key] for key in keys], dtype=int))
    return a, replace(b, samples=a.samples)
