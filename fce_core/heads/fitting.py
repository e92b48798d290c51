"""Fitting every kind of head, and gathering held-out predictions to judge them by."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from fce_core.heads.cross_fitting import CrossFitted
from fce_core.heads.examples import Examples
from fce_core.heads.head import Head, probabilities_by_head
from fce_core.heads.kind import Fit, HeadOptions
from fce_core.heads.registry import HEADS, NETWORK, is_smooth
from fce_core.heads.scaler import Scaler
from fce_core.runtime.progress import progress

# An SVM's time grows with the square of its examples, and judging a head takes many fits.
_MAX_TO_CROSS_FIT = 1500


@dataclass(frozen=True)
class HeldOut:
    """Each smooth head's probabilities for examples that it was not fitted on."""

    probabilities: dict[str, NDArray]
    targets: NDArray
    groups: NDArray
    is_out_of_fold: bool  # and otherwise they are the validation examples


@dataclass(frozen=True)
class FittedHeads:
    heads: dict[str, Head]  # not yet calibrated
    held_out: HeldOut
    cross_fitted: dict[str, CrossFitted] = field(default_factory=dict)


def fit_on_frozen(examples: Examples, blocks: Sequence[int], options: HeadOptions) -> FittedHeads:
    """A frozen encoder has seen no label, so its heads are judged out of fold."""
    heads, fits, scaled = _fit_each(examples, blocks, options)
    judged = scaled.at_most(_MAX_TO_CROSS_FIT, options.seed)
    cross_fitted = {
        name: CrossFitted.fit(fit, judged, options.seed)
        for name, fit in fits.items()
        if is_smooth(name)
    }
    probabilities = {
        name: folds.probabilities(judged.bags, judged.groups)
        for name, folds in cross_fitted.items()
    }
    known = ~np.isnan(np.hstack(list(probabilities.values()))).any(axis=1)
    held_out = HeldOut(
        {name: values[known] for name, values in probabilities.items()},
        judged.targets[known],
        judged.groups[known],
        is_out_of_fold=True,
    )
    return FittedHeads(heads, held_out, cross_fitted)


def fit_on_fine_tuned(
    training: Examples,
    validation: Examples,
    network: Head,
    blocks: Sequence[int],
    options: HeadOptions,
) -> FittedHeads:
    """A fine-tuned encoder flatters its training images, so only validation can judge its heads."""
    heads = {NETWORK: network} | _fit_each(training, blocks, options)[0]
    smooth = {name: head for name, head in heads.items() if is_smooth(name)}
    probabilities = probabilities_by_head(smooth, validation.bags)
    held_out = HeldOut(probabilities, validation.targets, validation.groups, is_out_of_fold=False)
    return FittedHeads(heads, held_out)


def _fit_each(
    examples: Examples, blocks: Sequence[int], options: HeadOptions
) -> tuple[dict[str, Head], dict[str, Fit], Examples]:
    """The heads, what fits each again with its hyperparameters, and the scaled examples."""
    vectors = examples.bags.vectors
    scaler = Scaler.balanced(vectors, blocks) if options.balanced else Scaler.standard(vectors)
    scaled = replace(examples, bags=scaler(examples.bags))
    heads, fits = {}, {}
    with progress("Fitting heads", len(HEADS)) as report:
        for name, kind in HEADS.items():
            fits[name] = kind.tune(scaled, options)
            heads[name] = Head(scaler, fits[name](scaled))
            report(len(heads))
    return heads, fits, scaled
