import numpy as np
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from fce_core import load_recipe
from fce_core.evaluation.calibration import softmax, tempered
from fce_core.inference.projection import Projection
from fce_core.training.hybrids import (
    HYBRID_HEADS,
    Examples,
    FittedHeads,
    fit_head,
    fit_heads,
    out_of_fold,
)
from fce_core.training.serving import settle
from tests.making import TINY


def examples(patients, classes=2, signal=3.0, identity=0.0, seed=0):
    rng = np.random.default_rng(seed)
    units = np.repeat(np.arange(patients), 5)
    targets = units % classes
    features = rng.normal(size=(len(units), 24)) + identity * rng.normal(size=(patients, 24))[units]
    features[np.arange(len(units)), targets] += signal
    return Examples(features / 6, targets, units + 1000 * seed)


@pytest.mark.parametrize("balanced", [False, True])
@pytest.mark.parametrize("grid_search", [False, True])
@pytest.mark.parametrize("name", HYBRID_HEADS)
def test_every_head_learns(name, grid_search, balanced):
    head = fit_head(name, examples(24, 3, 5), 0, grid_search, balanced)
    test = examples(12, 3, 5, seed=1)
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
    serving = settled(
        load_recipe(**TINY), examples(20), validation, np.eye(2)[1 - validation.targets]
    )
    assert serving.head == "network" and "6 validation patients are too few" in serving.head_reason
    assert serving.thresholds == dict.fromkeys(("network", *HYBRID_HEADS), 0.5)


def test_enough_validation_patients_choose_the_best_smooth_head():
    validation = examples(24, seed=1)
    right = np.eye(2)[validation.targets]

    def served(own, **settings):
        return settled(load_recipe(**TINY | settings), examples(20), validation, own).head

    assert served(right) == "network"
    assert served(1 - right) in ("logistic", "lda", "svm")
    assert served(1 - right, choose_head=False) == "network"


def test_a_frozen_backbone_chooses_out_of_fold():
    serving = settled(load_recipe("probe"), examples(20), examples(4, seed=1), None)
    assert serving.head_reason == "chosen on out-of-fold predictions for 24 patients"


def test_calibration_and_a_target_sensitivity_hold_on_new_patients():
    recipe = load_recipe("probe", target_sensitivity=0.9, balanced_heads=False)
    options = {"signal": 2, "identity": 2}
    fitted = fit_heads(recipe, examples(90, **options), examples(10, seed=1, **options), None)
    serving, new = settle(recipe, fitted, 1, "patient"), examples(900, seed=2, **options)
    raw = fitted.heads["logistic"].predict_proba(new.features)
    calibrated = tempered(raw, serving.temperatures["logistic"])

    def overconfidence(p):
        return abs(p.max(axis=1).mean() - (p.argmax(axis=1) == new.targets).mean())

    assert overconfidence(calibrated) < 0.05 < overconfidence(raw)
    reached = (calibrated[new.targets == 1, 1] >= serving.thresholds["logistic"]).mean()
    assert reached == pytest.approx(0.9, abs=0.06)


def test_a_head_that_is_better_only_by_luck_does_not_replace_the_recipes():
    held = examples(30)
    rng = np.random.default_rng(0)

    def served(signal):
        def answers(signal):
            logits = signal * np.eye(2)[held.targets] + rng.normal(size=(30, 2))[held.units]
            return softmax(logits)

        fitted = FittedHeads({}, held, {"lda": answers(1), "logistic": answers(signal)})
        return settle(load_recipe(), fitted, 1, "patient").head

    assert [served(1) for _ in range(40)].count("lda") >= 30
    assert served(4) == "logistic"


def test_a_patient_with_many_images_does_not_decide_a_balanced_head():
    data = examples(20, signal=2)
    # One more patient of class 0 looks like class 1, in a hundred images.
    odd = np.repeat(data.features[data.targets == 1].mean(axis=0)[None], 100, axis=0)
    data = Examples(
        np.vstack([data.features, odd]),
        np.r_[data.targets, [0] * 100],
        np.r_[data.units, [99] * 100],
    )
    new = examples(60, signal=2, seed=1)
    plain, balanced = (
        fit_head("lda", data, 0, balanced=b).predict(new.features[new.targets == 1]).mean()
        for b in (False, True)
    )
    assert balanced > 0.7 > plain


def test_thinning_keeps_every_patient_and_class():
    units = np.r_[[0] * 500, 1:41]
    kept = Examples(units[:, None], np.r_[2, [0] * 499, [1] * 40], units).at_most(60, 0)
    assert len(kept.targets) == 60
    assert set(kept.units) == set(units) and set(kept.targets) == {0, 1, 2}


def test_the_projection_gives_each_block_the_same_variance_and_keeps_distances():
    rng = np.random.default_rng(0)
    features = (rng.normal(size=(60, 104)) * np.r_[[1e-3] * 4, [50] * 100]).astype(np.float32)
    projection = Projection.fit(features, [4, 100])
    scaled, projected = (features - projection.mean) / projection.scale, projection(features)
    assert [part.sum() for part in np.split(scaled.var(axis=0), [4])] == pytest.approx([0.5, 0.5])
    assert projected.shape[1] <= 60
    np.testing.assert_allclose(projected @ projected.T, scaled @ scaled.T, atol=1e-3)
