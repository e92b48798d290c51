"""Tuning and fitting a scikit-learn classifier on examples."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fce_core.heads.examples import Examples
from fce_core.heads.kind import HeadOptions

Grid = dict[str, list[Any]]


def searched(estimator: Any, grid: Grid, examples: Examples, options: HeadOptions) -> Any:
    """The estimator with the grid's best values, if a search is asked for. It is not fitted."""
    if not options.grid_search:
        return estimator
    from sklearn.model_selection import GridSearchCV

    folds = examples.inner_folds(3, options.seed)
    search = GridSearchCV(estimator, grid, scoring="balanced_accuracy", cv=folds, refit=False)
    with warnings.catch_warnings():
        # A class that an inner fold lacks is expected, and is left out of that fold's score.
        warnings.simplefilter("ignore", UserWarning)
        weights = _weights(estimator, examples, options)
        search.fit(examples.bags.means(), examples.targets, **weights)
    return estimator.set_params(**search.best_params_)


def fitted(
    estimator: Any, examples: Examples, options: HeadOptions, dtype: type = np.float64
) -> Any:
    """A fitted copy."""
    from sklearn.base import clone

    features: NDArray = examples.bags.means().astype(dtype)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # of a class with very few images
        weights = _weights(estimator, examples, options)
        return clone(estimator).fit(features, examples.targets, **weights)


def max_memorised(options: HeadOptions) -> int:
    """The examples for a head that keeps them, and so would grow with the dataset.

    The paper's heads get all that BreakHis has.
    """
    return 3000 if options.balanced else 8000


def _weights(estimator: Any, examples: Examples, options: HeadOptions) -> dict[str, NDArray]:
    from sklearn.utils.validation import has_fit_parameter

    if options.balanced and has_fit_parameter(estimator, "sample_weight"):
        return {"sample_weight": examples.balancing_weights()}
    return {}
