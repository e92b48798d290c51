import numpy as np
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from fce_core import load_recipe
from fce_core.evaluation.calibration import tempered
from fce_core.training.hybrids import HYBRID_HEADS, Examples, fit_head, fit_heads, out_of_fold
from fce_core.training.serving import settle


def examples(patients, classes=2, signal=3.0, identity=0.0, seed=0):
    rng = np.random.default_rng(seed)
    units = np.repeat(np.arange(patients), 5)
    targets = units % classes
    features = rng.normal(size=(len(units), 24)) + identity * rng.normal(size=(patients, 24))[units]
    features[np.arange(len(units)), targets] += signal
    return Examples(features, targets, units + 1000 * seed)


@pytest.mark.parametrize("grid_search", [False, True])
@pytest.mark.parametrize("name", HYBRID_HEADS)
def test_every_head_learns(name, grid_search):
    head, test = fit_head(name, examples(24, 3, 5), 0, grid_search), examples(12, 3, 5, seed=1)
    assert (head.predict_proba(test.features).argmax(axis=1) == test.targets).mean() > 0.85


def test_the_calibrated_svm_answers_as_the_plain_one():
    training, test = examples(20, signal=1), examples(20, signal=1, seed=1)
    plain = make_pipeline(StandardScaler(), SVC()).fit(training.features, training.targets)
    ours = fit_head("svm", training, 0).predict_proba(test.features).argmax(axis=1)
    assert (ours == plain.predict(test.features)).all()


@pytest.mark.parametrize("name", HYBRID_HEADS)
def test_a_class_of_one_image_can_be_fitted(name):
    few = examples(9)
    few.targets[0] = 2
    assert fit_head(name, few, 0).predict_proba(few.features).shape == (45, 3)


def test_out_of_fold_predictions_cannot_use_a_patients_identity():
    data = examples(60, signal=0, identity=4)
    assert (
        out_of_fold(fit_head("svm", data, 0), data, 0).argmax(axis=1) == data.targets
    ).mean() < 0.65


def settled(recipe, training, validation, own):
    return settle(recipe, fit_heads(recipe, training, validation, own), 1, "patient")


def test_a_handful_of_validation_patients_choose_nothing():
    validation = examples(6, seed=1)
    serving = settled(load_recipe(), examples(20), validation, np.eye(2)[1 - validation.targets])
    assert serving.head == "network" and "6 validation patients are too few" in serving.head_reason
    assert serving.thresholds == dict.fromkeys(("network", *HYBRID_HEADS), 0.5)


def test_enough_validation_patients_choose_the_best_smooth_head():
    validation = examples(24, seed=1)
    right = np.eye(2)[validation.targets]

    def served(own, **settings):
        return settled(load_recipe(**settings), examples(20), validation, own).head

    assert served(right) == "network"
    assert served(1 - right) in ("logistic", "lda", "svm")
    assert served(1 - right, choose_head=False) == "network"


def test_a_frozen_backbone_chooses_out_of_fold():
    serving = settled(load_recipe("probe"), examples(20), examples(4, seed=1), None)
    assert serving.head_reason == "chosen on out-of-fold predictions for 24 patients"


def test_calibration_and_a_target_sensitivity_hold_on_new_patients():
    recipe, options = load_recipe("probe", target_sensitivity=0.9), {"signal": 2, "identity": 2}
    fitted = fit_heads(recipe, examples(90, **options), examples(10, seed=1, **options), None)
    serving, new = settle(recipe, fitted, 1, "patient"), examples(900, seed=2, **options)
    raw = fitted.heads["logistic"].predict_proba(new.features)
    calibrated = tempered(raw, serving.temperatures["logistic"])

    def overconfidence(p):
        return abs(p.max(axis=1).mean() - (p.argmax(axis=1) == new.targets).mean())

    assert overconfidence(calibrated) < 0.05 < overconfidence(raw)
    reached = (calibrated[new.targets == 1, 1] >= serving.thresholds["logistic"]).mean()
    assert reached == pytest.approx(0.9, abs=0.06)
