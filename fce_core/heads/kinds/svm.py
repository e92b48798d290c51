"""A support vector machine."""

from typing import Any

import numpy as np

from fce_core.heads.classifiers import Estimator, class_scores
from fce_core.heads.estimators import Grid, fitted, max_memorised, searched
from fce_core.heads.examples import Examples
from fce_core.heads.kind import Fit, HeadKind, HeadOptions

# A balanced machine's scores have a known scale. Fitting one, on three folds of a few patients,
# would only add noise to the temperature that every smooth head is given afterwards.
_BALANCED_SHARPNESS = 1.5


def tune(examples: Examples, options: HeadOptions) -> Fit:
    from sklearn.svm import SVC

    limit = max_memorised(options)
    examples = examples.at_most(limit, options.seed)
    machine = SVC(C=10, gamma=0.25) if options.balanced else SVC()
    grid: Grid = {
        "C": [3, 10, 100] if options.balanced else [0.1, 1, 10],
        "kernel": ["rbf", "linear"],
    }
    machine = searched(machine, grid, examples, options)
    sharpness = _BALANCED_SHARPNESS if options.balanced else _sharpness(machine, examples, options)

    def fit(training: Examples) -> Estimator:
        return Estimator(fitted(machine, training.at_most(limit, options.seed), options), sharpness)

    return fit


def _sharpness(machine: Any, examples: Examples, options: HeadOptions) -> float:
    """The factor that makes its out-of-fold scores the likeliest logits."""
    from scipy.optimize import minimize_scalar
    from scipy.special import log_softmax

    scores, targets = [], []
    classes = np.unique(examples.targets)
    for training, held_out in examples.inner_folds(3, options.seed):
        without = fitted(machine, examples.take(training), options)
        scores.append(class_scores(without, examples.bags.take(held_out).means()))
        targets.append(classes.searchsorted(examples.targets[held_out]))
    all_scores, all_targets = np.concatenate(scores), np.concatenate(targets)

    def loss(log_sharpness: float) -> float:
        log_probabilities = log_softmax(np.exp(log_sharpness) * all_scores, axis=1)
        return float(-log_probabilities[np.arange(len(all_targets)), all_targets].sum())

    return float(np.exp(minimize_scalar(loss, bounds=(-10, 10)).x))


KIND = HeadKind(tune, is_smooth=True)
