"""What a model of real tissue says of other tissue, and of what is not tissue."""

import numpy as np
import pytest
from PIL import Image

from fce_core import load_model
from fce_core.data.decoding import decode
from fce_core.evaluation.predictions import SERVED
from fce_core.runtime.settings import Settings
from fce_core.storage.store import Store
from tests import not_tissue
from tests.making import tissue
from tests.running import finished, stored


@pytest.fixture(scope="module")
def trained(shared_data, tmp_path_factory):
    store, sample = (
        Store(Settings(home=tmp_path_factory.mktemp("real"))),
        shared_data / "breakhis-sample",
    )
    run = finished(store, sample, "probe")
    return load_model(run.bundle), [
        sample / s.image for s in stored(store, run.run)[SERVED].samples
    ]


def share(answers, condition):
    return np.mean([condition(answer) for answer in answers])


def is_far(answer):
    return answer.status == "uncertain" and "unlike the training images" in answer.reason


def test_held_out_patients_are_not_rejected(trained):
    model, held_out = trained
    answers = model.predict(held_out)
    assert share(answers, lambda answer: answer.status == "rejected") <= 0.03
    assert share(answers, is_far) <= 0.1


@pytest.mark.parametrize("kind", not_tissue.KINDS)
def test_what_is_not_tissue_is_rejected_with_a_reason(trained, kind):
    answers = trained[0].predict(kind(np.random.default_rng(0)))
    assert {(a.status, a.label, a.probabilities, bool(a.reason)) for a in answers} == {
        ("rejected", None, None, True)
    }


def toned(power, tint=(1, 1, 1)):
    return lambda image: not_tissue.picture(255 * (np.asarray(image) / 255) ** power * tint)


CHANGES = {
    "pale": toned(0.5),
    "dark": toned(1.8),
    "warm lamp": toned(1, (1, 0.97, 0.85)),
    "cool lamp": toned(1, (0.82, 0.97, 1)),
    "small": lambda image: image.resize((96, 64)),
    "large": lambda image: image.resize((1400, 920)),
    "magnified": lambda image: image.crop((230, 150, 470, 310)),
}


@pytest.mark.parametrize("change", CHANGES)
def test_tissue_of_another_tone_size_or_magnification_is_not_rejected(trained, change):
    model, held_out = trained
    answers = model.predict(CHANGES[change](decode(path)) for path in held_out[::3])
    assert share(answers, lambda answer: answer.status == "rejected") <= 0.03


def test_tissue_far_from_the_training_data_is_uncertain_with_the_reason(trained):
    drawn = [tissue(seed, (700, 460), seed / 10) for seed in range(10)]
    assert all(map(is_far, trained[0].predict(drawn)))


def test_a_photograph_in_the_colours_of_a_stain_is_never_ok(trained):
    tinted = map(toned(1, (1, 0.65, 1)), not_tissue.photographs(None))
    assert {answer.status for answer in trained[0].predict(tinted)} <= {"rejected", "uncertain"}


@pytest.mark.parametrize("head", ["logistic", "svm", "knn"])
def test_the_hottest_third_of_a_real_image_supports_the_answer_more_than_the_coldest(trained, head):
    model, held_out = trained
    gains = []
    for path in held_out[::12]:
        explanation = model.explain(path, head)
        heat = [third.mean() for third in np.array_split(explanation.heat, 3, axis=1)]
        thirds = np.array_split(np.asarray(explanation.view), 3, axis=1)
        hot, cold = model.predict(
            (
                np.hstack([t, t[:, ::-1], t])
                for t in (thirds[np.argmax(heat)], thirds[np.argmin(heat)])
            ),
            head,
        )
        if hot.label and cold.label:
            label = explanation.prediction.label
            gains.append(hot.probabilities[label] - cold.probabilities[label])
    assert len(gains) > 8 and np.mean(gains) > 0.02


def test_a_model_of_grey_images_accepts_them(store, tmp_path):
    for index in range(24):
        (folder := tmp_path / "grey" / "ab"[index % 2]).mkdir(parents=True, exist_ok=True)
        tissue(index, atypia=index % 2).convert("L").save(folder / f"{index}.png")
    model = load_model(finished(store, tmp_path / "grey", epochs=1).run)
    noise = Image.effect_noise((96, 64), 60)
    assert [bool(a.label) for a in model.predict([tissue(99).convert("L"), noise])] == [True, False]
