import numpy as np
import pytest

from fce_core.evaluation.calibration import fit_temperature, tempered, threshold_for, unit_weights
from fce_core.evaluation.curves import curves
from fce_core.evaluation.predictions import SERVED
from fce_core.evaluation.scores import evaluate
from fce_core.inference.decisions import DecisionRule, Prediction
from tests.making import predictions


def rule(threshold=0.5):
    return DecisionRule(["benign", "malignant"], 1, threshold, 0.2, "")


def answer(malignant, threshold=0.5):
    return rule(threshold).decide(None, np.array([1 - malignant, malignant]), [])


@pytest.mark.parametrize(
    ("malignant", "threshold", "label", "status"),
    [
        (0.61, 0.5, "malignant", "ok"),
        (0.59, 0.5, "malignant", "uncertain"),
        (0.45, 0.5, "benign", "uncertain"),
        (0.45, 0.2, "malignant", "ok"),
        (0.18, 0.2, "benign", "uncertain"),
        (0.05, 0.2, "benign", "ok"),
    ],
)
def test_the_threshold_decides_and_what_is_near_it_is_uncertain(
    malignant, threshold, label, status
):
    found = answer(malignant, threshold)
    assert (found.label, found.status, found.probabilities["malignant"]) == (
        label,
        status,
        malignant,
    )


@pytest.mark.parametrize(
    ("malignant", "label", "status", "reason"),
    [
        ([0.9, 0.8, 0.3], "malignant", "ok", "2 of 3 images for malignant, and 1 not classified"),
        ([0.9, 0.2], "malignant", "uncertain", "the images disagree"),
        ([0.39, 0.39, 0.99], "benign", "uncertain", "the images disagree"),
        ([0.55, 0.55, 0.99], "malignant", "uncertain", "most of them are uncertain"),
    ],
)
def test_a_patients_images_vote(malignant, label, status, reason):
    found = rule().combine([*map(answer, malignant), Prediction(None, "rejected")])
    assert (found.label, found.status) == (label, status) and reason in found.reason
    assert found.probabilities["malignant"] == pytest.approx(np.mean(malignant))


def test_a_patient_with_no_usable_image_gets_no_label():
    assert rule().combine([Prediction(None, "error")]).label is None


def test_a_temperature_is_recovered_from_many_patients_and_hardly_from_a_few():
    rng = np.random.default_rng(0)
    honest = rng.dirichlet(np.ones(3), 3000)
    targets = (rng.random((3000, 1)) > honest.cumsum(axis=1)).sum(axis=1)
    overconfident = tempered(honest, 1 / 3)
    assert fit_temperature(overconfident, targets, np.ones(3000)) == pytest.approx(3, rel=0.1)
    # Every image is right, but they are of two patients.
    sure = np.tile([0.8, 0.2], (500, 1))
    assert 0.5 < fit_temperature(sure, np.zeros(500, int), unit_weights(np.arange(500) % 2)) < 1


def test_a_threshold_counts_each_patient_once():
    scores, patients = np.array([0.9, 0.8, 0.7, 0.2]), np.array([0, 0, 0, 1])
    assert threshold_for(0.75, scores, np.ones(4), 1) == pytest.approx(0.7)
    assert threshold_for(0.75, scores, unit_weights(patients), 1) == pytest.approx(0.2)


def test_a_few_easy_patients_cannot_raise_the_threshold():
    assert threshold_for(0.95, np.full(3, 0.9), np.ones(3), 0.5) == 0.5
    assert threshold_for(0.95, np.full(30, 0.9), np.ones(30), 0.5) == pytest.approx(0.9)


def test_accuracy_against_the_share_answered():
    found = predictions([0, 0, 1, 1], [[0.9, 0.1], [0.45, 0.55], [0.2, 0.8], [0.7, 0.3]])
    (curve,) = curves("answered", found, "b")
    assert (curve.x, curve.y) == ([0.25, 0.5, 0.75, 1], [1, 1, 2 / 3, 0.5])
    answered = evaluate({SERVED: found}, "b", 0.2).answered
    assert (answered.images, answered.metrics["accuracy"]) == (3, 2 / 3)
