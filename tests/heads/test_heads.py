import numpy as np
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from fce_core.embeddings.bags import Bags
from fce_core.evaluation.calibration import softmax
from fce_core.heads.calibrating import calibrate
from fce_core.heads.classifiers import class_scores
from fce_core.heads.cross_fitting import CrossFitted
from fce_core.heads.examples import Examples, subsample
from fce_core.heads.fitting import HeldOut, fit_on_fine_tuned, fit_on_frozen
from fce_core.heads.head import Head
from fce_core.heads.kind import HeadOptions
from fce_core.heads.registry import HEADS
from fce_core.heads.scaler import Scaler
from fce_core.heads.selection import select_head
from fce_core.inference.formats.files import put_estimator

WIDTH = 24
PAPER, BALANCED = HeadOptions(), HeadOptions(balanced=True)


def examples(patients, classes=2, signal=3.0, identity=0.0, seed=0):
    rng = np.random.default_rng(seed)
    groups = np.repeat(np.arange(patients), 5)
    targets = groups % classes
    vectors = rng.normal(size=(len(groups), WIDTH))
    vectors += identity * rng.normal(size=(patients, WIDTH))[groups]
    vectors[np.arange(len(groups)), targets] += signal
    return Examples(Bags.of_one(vectors / 6), targets, groups + 1000 * seed)


def fitted(name, data, options=PAPER):
    return HEADS[name].tune(data, options)(data)


def accuracy(probabilities, data):
    return (probabilities.argmax(axis=1) == data.targets).mean()


def network(sign=1):
    """A linear layer that reads the features which hold the signal, rightly or backwards."""
    return Head.of_network(sign * 30 * np.eye(2, WIDTH), np.zeros(2), WIDTH)


def served(heads, preferred):
    calibrated = calibrate(heads, 1, 0.5, None, "patient")
    return select_head(calibrated.heads, heads.held_out, preferred, "patient")


@pytest.mark.parametrize("balanced", [False, True])
@pytest.mark.parametrize("grid_search", [False, True])
@pytest.mark.parametrize("name", HEADS)
def test_every_head_learns(name, grid_search, balanced):
    classifier = fitted(name, examples(24, 3, 5), HeadOptions(0, balanced, grid_search))
    test = examples(12, 3, 5, seed=1)
    assert accuracy(classifier.probabilities(test.bags), test) > 0.85


@pytest.mark.parametrize("classes", [2, 3])
def test_the_papers_heads_are_scikit_learns_defaults_on_standardised_features(classes):
    training, test = (examples(30, classes, signal=1.5, seed=seed) for seed in (0, 1))
    folds = training.inner_folds(3, 0)
    plain = {
        "logistic": LogisticRegression(),
        "lda": LinearDiscriminantAnalysis(),
        "svm": CalibratedClassifierCV(SVC(), method="temperature", ensemble=False, cv=folds),
        "knn": KNeighborsClassifier(),
        "tree": DecisionTreeClassifier(random_state=0),
        "naive_bayes": GaussianNB(),
    }
    heads = fit_on_frozen(training, [WIDTH], PAPER).heads
    assert list(heads) == list(plain)
    for name, estimator in plain.items():
        theirs = make_pipeline(StandardScaler(), estimator)
        theirs.fit(training.bags.vectors, training.targets)
        expected = theirs.predict_proba(test.bags.vectors)
        np.testing.assert_allclose(heads[name].probabilities(test.bags), expected, atol=1e-4)


@pytest.mark.parametrize("count", [1, 200])
def test_a_balanced_svm_gives_the_scores_of_libsvm(count):
    machine = fitted("svm", examples(30, signal=1.5), BALANCED).estimator
    features = examples(40, seed=1).bags.vectors[:count]
    expected = machine.decision_function(features)
    np.testing.assert_allclose(class_scores(machine, features)[:, 1], expected, atol=1e-9)


@pytest.mark.parametrize("name", HEADS)
def test_a_class_of_one_image_can_be_fitted(name):
    few = examples(9)
    few.targets[0] = 2
    assert fitted(name, few).probabilities(few.bags).shape == (45, 3)


def test_a_bag_of_many_gets_one_prediction_and_a_score_for_each_instance():
    head = fit_on_frozen(examples(20), [WIDTH], BALANCED).heads["lda"]
    images = examples(6, seed=1)
    patients = Bags(images.bags.vectors, np.arange(0, 31, 5))
    assert head.probabilities(patients).argmax(axis=1).tolist() == [0, 1] * 3
    assert head.instance_probabilities(patients.vectors).shape == (30, 2)


@pytest.mark.parametrize("name", ["knn", "svm"])
def test_a_head_that_keeps_its_examples_stops_growing(name):
    def size(patients):
        files = {}
        classifier = fitted(name, examples(patients, signal=0), BALANCED)
        return len(files[put_estimator(files.__setitem__, classifier.estimator)])

    assert size(2400) < 1.05 * size(600)


def test_out_of_fold_predictions_cannot_use_a_patients_identity():
    data = examples(60, signal=0, identity=4)
    fit = HEADS["svm"].tune(data, BALANCED)
    assert accuracy(fit(data).probabilities(data.bags), data) > 0.9
    out_of_fold = CrossFitted.fit(fit, data, 0).probabilities(data.bags, data.groups)
    assert accuracy(out_of_fold, data) < 0.65


def test_the_only_patient_of_a_class_gets_no_out_of_fold_prediction():
    data = examples(20)
    data.targets[0] = 2
    folds = CrossFitted.fit(HEADS["lda"].tune(data, BALANCED), data, 0)
    is_unknown = np.isnan(folds.probabilities(data.bags, data.groups)).any(axis=1)
    assert (is_unknown == (data.groups == 0)).all()


def test_a_handful_of_validation_patients_choose_nothing():
    heads = fit_on_fine_tuned(examples(20), examples(6, seed=1), network(-1), [WIDTH], PAPER)
    choice = served(heads, "network")
    assert choice.head == "network" and "6 validation patients are too few" in choice.reason


def test_enough_validation_patients_choose_the_best_smooth_head():
    def choice(sign):
        both = examples(20), examples(24, seed=1)
        return served(fit_on_fine_tuned(*both, network(sign), [WIDTH], PAPER), "network").head

    assert choice(1) == "network"
    assert choice(-1) in ("logistic", "lda", "svm")


def test_a_frozen_encoder_chooses_out_of_fold():
    choice = served(fit_on_frozen(examples(24), [WIDTH], BALANCED), "lda")
    assert choice.reason == "chosen on out-of-fold predictions for 24 patients"


def test_calibration_and_a_target_sensitivity_hold_on_new_patients():
    options = {"signal": 2, "identity": 2}
    heads = fit_on_frozen(examples(100, **options), [WIDTH], PAPER)
    head = calibrate(heads, 1, 0.5, 0.9, "patient").heads["logistic"]
    new = examples(900, seed=2, **options)
    raw, calibrated = heads.heads["logistic"].probabilities(new.bags), head.probabilities(new.bags)

    def overconfidence(probabilities):
        return abs(probabilities.max(axis=1).mean() - accuracy(probabilities, new))

    assert overconfidence(calibrated) < 0.05 < overconfidence(raw)
    reached = (calibrated[new.targets == 1, 1] >= head.threshold).mean()
    assert reached == pytest.approx(0.9, abs=0.06)


def test_a_head_that_is_better_only_by_luck_does_not_replace_the_recipes():
    data, rng = examples(30), np.random.default_rng(0)

    def predictions(signal):
        return softmax(signal * np.eye(2)[data.targets] + rng.normal(size=(30, 2))[data.groups])

    def choice(signal):
        by_head = {"lda": predictions(1), "logistic": predictions(signal)}
        held_out = HeldOut(by_head, data.targets, data.groups, is_out_of_fold=True)
        return select_head(dict.fromkeys(by_head, network()), held_out, "lda", "patient").head

    assert [choice(1) for _ in range(40)].count("lda") >= 30
    assert choice(4) == "logistic"


def test_a_patient_with_many_images_does_not_decide_a_balanced_head():
    data = examples(20, signal=2)
    # One more patient of class 0 looks like class 1, in a hundred images.
    odd = np.repeat(data.bags.vectors[data.targets == 1].mean(axis=0)[None], 100, axis=0)
    data = Examples(
        Bags.of_one(np.vstack([data.bags.vectors, odd])),
        np.r_[data.targets, [0] * 100],
        np.r_[data.groups, [99] * 100],
    )
    new = examples(60, signal=2, seed=1)
    positives = new.take(np.flatnonzero(new.targets == 1))
    plain, balanced = (
        accuracy(fitted("lda", data, options).probabilities(positives.bags), positives)
        for options in (PAPER, BALANCED)
    )
    assert balanced > 0.7 > plain


def test_subsampling_keeps_every_patient_and_class():
    groups, targets = np.r_[[0] * 500, 1:41], np.r_[2, [0] * 499, [1] * 40]
    kept = subsample(targets, groups, 60, 0)
    assert len(kept) == 60
    assert set(groups[kept]) == set(groups) and set(targets[kept]) == {0, 1, 2}


def test_subsampling_does_not_thin_a_rare_class_away():
    targets = np.r_[[1] * 40, [0] * 99_960]
    assert targets[subsample(targets, np.arange(100_000) % 300, 1000, 0)].sum() == 40


def test_the_balanced_scaler_gives_each_block_the_same_variance_and_keeps_distances():
    rng = np.random.default_rng(0)
    vectors = (rng.normal(size=(60, 104)) * np.r_[[1e-3] * 4, [50] * 100]).astype(np.float32)
    scaler = Scaler.balanced(vectors, [4, 100])
    scaled, projected = (vectors - scaler.mean) / scaler.scale, scaler(Bags.of_one(vectors)).vectors
    assert [part.sum() for part in np.split(scaled.var(axis=0), [4])] == pytest.approx([0.5, 0.5])
    assert projected.shape[1] <= 60
    np.testing.assert_allclose(projected @ projected.T, scaled @ scaled.T, atol=1e-3)
