from collections import defaultdict

import numpy as np
import pytest
from scipy import stats

from fce_core.evaluation.comparison import pair
from fce_core.evaluation.intervals import intervals, paired_differences
from fce_core.evaluation.metrics import metrics
from fce_core.evaluation.scores import score
from fce_core.evaluation.tallies import Tallies
from tests.making import predictions

# A model's skill on a patient (mean, std), and the fraction of patients on whom it fails.
WORLDS = {"patients differ": (2, 2, 0), "a few fail outright": (5, 0.5, 0.12)}
MIXES = {2: [0.35, 0.65], 4: [0.15, 0.15, 0.3, 0.4]}


def simulate(rng, patients, classes, world):
    """Two models' predictions for patients with 1 to 100 images each."""
    mean, std, failing = WORLDS[world]
    owners = np.repeat(
        np.arange(patients), rng.lognormal(2, 0.8, patients).astype(int).clip(1, 100)
    )
    targets = rng.choice(classes, patients, p=MIXES[classes])[owners]
    skill = rng.normal(mean, std, patients)
    for model in range(2):
        ability = np.where(
            rng.random(patients) < failing, -4, skill + model * rng.normal(0.5, 1, patients)
        )
        odds = np.exp(
            rng.normal(size=(len(owners), classes))
            + ability[owners, None] * np.eye(classes)[targets]
        )
        yield Tallies(predictions(targets, odds / odds.sum(axis=1, keepdims=True), owners))


@pytest.mark.parametrize(("classes", "patients"), [(2, 5), (2, 8), (2, 30), (4, 16), (4, 40)])
@pytest.mark.parametrize("world", WORLDS)
def test_intervals_cover_the_truth_wherever_they_are_shown(world, classes, patients):
    rng, positive = np.random.default_rng(0), 1 if classes == 2 else None
    first, second = (metrics(t.totals(), positive) for t in simulate(rng, 8000, classes, world))
    covered = defaultdict(list)
    for trial in range(200):
        a, b = simulate(rng, patients, classes, world)
        # With a class absent, a mean over classes is of another quantity, and is labelled so.
        if not a.images.any(axis=0).all():
            continue
        for name, limits in intervals(a, positive).items():
            if limits:
                covered[name].append(limits[0] <= first[name] <= limits[1])
        for name, (_, limits) in paired_differences(a, b, positive).items() if trial % 2 else ():
            if limits:
                covered[f"{name} difference"].append(
                    limits[0] <= second[name] - first[name] <= limits[1]
                )
    coverage = {name: np.mean(hits) for name, hits in covered.items() if len(hits) >= 40}
    print(f"lowest coverage {min(coverage.values()):.3f}, of {min(coverage, key=coverage.get)}")
    assert "balanced_accuracy" in coverage
    assert {name: fraction for name, fraction in coverage.items() if fraction < 0.92} == {}


def test_with_one_image_a_patient_it_is_clopper_pearson():
    found = predictions([0, 1] * 20, np.eye(2)[[0, 1] * 15 + [1, 0] * 5])
    exact = stats.binomtest(30, 40).proportion_ci()
    assert score(found, "b").intervals["accuracy"] == pytest.approx(tuple(exact), abs=0.015)


def test_more_images_of_the_same_patients_do_not_narrow_it():
    def interval(each):
        targets, predicted = np.repeat([0, 1] * 5, each), np.repeat([0, 1] * 4 + [1, 0], each)
        found = predictions(targets, np.eye(2)[predicted], np.repeat(range(10), each))
        return score(found, "b").intervals["balanced_accuracy"]

    assert interval(50) == pytest.approx(interval(1))


def test_too_few_patients_get_no_interval():
    few = score(predictions([0, 1] * 20, np.eye(2)[[0, 1] * 20], [0, 1, 2, 3] * 10), "b")
    assert set(few.intervals.values()) == {None}
    one_benign = score(predictions([0] + [1] * 7, np.eye(2)[[0] + [1] * 7]), "b").intervals
    assert one_benign["sensitivity"] and one_benign["accuracy"]
    assert one_benign["specificity"] is one_benign["balanced_accuracy"] is None


def predicted(wrong, patients=60):
    targets = np.arange(patients) % 2
    return predictions(
        targets, np.eye(2)[np.where(np.arange(patients) < wrong, 1 - targets, targets)]
    )


def compared(first, second, protocols=("patient", "patient")):
    return pair(("A", "B"), (first, second), protocols, "b")


def test_a_clear_difference_is_found_in_either_order():
    better = compared(predicted(24), predicted(2))
    assert better.verdict == "better" and len(better.disagreements) == 22
    assert better.differences["balanced_accuracy"].value == pytest.approx(22 / 60)
    assert compared(predicted(2), predicted(24)).verdict == "worse"


def test_a_small_difference_cannot_be_told():
    assert "The data cannot tell A and B apart" in compared(predicted(6), predicted(4)).summary


def test_runs_are_paired_by_image_not_by_position():
    shuffled = predicted(6).take(np.random.default_rng(0).permutation(60)[:40])
    pairing = compared(predicted(6), shuffled)
    assert (pairing.images, pairing.disagreements) == (40, [])
    assert "different test sets" in pairing.summary


def test_runs_without_a_shared_test_set_are_not_ranked():
    halves = (predicted(0).take(rows) for rows in np.split(np.arange(60), 2))
    for pairing in (compared(*halves), compared(predicted(0), predicted(30), ("patient", "image"))):
        assert pairing.verdict == "not_comparable" and "share no test set" in pairing.summary
        assert not pairing.differences
