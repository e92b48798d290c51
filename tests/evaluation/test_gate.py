import numpy as np
import pytest

from fce_core.evaluation.gate import Gate
from fce_core.evaluation.scores import score
from tests.making import predictions


def scores(*right):
    """100 patients of each class, with so many of each answered rightly."""
    classes = len(right)
    answers = [c if i < n else (c + 1) % classes for c, n in enumerate(right) for i in range(100)]
    return score(predictions(np.repeat(range(classes), 100), np.eye(classes)[answers]), None)


@pytest.mark.parametrize(
    ("challenger", "promoted", "reason"),
    [
        ((80, 88), True, "0.840 against the champion's 0.750"),
        ((60, 90), False, "no better"),
        ((99, 87), False, "sensitivity fell by more than 0.02: b from 0.900 to 0.870"),
    ],
)
def test_better_balanced_accuracy_with_sensitivity_in_the_margin(challenger, promoted, reason):
    verdict = Gate().judge(scores(60, 90), scores(*challenger), "b")
    assert verdict[0] == promoted and reason in verdict[1]


def test_without_a_positive_class_no_class_may_fall():
    assert not Gate().judge(scores(50, 50, 90), scores(99, 99, 80), None)[0]


def test_patients_of_one_class_settle_nothing():
    assert "one class" in Gate(min_patients=2).lacks_patients({"a": {"p", "q"}, "b": set()})
