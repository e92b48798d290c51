"""Fitting a trained run's hybrid heads, and all else that prediction learns from the data."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from fce_core.data import tissue
from fce_core.data.decoding import decode
from fce_core.data.groups import unit_of
from fce_core.data.sampling import evenly
from fce_core.data.splits import Split
from fce_core.inference.bundle import save_arrays, save_head
from fce_core.inference.neighbours import Neighbours
from fce_core.inference.precision import IMAGES_TO_COMPARE, fitting_precision, quickest_precision
from fce_core.inference.predictor import Predictor
from fce_core.inference.projection import Projection
from fce_core.pipeline.models import model_of, save_bundle, stored_features
from fce_core.pipeline.steps import doing
from fce_core.recipes import Recipe
from fce_core.runtime.progress import console
from fce_core.storage import activity, runs
from fce_core.storage.datasets import image_paths
from fce_core.storage.splits import load_split
from fce_core.storage.store import Store
from fce_core.training.hybrids import Examples, fit_heads
from fce_core.training.serving import settle

_IMAGES_TO_CHECK = 64
_MOST_FAILING = 0.1


def fit_hybrids(store: Store, run_id: str) -> None:
    """Add the six heads to the run's bundle, unless it has heads or is finished."""
    with activity.locked(store, run_id):
        run = runs.find_run(store, run_id)
        if run.status == "finished" or runs.has_heads(store, run.id):
            return
        recipe, split = Recipe(**run.recipe), load_split(store, run.split_id)
        model = model_of(store, run, recipe.device)
        with activity.working_on(store, run.id, then="trained"):
            for fold in range(1, recipe.folds + 1):
                with doing(store, run.id, "features", fold):
                    precision = fitting_precision(model, recipe.balanced_heads)
                    features = stored_features(store, model, fold, split.samples, precision)
                with doing(store, run.id, "heads", fold):
                    _fit_fold(store, model, recipe, split, fold, features)
            model.bundle.checks = _checks_that_suit(_some_images(store, split, _IMAGES_TO_CHECK))
            model.bundle.precision = quickest_precision(
                model, _some_images(store, split, IMAGES_TO_COMPARE)
            )
            save_bundle(store, model.bundle)


def _fit_fold(
    store: Store, model: Predictor, recipe: Recipe, split: Split, number: int, features: NDArray
) -> None:
    def keep(save: Callable[[Any, Path], Path], content: object) -> str:
        with TemporaryDirectory(dir=store.scratch) as scratch:
            file = save(content, Path(scratch))
            store.artifacts.put(runs.bundle_key(model.bundle.run, file.name), file)
        return file.name

    fold = model.folds[number - 1]
    rows, projection = split.rows(number, "train", "validation"), None
    if recipe.balanced_heads:
        projection = Projection.fit(features[rows], fold.member.blocks)
    seen = projection(features) if projection else features
    examples = Examples(seen, split.targets, np.array(split.units))
    training, validation = (examples[split.rows(number, s)] for s in ("train", "validation"))
    console.print("Fitting hybrid heads" + f", fold {number}" * (recipe.folds > 1))
    own = None
    if not recipe.frozen:
        own = fold.uncalibrated(features[split.rows(number, "validation")], "network")
    fitted = fit_heads(recipe, training, validation, own)
    unit = "image" if recipe.protocol == "image" else unit_of(split.samples)
    serving = settle(recipe, fitted, model.bundle.positive, unit)

    groups = np.array([split.samples[row].group for row in rows])
    digests = [split.samples[row].digest for row in rows]
    neighbours = Neighbours.fit(
        fold.appearance(features[rows]), split.targets[rows], groups, digests
    )

    member = fold.member
    member.projection = keep(save_arrays, asdict(projection)) if projection else None
    member.heads = {name: keep(save_head, head) for name, head in fitted.heads.items()}
    member.head, member.head_reason = serving.head, serving.head_reason
    member.temperatures, member.thresholds = serving.temperatures, serving.thresholds
    member.threshold_reason, member.positive_units = (
        serving.threshold_reason,
        serving.positive_units,
    )
    member.positives = keep(save_arrays, serving.positives) if serving.positives else None
    member.neighbours = keep(save_arrays, asdict(neighbours))


def _some_images(store: Store, split: Split, count: int) -> Sequence[Path]:
    rows = split.rows(1, "train")
    return image_paths(store, [split.samples[row] for row in rows[evenly(rows, count)]])


def _checks_that_suit(paths: Sequence[Path]) -> list[tissue.Check]:
    """A model of grey or immunostained images must not reject their like."""
    failed = [tissue.failed_checks(decode(path)) for path in paths]
    shares = {check: np.mean([check in own for own in failed]) for check in get_args(tissue.Check)}
    return [check for check, share in shares.items() if share <= _MOST_FAILING]
