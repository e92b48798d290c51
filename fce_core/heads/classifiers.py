"""The two forms that a fitted classifier takes. A bundle can store either."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fce_core.embeddings.bags import Bags
from fce_core.evaluation.calibration import softmax


@dataclass(frozen=True)
class Linear:
    """`softmax(weight @ x + bias)` of a bag's mean. Predicting with it needs no scikit-learn."""

    weight: NDArray  # (classes, D)
    bias: NDArray  # (classes,)

    @classmethod
    def of(cls, estimator: Any, sharpness: float | None = None) -> "Linear":
        """From a fitted linear estimator. `sharpness` is for one whose scores are not log-odds."""
        weight, bias = np.atleast_2d(estimator.coef_), np.atleast_1d(estimator.intercept_)
        if len(weight) == 1:  # two classes, of which this scores the second
            gain = 0.5 if sharpness is None else sharpness
            return cls(np.vstack([-weight, weight]) * gain, np.hstack([-bias, bias]) * gain)
        gain = 1.0 if sharpness is None else sharpness
        return cls(weight * gain, bias * gain)

    def probabilities(self, bags: Bags) -> NDArray:
        # Not `@`: BLAS's threads would spin on the cores that the encoder needs next.
        logits = np.einsum("nd,cd->nc", bags.means().astype(np.float64), self.weight)
        return softmax(logits + self.bias)


@dataclass(frozen=True)
class Estimator:
    """A fitted scikit-learn classifier of a bag's mean."""

    estimator: Any
    # Logits for each unit of `decision_function`. With None, `predict_proba` is used.
    sharpness: float | None = None

    def probabilities(self, bags: Bags) -> NDArray:
        features = bags.means().astype(np.float64)
        if self.sharpness is None:
            return self.estimator.predict_proba(features)
        return softmax(self.sharpness * class_scores(self.estimator, features))


Classifier = Linear | Estimator


def class_scores(estimator: Any, features: NDArray) -> NDArray:
    """(N, classes), also for two classes, where scikit-learn scores only the second."""
    is_rbf = getattr(estimator, "kernel", None) == "rbf" and isinstance(estimator.gamma, float)
    if is_rbf and len(estimator.classes_) == 2:
        scores = _rbf_decision_function(estimator, features)
    else:
        scores = estimator.decision_function(features)
    return np.column_stack([-scores, scores]) if scores.ndim == 1 else scores


def _rbf_decision_function(machine: Any, features: NDArray) -> NDArray:
    """As one matrix product. libsvm goes pair by pair, which takes minutes on many tiles."""
    import torch

    points, support, weights = (
        torch.tensor(array, dtype=torch.float64)
        for array in (features, machine.support_vectors_, machine.dual_coef_[0])
    )
    kernel = torch.cdist(points, support).square_().mul_(-machine.gamma).exp_()
    return (kernel @ weights).numpy() + machine.intercept_[0]
