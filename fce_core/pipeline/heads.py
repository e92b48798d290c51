"""The third step of a run: fitting its heads on stored embeddings, and writing its bundle."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import get_args

import numpy as np
from numpy.typing import NDArray

from fce_core.data import tissue
from fce_core.data.decoding import decode
from fce_core.data.groups import group_indices, unit_of
from fce_core.data.sampling import evenly
from fce_core.data.splits import Split
from fce_core.embeddings.embedder import Embedder
from fce_core.heads.calibrating import calibrate
from fce_core.heads.cross_fitting import CrossFitted
from fce_core.heads.examples import MAX_EXAMPLES, Examples, subsample
from fce_core.heads.fitting import fit_on_fine_tuned, fit_on_frozen
from fce_core.heads.head import Head
from fce_core.heads.kind import HeadOptions
from fce_core.heads.selection import Choice, select_head
from fce_core.inference.bundle import Bundle, FoldModel, positive_index
from fce_core.inference.neighbours import Neighbours, early_layers
from fce_core.pipeline.embedding import embedders_of
from fce_core.pipeline.scoring import only_subset, predict_out_of_fold, predict_subset
from fce_core.pipeline.steps import doing
from fce_core.recipes import Recipe
from fce_core.runtime.progress import console
from fce_core.storage import activity, runs
from fce_core.storage.bundles import save_bundle
from fce_core.storage.datasets import image_paths
from fce_core.storage.evaluations import save_held_out_predictions
from fce_core.storage.runs import Run
from fce_core.storage.splits import load_split
from fce_core.storage.store import Store

_IMAGES_TO_CHECK = 64
_MOST_FAILING = 0.1


@dataclass(frozen=True)
class _FittedFold:
    model: FoldModel
    cross_fitted: dict[str, CrossFitted]  # empty for a fine-tuned encoder


def fit_heads(store: Store, run_id: str) -> None:
    """A run that has its bundle keeps it."""
    with activity.locked(store, run_id):
        if (run := runs.find_run(store, run_id)).has_bundle:
            return
        with activity.working_on(store, run.id, then="trained"):
            split = load_split(store, run.split_id)
            embedders = embedders_of(store, run, run.recipe.device)
            folds = []
            for number, embedder in enumerate(embedders, start=1):
                which = f", fold {number}" if len(embedders) > 1 else ""
                console.print(f"Fitting heads{which}")
                with doing(store, run.id, "heads", number):
                    folds.append(_fit_fold(run.recipe, split, number, embedder))

            training = split.rows(1, "train")
            some = [split.samples[row] for row in training[evenly(training, _IMAGES_TO_CHECK)]]
            bundle = Bundle(
                run=run.id,
                classes=split.classes,
                positive_class=run.recipe.outcome.positive_class,
                protocol=run.protocol_note,
                synthetic=run.synthetic,
                abstention_margin=run.recipe.decision.close_call,
                checks=_checks_that_suit(image_paths(store, some)),
                folds=[fold.model for fold in folds],
            )
            _save_held_out(store, run, bundle, folds, embedders, split)
            save_bundle(store, bundle)


def head_options(recipe: Recipe) -> HeadOptions:
    return HeadOptions(recipe.seed, recipe.heads.balanced_heads, recipe.heads.grid_search)


def fitting_rows(split: Split, fold: int, seed: int) -> NDArray:
    """The training rows and then the validation rows, thinned alike to `MAX_EXAMPLES` in all."""
    subsets = [split.rows(fold, "train"), split.rows(fold, "validation")]
    fraction = MAX_EXAMPLES / sum(map(len, subsets))
    targets, groups = split.targets, split.unit_indices
    return np.concatenate(
        [
            rows[subsample(targets[rows], groups[rows], math.ceil(fraction * len(rows)), seed)]
            for rows in subsets
        ]
    )


def _fit_fold(recipe: Recipe, split: Split, number: int, embedder: Embedder) -> _FittedFold:
    encoder, blocks = embedder.encoder, embedder.encoder.spec.blocks
    rows = fitting_rows(split, number, recipe.seed)
    samples = [split.samples[row] for row in rows]
    examples = Examples(embedder.load(samples), split.targets[rows], split.unit_indices[rows])

    if encoder.spec.is_fine_tuned:
        is_training = np.isin(rows, split.rows(number, "train"))
        fitted = fit_on_fine_tuned(
            examples.take(np.flatnonzero(is_training)),
            examples.take(np.flatnonzero(~is_training)),
            Head.of_network(*encoder.linear_layer(), sum(blocks)),
            blocks,
            head_options(recipe),
        )
    else:
        fitted = fit_on_frozen(examples, blocks, head_options(recipe))

    unit = "image" if split.plan.protocol == "image" else unit_of(split.samples)
    positive = positive_index(split.classes, recipe.outcome.positive_class)
    decision = recipe.decision
    calibrated = calibrate(fitted, positive, decision.threshold, decision.target_sensitivity, unit)
    if recipe.heads.choose_head:
        choice = select_head(calibrated.heads, fitted.held_out, recipe.heads.head, unit)
    else:
        choice = Choice(recipe.heads.head, "fixed by the recipe")

    neighbours = Neighbours.fit(
        early_layers(examples.bags.means(), blocks),
        examples.targets,
        np.array(group_indices([sample.group for sample in samples])),
        [sample.digest for sample in samples],
    )
    model = FoldModel(
        encoder=encoder,
        heads={name: partial(calibrated.heads.__getitem__, name) for name in calibrated.heads},
        served=choice.head,
        served_reason=choice.reason,
        threshold_reason=calibrated.threshold_reason,
        positive_groups=calibrated.positive_groups,
        neighbours=neighbours,
    )
    return _FittedFold(model, fitted.cross_fitted)


def _save_held_out(
    store: Store,
    run: Run,
    bundle: Bundle,
    folds: Sequence[_FittedFold],
    embedders: Sequence[Embedder],
    split: Split,
) -> None:
    """A frozen encoder's heads are fitted on validation too, so they predict it out of fold."""
    if bundle.encoders[0].spec.is_fine_tuned:
        validation = predict_subset(bundle, embedders, split, "validation")
    else:
        cross_fitted = [fold.cross_fitted for fold in folds]
        out_of_fold = predict_out_of_fold(bundle, cross_fitted, embedders, split)
        save_held_out_predictions(store, run.id, "out-of-fold", out_of_fold)
        validation = only_subset(out_of_fold, split, "validation")
    save_held_out_predictions(store, run.id, "validation", validation)


def _checks_that_suit(paths: Sequence[Path]) -> list[tissue.Check]:
    """A model of grey or immunostained images must not reject their like."""
    failed = [tissue.failed_checks(decode(path)) for path in paths]
    return [
        check
        for check in get_args(tissue.Check)
        if np.mean([check in checks for checks in failed]) <= _MOST_FAILING
    ]
