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
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.validation import has_fit_parameter

from fce_core.data.splits.assignment import assign_groups, class_counts
from fce_core.evaluation.calibration import unit_weights
from fce_core.recipes import Recipe
from fce_core.recipes.recipe import SMOOTH_HEADS
from fce_core.runtime.progress import progress

HYBRID_HEADS = ("logistic", "lda", "svm", "knn", "tree", "naive_bayes")

# An SVM's time grows with the square of its examples, and judging a head takes many fits.
_MOST_TO_JUDGE_ON = 1500
_MOST_FOR_AN_SVM = 3000
_SHARPNESS = {RidgeClassifier: 3.0, SVC: 1.5}  # logits for each unit of their scores

_GRIDS: dict[str, dict[str, list[Any]]] = {
    "logistic": {"C": [0.01, 0.1, 1, 10]},
    "lda": {"tol": [1e-4, 1e-2, 0.3]},
    "svm": {"C": [0.1, 1, 10], "kernel": ["rbf", "linear"]},
    "knn": {"n_neighbors": [1, 3, 5, 9], "weights": ["uniform", "distance"]},
    "tree": {"max_depth": [3, 6, None], "min_samples_leaf": [1, 5]},
    "naive_bayes": {"var_smoothing": [1e-9, 1e-4, 0.1]},
}
_BALANCED_GRIDS: dict[str, dict[str, list[Any]]] = {
    "logistic": {"C": [3, 10, 30, 100]},
    "lda": {"alpha": [0.01, 0.03, 0.08, 0.3], "tol": [1e-4]},
    "svm": {"C": [3, 10, 100]},
}


@dataclass(frozen=True)
class Examples:
    """Features (N, D), their classes, and the unit, usually the patient, that each is from."""

    features: NDArray
    targets: NDArray
    units: NDArray

    def __getitem__(self, rows: NDArray) -> "Examples":
        return Examples(self.features[rows], self.targets[rows], self.units[rows])

    def at_most(self, count: int, seed: int) -> "Examples":
        """One of each class, and then each unit's examples in turn, so that large units thin."""
        shuffled = np.random.default_rng(seed).permutation(len(self.targets))
        by_unit = shuffled[self.units[shuffled].argsort(kind="stable")]
        units, turns = self.units[by_unit], np.empty(len(shuffled), int)
        turns[by_unit] = np.arange(len(units)) - units.searchsorted(units)
        turns[np.unique(self.targets, return_index=True)[1]] = -1
        return self[np.sort(shuffled[turns[shuffled].argsort(kind="stable")[:count]])]


def fit_head(
    name: str, examples: Examples, seed: int, grid_search: bool = False, balanced: bool = False
) -> Pipeline:
    """The paper's head: standardise, then the classifier at scikit-learn's defaults.

    A `balanced` head takes projected features as they are, and weighs its examples.
    """
    classifier = {
        "logistic": LogisticRegression(C=30 if balanced else 1, max_iter=2000),  # 100 stops short
        # Least squares on the classes' indicators is discriminant analysis with a penalty.
        "lda": RidgeClassifier(alpha=0.08) if balanced else LinearDiscriminantAnalysis(),
        "svm": SVC(C=10, gamma=0.25) if balanced else SVC(),
        "knn": KNeighborsClassifier(),
        "tree": DecisionTreeClassifier(random_state=seed),
        "naive_bayes": GaussianNB(var_smoothing=0.02 if balanced else 1e-9),
    }[name]
    if balanced and name == "svm":
        examples = examples.at_most(_MOST_FOR_AN_SVM, seed)
    head = Pipeline([("scale", StandardScaler(with_std=not balanced)), ("head", classifier)])
    if grid_search:
        own = _GRIDS[name] | (_BALANCED_GRIDS.get(name, {}) if balanced else {})
        grid = {f"head__{key}": v for key, v in own.items() if key in classifier.get_params()}
        folds = inner_folds(examples, 3, seed)
        search = GridSearchCV(head, grid, scoring="balanced_accuracy", cv=folds, refit=False)
        with warnings.catch_warnings():
            # A class that an inner fold lacks is expected, and is left out of that fold's score.
            warnings.simplefilter("ignore", UserWarning)
            search.fit(examples.features, examples.targets, **_weighing(head, examples))
        head.set_params(**search.best_params_)
    if not hasattr(classifier, "predict_proba"):
        # A temperature gives probabilities and keeps the order of the classifier's own scores.
        head.set_params(
            head=CalibratedClassifierCV(classifier, method="temperature", ensemble=False)
        )
    return _fitted(head, examples, seed)


def _weighing(head: Pipeline, examples: Examples) -> dict[str, NDArray]:
    """For a balanced head: each class weighs the same, and a patient's n images count as √n.

    They are much alike, so without this two patients of a hundred images each decide the fit.
    """
    if not _is_balanced(head) or not has_fit_parameter(head["head"], "sample_weight"):
        return {}
    weights = np.sqrt(unit_weights(examples.units))
    by_class = np.bincount(examples.targets, weights)
    even = by_class.sum() / np.count_nonzero(by_class)
    return {"head__sample_weight": weights * even / by_class[examples.targets]}


def inner_folds(examples: Examples, count: int, seed: int) -> list[tuple[NDArray, NDArray]]:
    """(fit, held-out) rows that keep units whole. A class that would be missing is fitted on."""
    group_of, counts = class_counts(examples.units.tolist(), examples.targets.tolist())
    fold_of = assign_groups(counts, [1.0] * count, np.random.default_rng(seed))[group_of]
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
    # A balanced head's scores have a known scale. A temperature of its own, from three folds of a
    # few patients, would only add noise to the one that every smooth head is given afterwards.
    is_scaled = isinstance(head[-1], CalibratedClassifierCV) and _is_balanced(head)
    if is_scaled:
        head[-1].set_params(cv=[(np.arange(len(examples.targets)),) * 2], ensemble=True)
    elif isinstance(head[-1], CalibratedClassifierCV):
        head[-1].cv = inner_folds(examples, 3, seed)
    elif isinstance(head[-1], KNeighborsClassifier):
        head[-1].n_neighbors = min(head[-1].n_neighbors, len(examples.targets))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # of a class with very few images
        head.fit(
            examples.features.astype(np.float64), examples.targets, **_weighing(head, examples)
        )
    if is_scaled:
        (calibrated,) = head[-1].calibrated_classifiers_
        calibrated.calibrators[0].beta_ = _SHARPNESS[type(calibrated.estimator)]
    return head


def _is_balanced(head: Pipeline) -> bool:
    return not head["scale"].with_std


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
    held_back = training.at_most(_MOST_TO_JUDGE_ON, recipe.seed) if own is None else validation
    heads, answers = {}, {} if own is None else {"network": own}
    with progress("Fitting heads", len(HYBRID_HEADS)) as report:
        for name in HYBRID_HEADS:
            head = fit_head(name, training, recipe.seed, recipe.grid_search, recipe.balanced_heads)
            if name in SMOOTH_HEADS and own is None:
                answers[name] = out_of_fold(head, held_back, recipe.seed)
            elif name in SMOOTH_HEADS:
                answers[name] = head.predict_proba(held_back.features.astype(np.float64))
            heads[name] = head
            report(len(heads))
    known = ~np.isnan(answers["logistic"][:, 0])
    return FittedHeads(heads, held_back[known], {name: p[known] for name, p in answers.items()})
