import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sk

from fce_core.evaluation.curves import curves
from fce_core.evaluation.metrics import metrics
from fce_core.evaluation.scores import score
from fce_core.evaluation.tallies import Tallies, patient_votes
from tests.making import predictions


def random_predictions(seed, classes, images=80):
    rng = np.random.default_rng(seed)
    targets = np.concatenate([np.arange(classes), rng.integers(classes, size=images)])
    # Whole-number votes, so that scores tie as a tree's or KNN's do.
    votes = rng.integers(1, 5, (len(targets), classes)) + 2 * np.eye(classes)[targets]
    return predictions(
        targets, votes / votes.sum(1, keepdims=True), rng.integers(12, size=len(targets))
    )


def by_scikit_learn(found, weights=None):
    y, predicted, classes = found.targets, found.predicted, range(len(found.classes))
    options = {"sample_weight": weights}
    precision, recall, f1, support = sk.precision_recall_fscore_support(
        y, predicted, zero_division=np.nan, **options
    )
    by_class = {
        "precision": precision,
        "sensitivity": recall,
        "f1": f1,
        "jaccard": sk.jaccard_score(y, predicted, average=None, **options),
        "specificity": [sk.recall_score(y != c, predicted != c, **options) for c in classes],
        "auc": [sk.roc_auc_score(y == c, found.probabilities[:, c], **options) for c in classes],
    }
    expected = {
        "accuracy": sk.accuracy_score(y, predicted, **options),
        "balanced_accuracy": sk.balanced_accuracy_score(y, predicted, **options),
        "mcc": sk.matthews_corrcoef(y, predicted, **options),
    }
    for name, values in by_class.items():
        known = np.ma.masked_invalid(values)
        expected[f"macro_{name}"] = known.mean()
        expected[f"weighted_{name}"] = np.ma.average(known, weights=support)
    return expected, by_class


@given(st.integers(0, 10**6), st.integers(2, 8))
def test_every_metric_equals_scikit_learns(seed, classes):
    found = random_predictions(seed, classes)
    expected, by_class = by_scikit_learn(found)
    plain, with_positive = score(found, None), score(found, "b")
    assert {name: plain.metrics[name] for name in expected} == pytest.approx(expected)
    assert plain.confusion == sk.confusion_matrix(found.targets, found.predicted).tolist()
    for name, values in by_class.items():
        values = [None if np.isnan(value) else value for value in values]
        assert [scores.metrics[name] for scores in plain.per_class.values()] == pytest.approx(
            values
        )
        assert with_positive.metrics[name] == pytest.approx(values[1])
        assert plain.metrics[name] == pytest.approx(expected[f"macro_{name}"])


def test_pooling_many_patients_changes_no_score():
    found = random_predictions(0, 3, 900)
    one_image_each = predictions(found.targets, found.probabilities)
    expected, _ = by_scikit_learn(found)
    actual = score(one_image_each, None).metrics
    assert {name: actual[name] for name in expected} == pytest.approx(expected)


def test_weighing_a_patient_is_weighing_its_images():
    found = random_predictions(1, 3)
    tallies, weights = Tallies(found), np.random.default_rng(0).random(12)
    _, group_of = np.unique([s.group for s in found.samples], return_inverse=True)
    expected, _ = by_scikit_learn(found, weights[tallies.pool_of_group][group_of])
    actual = metrics(tallies.totals(weights[None]), None)
    assert {name: actual[name][0] for name in expected} == pytest.approx(expected)


def test_calibration_error_by_hand():
    # Two predictions at 0.95 with one right, and one each at 0.65 and at 1 that are right.
    found = predictions([0, 1, 1, 0], [[0.95, 0.05], [0.95, 0.05], [0.35, 0.65], [1, 0]])
    expected = 3 / 4 * abs(2 / 3 - 2.9 / 3) + 1 / 4 * 0.35
    assert score(found, None).metrics["calibration_error"] == pytest.approx(expected, abs=1e-6)


def test_patient_scores_by_hand():
    a, b, just_a = [0.9, 0.1], [0.1, 0.9], [0.6, 0.4]
    # Patient 0 has 3 of 4 right. Patient 1 has both classes, with 1 of 1 and 0 of 2 right.
    # Patient 2's vote is tied, and goes to b, the surer prediction.
    found = predictions(
        [0, 0, 0, 0, 0, 1, 1, 1, 1], [a, a, a, b, a, a, a, just_a, b], [0, 0, 0, 0, 1, 1, 1, 2, 2]
    )
    scores = score(found, None).metrics
    assert scores["patient_recognition_rate"] == pytest.approx((3 / 4 + 1 / 3 + 1 / 2) / 3)
    assert [vote.predicted for vote in patient_votes(found)] == ["a", "a", "a", "b"]
    assert scores["patient_vote_accuracy"] == 3 / 4


def test_an_absent_class_is_null_left_out_and_shown():
    scores = score(predictions([0, 0, 1, 1], np.eye(3)[[0, 2, 1, 1]]), None)
    assert scores.absent_classes == ["c"]
    assert set(scores.per_class["c"].metrics.values()) == {None}
    assert scores.metrics["balanced_accuracy"] == 0.75
    assert scores.metrics["macro_precision"] == 1


def test_what_is_undefined_is_null():
    scores = score(predictions([0, 0], [[0.9, 0.1], [0.8, 0.2]]), "b").metrics
    assert [scores[name] for name in ("auc", "mcc", "sensitivity", "precision")] == [None] * 4
    assert scores["accuracy"] == 1


def test_the_curves_agree_with_the_scores():
    found = random_predictions(2, 2)
    (roc,) = curves("roc", found, "b")
    assert sk.auc(roc.x, roc.y) == pytest.approx(score(found, "b").metrics["auc"])
    assert [curve.name for curve in curves("precision_recall", found, None)] == ["a", "b"]
    (reliability,) = curves("reliability", predictions([0, 1], [[0.75, 0.25]] * 2), None)
    assert (reliability.x, reliability.y) == ([0.75], [0.5])
