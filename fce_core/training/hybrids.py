"""Classical classifiers on a network's features.

From "Leveraging Attention-Based Deep Learning in Binary Classification for Early-Stage Breast
Cancer Diagnosis", Sections 3.2 and 3.5.
"""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from fce_core.data.splits.dealing import class_counts, deal
from fce_core.recipes import Recipe
from fce_core.recipes.recipe import SMOOTH_HEADS

HYBRID_HEADS = ("logistic", "lda", "svm", "knn", "tree", "naive_bayes")

_GRIDS: dict[str, dict[str, list[Any]]] = {
    "logistic": {"C": [0.01, 0.1, 1, 10]},
    "lda": {"tol": [1e-4, 1e-2, 0.3]},
    "svm": {"C": [0.1, 1, 10], "kernel": ["rbf", "linear"]},
    "knn": {"n_neighbors": [1, 3, 5, 9], "weights": ["uniform", "distance"]},
    "tree": {"max_depth": [3, 6, None], "min_samples_leaf": [1, 5]},
    "naive_bayes": {"var_smoothing": [1e-9, 1e-4, 0.1]},
}


@dataclass(frozen=True)
class Examples:
    """Features (N, D), their classes, and the unit, usually the patient, that each is from."""

    features: NDArray
    targets: NDArray
    units: NDArray

    def __getitem__(self, rows: NDArray) -> "Examples":
        return Examples(self.features[rows], self.targets[rows], self.units[rows])


def fit_head(name: str, examples: Examples, seed: int, grid_search: bool = False) -> Pipeline:
    """Standardise, then fit the named classifier at scikit-learn's defaults."""
    classifier = {
        "logistic": LogisticRegression(max_iter=2000),  # the default 100 often stops short
        "lda": LinearDiscriminantAnalysis(),
        "svm": SVC(),
        "knn": KNeighborsClassifier(),
        "tree": DecisionTreeClassifier(random_state=seed),
        "naive_bayes": GaussianNB(),
    }[name]
    if grid_search:
        scaled = Pipeline([("scale", StandardScaler()), ("head", classifier)])
        grid = {f"head__{key}": values for key, values in _GRIDS[name].items()}
        folds = inner_folds(examples, 3, seed)
        search = GridSearchCV(scaled, grid, scoring="balanced_accuracy", cv=folds, refit=False)
        with warnings.catch_warnings():
            # A class that an inner fold lacks is expected, and is left out of that fold's score.
            warnings.simplefilter("ignore", UserWarning)
            scaled.set_params(**search.fit(examples.features, examples.targets).best_params_)
    if name == "svm":
        # A temperature gives probabilities and keeps the order of the SVM's own scores.
        classifier = CalibratedClassifierCV(classifier, method="temperature", ensemble=False)
    return _fitted(make_pipeline(StandardScaler(), classifier), examples, seed)


def inner_folds(examples: Examples, count: int, seed: int) -> list[tuple[NDArray, NDArray]]:
    """(fit, held-out) rows that keep units whole. A class that would be missing is fitted on."""
    group_of, counts = class_counts(examples.units.tolist(), examples.targets.tolist())
    fold_of = deal(counts, [1.0] * count, np.random.default_rng(seed))[group_of]
    folds = []
    for fold in np.unique(fold_of):
        held = fold_of == fold
        elsewhere = np.isin(examples.targets, examples.targets[~held])
        folds.append((np.flatnonzero(~held | ~elsewhere), np.flatnonzero(held)))
    return folds


def out_of_fold(head: Pipeline, examples: Examples, seed: int) -> NDArray:
    """Each example's probabilities from the head fitted without its unit; NaN if it cannot be."""
    probabilities = np.full((len(examples.targets), examples.targets.max() + 1), np.nan)
    features = examples.features.astype(np.float64)
    for fit, held in inner_folds(examples, 5, seed):
        if len(unseen := np.setdiff1d(held, fit)):
            probabilities[unseen] = _fitted(clone(head), examples[fit], seed).predict_proba(
                features[unseen]
            )
    return probabilities


def _fitted(head: Pipeline, examples: Examples, seed: int) -> Pipeline:
    if isinstance(head[-1], CalibratedClassifierCV):
        head[-1].cv = inner_folds(examples, 3, seed)
    elif isinstance(head[-1], KNeighborsClassifier):
        head[-1].n_neighbors = min(head[-1].n_neighbors, len(examples.targets))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # of a class with very few images
        return head.fit(examples.features.astype(np.float64), examples.targets)


@dataclass(frozen=True)
class FittedHeads:
    heads: dict[str, Pipeline]
    held_back: Examples
    answers: dict[str, NDArray]  # each smooth head's probabilities for those, unseen by it


def fit_heads(
    recipe: Recipe, training: Examples, validation: Examples, own: NDArray | None
) -> FittedHeads:
    """Fit all six heads, and gather honest predictions to calibrate and compare them on.

    `own` is the network's probabilities for `validation`, or None for a frozen backbone. That has
    seen no label, so its heads are fitted on both sides and predict them out of fold. A trained
    network's features flatter its training images, so only validation can judge its heads.
    """
    if own is None:
        parts = zip(vars(training).values(), vars(validation).values(), strict=True)
        training = Examples(*map(np.concatenate, parts))
    heads = {
        name: fit_head(name, training, recipe.seed, recipe.grid_search) for name in HYBRID_HEADS
    }
    smooth = {name: head for name, head in heads.items() if name in SMOOTH_HEADS}
    if own is not None:
        features = validation.features.astype(np.float64)
        answers = {name: head.predict_proba(features) for name, head in smooth.items()}
        return FittedHeads(heads, validation, {"network": own} | answers)
    answers = {name: out_of_fold(head, training, recipe.seed) for name, head in smooth.items()}
    known = ~np.isnan(answers["logistic"][:, 0])
    return FittedHeads(heads, training[known], {name: p[known] for name, p in answers.items()})
