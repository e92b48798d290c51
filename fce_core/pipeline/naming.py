"""Which model a run belongs to. A model is one outcome."""

import re
from collections.abc import Iterator
from itertools import count
from pathlib import PurePath

from fce_core.data.names import check_name
from fce_core.data.outcomes import Outcome
from fce_core.recipes import Recipe
from fce_core.runtime.errors import FceError
from fce_core.storage import registry
from fce_core.storage.datasets import get_preparation
from fce_core.storage.runs import Run, find_run, first_due_for
from fce_core.storage.splits import load_split
from fce_core.storage.store import Store
from fce_core.text.phrases import listing

_CLASSES_IN_A_NAME = 3


def outcome_of(store: Store, run: Run) -> Outcome:
    sheet = get_preparation(store, run.preparation_id).options.labels
    return Outcome.of(load_split(store, run.split_id).samples, sheet)


def model_name(
    store: Store, dataset_name: str, recipe: Recipe, outcome: Outcome, asked: str | None
) -> str:
    """The name that was `asked` for, or the first of the dataset's that no other outcome has."""
    if asked:
        check_name(asked, "The model's name")
        taken = _outcome_under(store, asked)
        if taken and taken.classes != outcome.classes:
            raise FceError(
                f"The model '{asked}' predicts {listing(taken.classes)}, and this run "
                f"{listing(outcome.classes)}. A model is one outcome, so give it another name."
            )
        return asked
    return next(
        name
        for name in _candidates(dataset_name, recipe, outcome)
        if not (taken := _outcome_under(store, name)) or not outcome.difference_from(taken)
    )


def _candidates(dataset_name: str, recipe: Recipe, outcome: Outcome) -> Iterator[str]:
    name = dataset_name
    if recipe.outcome.task == "subtype":
        name += "-subtype"
    if recipe.outcome.magnification:
        name += f"-{recipe.outcome.magnification}x"
    yield name
    if outcome.sheet and PurePath(outcome.sheet).stem.lower() != "labels":
        words = PurePath(outcome.sheet).stem
    else:
        words = " ".join(outcome.classes[:_CLASSES_IN_A_NAME])
    name = "-".join([name, *(re.findall(r"\w+", words) or ["other"])])
    yield name
    yield from (f"{name}-{number}" for number in count(2))


def _outcome_under(store: Store, name: str) -> Outcome | None:
    """The champion's or, before there is one, that of a run which is on its way to the name."""
    if champion := registry.champion_of(store, name):
        return outcome_of(store, find_run(store, champion))
    run = first_due_for(store, name)
    return outcome_of(store, run) if run else None
