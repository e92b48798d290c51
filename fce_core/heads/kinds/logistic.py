"""Logistic regression."""

from fce_core.heads.classifiers import Linear
from fce_core.heads.estimators import Grid, fitted, searched
from fce_core.heads.examples import Examples
from fce_core.heads.kind import Fit, HeadKind, HeadOptions


def tune(examples: Examples, options: HeadOptions) -> Fit:
    from sklearn.linear_model import LogisticRegression

    # scikit-learn's 100 iterations stop short.
    estimator = LogisticRegression(C=30 if options.balanced else 1, max_iter=2000)
    grid: Grid = {"C": [3, 10, 30, 100] if options.balanced else [0.01, 0.1, 1, 10]}
    estimator = searched(estimator, grid, examples, options)
    return lambda training: Linear.of(fitted(estimator, training, options))


KIND = HeadKind(tune, is_smooth=True)
