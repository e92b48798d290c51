"""k nearest neighbours."""

import numpy as np

from fce_core.heads.classifiers import Estimator
from fce_core.heads.estimators import Grid, fitted, max_memorised, searched
from fce_core.heads.examples import Examples
from fce_core.heads.kind import Fit, HeadKind, HeadOptions

_GRID: Grid = {"n_neighbors": [1, 3, 5, 9], "weights": ["uniform", "distance"]}


def tune(examples: Examples, options: HeadOptions) -> Fit:
    from sklearn.neighbors import KNeighborsClassifier

    limit = max_memorised(options)
    tuned = searched(KNeighborsClassifier(), _GRID, examples.at_most(limit, options.seed), options)

    def fit(training: Examples) -> Estimator:
        estimator = KNeighborsClassifier(
            min(tuned.n_neighbors, len(training)), weights=tuned.weights
        )
        # The examples are the model, and float32 halves its file.
        return Estimator(
            fitted(estimator, training.at_most(limit, options.seed), options, np.float32)
        )

    return fit


KIND = HeadKind(tune, is_smooth=False)
