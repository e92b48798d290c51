import numpy as np
import pytest

from benchmarks.gate import SETTINGS, promotion_rate
from fce_core.evaluation.gate import Gate
from fce_core.evaluation.scores import score
from tests.making import predictions


def predicted(*right, each=100):
    """So many patients of each class, with `right` of each answered rightly."""
    classes = len(right)
    given = [c if i < n else (c + 1) % classes for c, n in enumerate(right) for i in range(each)]
    return predictions(np.repeat(range(classes), each), np.eye(classes)[given])


@pytest.mark.parametrize(
    ("challenger", "action", "reason"),
    [
        ((80, 88), "promoted", "0.840 against the champion's 0.750 (+0.090"),
        ((60, 90), "waiting", "cannot tell"),
        ((61, 90), "waiting", "cannot tell"),  # one image's difference
        ((40, 90), "refused", "worse"),
        ((99, 87), "waiting", "sensitivity fell by more than 0.02 (b from 0.900 to 0.870)"),
    ],
)
def test_only_evidence_promotes_or_refuses(challenger, action, reason):
    decision = Gate().judge(predicted(60, 90), predicted(*challenger), "b")
    assert decision.action == action and reason in decision.reason


def test_without_a_positive_class_no_class_may_fall():
    decision = Gate().judge(predicted(50, 50, 90), predicted(99, 99, 80), None)
    assert decision.action == "waiting" and "c from 0.900 to 0.800" in decision.reason


def test_too_few_patients_are_scored_and_wait():
    decision = Gate().judge(predicted(0, 0, each=4), predicted(4, 4, each=4), "b")
    assert decision.action == "waiting" and "needs 10" in decision.reason
    assert "1.000 against the champion's 0.000" in decision.reason


def test_patients_of_one_class_settle_nothing():
    only = predicted(50, 50).take(np.arange(100))
    assert "one class" in Gate().judge(only, only, "b").reason


@pytest.mark.parametrize(
    ("right", "each", "doubt"),
    [
        ((10, 10), 20, "is no better than chance: balanced accuracy 0.500 on 40 patients"),
        ((11, 11), 20, "cannot be told from chance"),
        ((17, 17), 20, None),
        ((12, 12, 12), 20, None),  # chance is a third
    ],
)
def test_a_first_version_is_set_against_chance(right, each, doubt):
    found = Gate().doubt_about_chance(predicted(*right, each=each))
    assert found is None if doubt is None else doubt in found


@pytest.mark.parametrize("setting", SETTINGS[1:3], ids=lambda setting: setting.title)
def test_of_40_patients_a_challenger_that_is_no_better_seldom_wins(setting):
    assert promotion_rate(setting, 0, trials=100) <= 0.1
    assert promotion_rate(setting, 0.15, trials=20) >= 0.3


def test_a_mean_over_one_class_is_undefined():
    scores = score(predicted(100, 100).take(np.arange(100, 200)), "b")
    assert scores.metrics["balanced_accuracy"] is scores.intervals["balanced_accuracy"] is None
    assert scores.metrics["macro_f1"] is scores.metrics["specificity"] is None
    assert scores.metrics["sensitivity"] == scores.metrics["accuracy"] == 1
