from collections import Counter, defaultdict
from dataclasses import replace

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from fce_core.data.groups import with_groups
from fce_core.data.samples import Sample
from fce_core.data.splits import SplitPlan, default_protocol, make_split
from fce_core.data.tasks import TooFewImages
from fce_core.runtime.errors import FceError
from tests.making import cohort

EVEN = cohort({f"p{i}": ["ab"[i % 2]] * 3 for i in range(40)})


def subsets(split, fold=1):
    """The subsets that each patient is in."""
    found = defaultdict(set)
    for subset in ("train", "validation", "test"):
        for row in split.rows(fold, subset):
            found[split.samples[row].patient].add(subset)
    return found


def on(split, subset):
    return sorted(patient for patient, found in subsets(split).items() if subset in found)


def attempt(images, plan, earlier=()):
    """Images are (patient, class, pixels), so patients may mix classes and share images."""
    samples = [
        Sample(f"{i}.png", "abc"[label], patient=f"p{patient}", pixels=str(pixels))
        for i, (patient, label, pixels) in enumerate(images)
    ]
    try:
        return make_split(samples := with_groups(samples), plan, earlier), samples
    except TooFewImages:
        assume(False)


@st.composite
def images(draw, patients, count):
    rng = draw(st.randoms(use_true_random=True))
    owners = [rng.randrange(patients) for _ in range(count)]
    return [(p, p % 3 if rng.random() < 0.9 else 0, rng.randrange(1500)) for p in owners]


plans = st.builds(SplitPlan, folds=st.sampled_from([1, 1, 3]), seed=st.integers(0, 99))


@given(images(25, 90), plans)
def test_no_group_crosses_a_patient_split(found, plan):
    split, samples = attempt(found, plan)
    for fold in range(1, plan.folds + 1):
        by_patient, by_pixels = subsets(split, fold), defaultdict(set)
        assert all(len(found) == 1 for found in by_patient.values())
        for sample in samples:
            by_pixels[sample.pixels] |= by_patient[sample.patient]
        assert all(len(found) <= 1 for found in by_pixels.values())
        assert {split.samples[row].label for row in split.rows(fold, "train")} == set(split.classes)
        assert len(split.rows(fold, "train", "validation", "test")) == len(split.samples)


@given(images(20, 60), images(30, 40), images(35, 30), plans)
def test_no_patient_who_was_trained_on_leaves_training_when_data_is_added(a, b, c, plan):
    history = []
    for found in (a, a + b, a + b + c):
        split, _ = attempt(found, plan, history)
        assume(not any("is a new one" in note for note in split.notes))
        for earlier in history:
            for fold in range(1, plan.folds + 1):
                now = subsets(split, fold)
                for patient, before in subsets(earlier, fold).items():
                    assert now[patient] <= before | {"train"}
        history.append(split)


def test_a_split_is_made_anew_if_its_test_patients_have_gone():
    first = make_split(EVEN, SplitPlan())
    left = [sample for sample in EVEN if sample.patient not in on(first, "test")]
    second = make_split(left, SplitPlan(), [first])
    assert on(second, "test") and "so this is a new one" in second.notes[0]


def test_subsets_get_their_fractions_of_each_class():
    split = make_split(EVEN, SplitPlan())
    for subset, patients in (("train", 14), ("validation", 2), ("test", 4)):
        counts = Counter(split.samples[row].label for row in split.rows(1, subset))
        assert counts == {"a": 3 * patients, "b": 3 * patients}


def test_the_seed_decides_the_split():
    first, again, other = (on(make_split(EVEN, SplitPlan(seed=s)), "test") for s in (1, 1, 2))
    assert first == again != other


def test_folds_test_each_patient_once():
    split = make_split(EVEN, SplitPlan(folds=5))
    tested = [row for fold in range(1, 6) for row in split.rows(fold, "test")]
    assert sorted(tested) == list(range(120))
    assert all(len(split.rows(fold, "test")) == 24 for fold in range(1, 6))


def test_a_rare_class_goes_to_training_then_test_and_its_absence_is_named():
    split = make_split(EVEN + cohort({"x": ["one"], "y": ["two"], "z": ["two"]}), SplitPlan())
    assert subsets(split)["x"] == {"train"}
    assert subsets(split)["y"] | subsets(split)["z"] == {"train", "test"}
    assert split.notes == ["Not in the validation split: one, two."]  # scores name the test's


def test_the_image_protocol_follows_the_ratios_and_mixes_patients():
    split = make_split(EVEN, SplitPlan(protocol="image", validation_share=0.2, test_share=0.1))
    assert [len(split.rows(1, subset)) for subset in ("train", "validation", "test")] == [
        84,
        24,
        12,
    ]
    assert split.crossing(1)


def test_known_patients_keep_their_subset_and_new_ones_are_spread():
    before = make_split(EVEN, SplitPlan())
    grown = EVEN + cohort({f"q{i}": ["ab"[i % 2]] * 3 for i in range(20)})
    after = make_split(grown, SplitPlan(), [before])
    assert subsets(before).items() <= subsets(after).items()
    assert len(on(after, "test")) == 12


def test_a_renamed_patient_is_traced_by_pixels():
    before = make_split(EVEN, SplitPlan())
    renamed = with_groups([replace(s, patient=s.patient[::-1]) for s in EVEN])
    assert (make_split(renamed, SplitPlan(), [before]).subsets == before.subsets).all()


def test_a_duplicate_that_joins_two_subsets_sends_both_to_training():
    before = make_split(EVEN, SplitPlan())
    tested, validated = on(before, "test")[0], on(before, "validation")[0]
    copy = replace(next(s for s in EVEN if s.patient == tested), image="c.png", patient=validated)
    after = make_split(with_groups([*EVEN, copy]), SplitPlan(), [before])
    assert subsets(after)[tested] == subsets(after)[validated] == {"train"}
    assert any(tested in note and validated in note for note in after.notes)


def test_a_site_is_held_out_whole():
    samples = [replace(s, site="North" if int(s.patient[1:]) < 10 else "South") for s in EVEN]
    split = make_split(samples, SplitPlan(test_site="north"))
    assert on(split, "test") == sorted(f"p{i}" for i in range(10))
    assert on(split, "validation")
    with pytest.raises(FceError, match="Did you mean 'North'"):
        make_split(samples, SplitPlan(test_site="Nort"))


def test_a_sheets_split_is_honoured_and_checked():
    samples = [replace(s, split="test" if i < 13 else "train") for i, s in enumerate(EVEN)]
    assert default_protocol(samples) == "official"
    split = make_split(samples, SplitPlan(protocol="official"))
    assert split.rows(1, "test").tolist() == list(range(13))
    assert "On both sides of the given split: 1 patient (p4)." in split.notes


def test_without_patient_ids_only_the_image_protocol_is_possible():
    samples = with_groups([replace(s, patient=None) for s in EVEN])
    assert default_protocol(samples) == "image"
    with pytest.raises(FceError, match="needs patient ids"):
        make_split(samples, SplitPlan())


def test_too_few_patients_are_refused():
    with pytest.raises(TooFewImages, match="more than the 2 patients"):
        make_split(cohort({"x": ["a"] * 9, "y": ["b"] * 9}), SplitPlan())
