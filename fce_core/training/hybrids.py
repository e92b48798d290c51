"""Classical classifiers on a network's features, and the choice of the one to serve.

From "Leveraging Attention-Based Deep Learning in Binary Classification for Early-Stage Breast
Cancer Diagnosis", Sections 3.2 and 3.5.
"""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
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
from fce_core.phrases import counted
from fce_core.recipes import Recipe

HYBRID_HEADS = ("logistic", "lda", "svm", "knn", "tree", "naive_bayes")
# The others give probabilities in steps, or only 0 and 1.
SMOOTH_HEADS = ("network", "logistic", "lda", "svm")

# With fewer independent units than these, the best of four heads is mostly luck.
_UNITS_TO_CHOOSE = 20
_UNITS_PER_CLASS = 2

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
        "knn": KNeighborsClassifier(min(5, len(examples.targets))),
        "tree": DecisionTreeClassifier(random_state=seed),
        "naive_bayes": GaussianNB(),
    }[name]
    folds = inner_folds(examples, 3, seed)
    features = examples.features.astype(np.float64)
    with warnings.catch_warnings():
        # A class that an inner fold lacks is expected, and is left out of that fold's score.
        warnings.simplefilter("ignore", UserWarning)
        if grid_search:
            grid = {f"head__{key}": values for key, values in _GRIDS[name].items()}
            scaled = Pipeline([("scale", StandardScaler()), ("head", classifier)])
            search = GridSearchCV(scaled, grid, scoring="balanced_accuracy", cv=folds, refit=False)
            scaled.set_params(**search.fit(features, examples.targets).best_params_)
        if name == "svm":
            # A temperature gives probabilities and keeps the order of the SVM's own scores.
            classifier = CalibratedClassifierCV(
                classifier, method="temperature", cv=folds, ensemble=False
            )
        return make_pipeline(StandardScaler(), classifier).fit(features, examples.targets)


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


def out_of_fold(name: str, examples: Examples, seed: int) -> NDArray:
    """Each example's probabilities from a head fitted without its unit, or NaN if none could be."""
    probabilities = np.full((len(examples.targets), examples.targets.max() + 1), np.nan)
    for fit, held in inner_folds(examples, 5, seed):
        if len(unseen := np.setdiff1d(held, fit)):
            head = fit_head(name, examples[fit], seed)
            probabilities[unseen] = head.predict_proba(examples.features[unseen].astype(np.float64))
    return probabilities


def can_choose(held_back: Examples, num_classes: int) -> bool:
    units = [len(set(held_back.units[held_back.targets == c])) for c in range(num_classes)]
    return len(set(held_back.units)) >= _UNITS_TO_CHOOSE and min(units) >= _UNITS_PER_CLASS


def choose_head(candidates: Mapping[str, NDArray], targets: NDArray) -> str:
    """The head with the lowest Brier score, each class weighing the same.

    Unlike accuracy, that score moves with every probability, so it needs fewer patients to tell
    heads apart, and it counts against a head that is sure when it is wrong.
    """

    def brier(name: str) -> float:
        errors = ((candidates[name] - np.eye(candidates[name].shape[1])[targets]) ** 2).sum(axis=1)
        known = ~np.isnan(errors)
        return float(np.mean([errors[known & (targets == c)].mean() for c in set(targets[known])]))

    return min(candidates, key=brier)


@dataclass(frozen=True)
class FittedHeads:
    heads: dict[str, Pipeline]
    served: str
    reason: str


def fit_heads(
    recipe: Recipe, training: Examples, validation: Examples, own: NDArray | None, unit: str
) -> FittedHeads:
    """Fit all six heads and choose the one to serve, with no test image.

    `own` is the network's probabilities for `validation`, or None for a frozen backbone. That has
    seen no label, so its heads are fitted on both sides and compared out of fold. A trained
    network's features flatter its training images, so only validation can compare its heads.
    """
    if own is None:
        parts = zip(vars(training).values(), vars(validation).values(), strict=True)
        training = validation = Examples(*map(np.concatenate, parts))
    heads = {
        name: fit_head(name, training, recipe.seed, recipe.grid_search) for name in HYBRID_HEADS
    }

    evidence = counted(len(set(validation.units)), unit if own is None else f"validation {unit}")
    if not recipe.choose_head:
        return FittedHeads(heads, recipe.head, "fixed by the recipe")
    if not can_choose(validation, len(set(training.targets))):
        return FittedHeads(heads, recipe.head, f"the recipe's, as {evidence} are too few to choose")
    smooth = [name for name in SMOOTH_HEADS if name in heads]
    if own is None:
        candidates = {name: out_of_fold(name, training, recipe.seed) for name in smooth}
        evidence = f"out-of-fold predictions for {evidence}"
    else:
        features = validation.features.astype(np.float64)
        candidates = {"network": own} | {n: heads[n].predict_proba(features) for n in smooth}
    return FittedHeads(heads, choose_head(candidates, validation.targets), f"chosen on {evidence}")
