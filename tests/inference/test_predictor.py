"""Heat maps, similar images, thresholds and export, on stored models."""

import csv
import io
import shutil
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
from PIL import Image

from fce_core import FceError, load_model
from fce_core.evaluation.predictions import SERVED
from fce_core.inference.exporting import write_onnx
from fce_core.inference.onnx_graph import NoOnnxForm
from fce_core.runtime.digests import file_digest
from tests.making import tissue
from tests.running import finished, stored

FROZEN = {"model": "test_efficientnet", "pretrained": False, "choose_head": False}


@pytest.fixture(scope="module")
def fields(tmp_path_factory):
    from fce_core.data.synthetic import draw_dataset

    return draw_dataset(tmp_path_factory.mktemp("data") / "fields", 16, 4, (288, 192))


@pytest.mark.parametrize(
    ("recipe", "settings", "heads"),
    [
        ("probe", {"folds": 2, "image_size": 128}, ["logistic", "lda"]),
        ("probe", {"companion": "vit_small_patch14_dinov2.lvd142m", "image_size": 128}, ["lda"]),
        ("probe", {"model": "vit_small_patch14_dinov2.lvd142m", "image_size": 112}, ["logistic"]),
        ("default", {"epochs": 12, "image_size": 96, "crop_share": 0.5}, ["network"]),
    ],
)
def test_the_heat_is_on_the_half_that_drove_the_answer(store, fields, recipe, settings, heads):
    model = load_model(finished(store, fields, recipe, **settings).run)
    benign, malignant = (np.asarray(tissue(5, (432, 288), a).resize((288, 192))) for a in (0, 1))
    for flipped in (False, True):
        halves = [benign[:, :144], malignant[:, 144:]]
        for head in heads:
            explanation = model.explain(np.hstack(halves[::-1] if flipped else halves), head)
            left, right = (half.mean() for half in np.array_split(explanation.heat, 2, axis=1))
            on_malignant, on_benign = (left, right) if flipped else (right, left)
            assert (on_malignant > on_benign) == (explanation.prediction.label == "malignant"), head
            assert explanation.overlay().size == explanation.view.size


def test_an_explanation_has_the_answer_and_finds_a_training_image_itself(store, drawn):
    run = finished(store, drawn)
    tested = {sample.image for sample in stored(store, run.run)[SERVED].samples}
    image = next(path for path in sorted(drawn.glob("*.png")) if path.name not in tested)
    model = load_model(run.run)
    for head in model.heads:
        explanation = model.explain(image, head)
        assert [explanation.prediction] == model.predict(image, head)
        assert explanation.heat.min() >= 0 and explanation.heat.max() <= 1
    assert explanation.similar[0].digest == file_digest(image)
    assert not {s.digest for s in explanation.similar} & {
        file_digest(drawn / name) for name in tested
    }


def test_a_target_sensitivity_is_stored_scored_and_can_be_asked_for(store, drawn):
    plain, aimed = (
        finished(store, drawn, "probe", **FROZEN, target_sensitivity=t) for t in (None, 1)
    )
    assert (
        aimed.threshold < plain.threshold == 0.5 and "8 held-out patients" in aimed.threshold_reason
    )
    expected = stored(store, aimed.run)[SERVED]
    images = [drawn / sample.image for sample in expected.samples]
    labels = [expected.classes[index] for index in expected.predicted]
    assert [answer.label for answer in load_model(aimed.run).predict(images)] == labels
    assert [
        answer.label for answer in load_model(plain.run).predict(images, sensitivity=1)
    ] == labels
    assert aimed.metrics["sensitivity"] >= plain.metrics["sensitivity"]
    with pytest.raises(FceError, match=r"such as 0\.95, and 95 is not"):
        load_model(plain.run).predict(images, sensitivity=95)


def test_the_command_combines_patients_writes_safe_csv_and_saves_heat_maps(
    fce, store, drawn, tmp_path, monkeypatch
):
    finished(store, drawn, epochs=6)
    monkeypatch.chdir(shutil.copytree(drawn, tmp_path / "new"))
    shutil.copy("synthetic-01_01.png", "=cmd.png")
    (row,) = csv.DictReader(
        io.StringIO(fce("predict", "=cmd.png", "--csv", "--heat-maps", "maps").out)
    )
    assert row["path"] == "'=cmd.png" and float(row["p_benign"]) + float(
        row["p_malignant"]
    ) == pytest.approx(1)
    assert Image.open("maps/0001-=cmd-heat.png").mode == "RGB"

    patients = fce("predict", drawn, "--patient-pattern", "^([^_]+)_", "--json").json
    assert [answer["path"] for answer in patients] == [f"synthetic-{n:02}" for n in range(1, 21)]
    own = sorted(drawn.glob("synthetic-01_*"))
    (one,) = fce("predict", *own, "--one-patient", "--json").json
    assert one["label"] == patients[0]["label"] == load_model().predict_patient(own).label
    assert "of 6 images" in one["reason"]


def test_an_export_predicts_with_no_store_and_its_onnx_agrees(fce, store, drawn, tmp_path):
    run = finished(store, drawn, stain="reinhard", folds=2, whole_field=False)
    out = tmp_path / "export"
    assert fce("export", run.run, "--out", out, "--json").json["difference"] < 1e-3
    assert "not empty" in fce("export", run.run, "--out", out).err
    images = sorted(drawn.glob("*.png"))[::12]
    expected = [list(a.probabilities.values()) for a in load_model(run.run).predict(images)]
    shutil.rmtree(store.home)

    size = load_model(out).bundle.encoders[0].spec.transform.size
    (pixels,) = size.read(images, 99)
    (actual,) = onnxruntime.InferenceSession(out / "model.onnx").run(None, {"images": pixels})
    np.testing.assert_allclose(actual, expected, atol=1e-3)
    code = (
        "import sys; sys.modules.update(dict.fromkeys(['sqlalchemy', 'minio', 'prefect']))\n"
        f"import fce_core; (a,) = fce_core.load_model({str(out)!r}).predict({str(images[0])!r})\n"
        "print(a.probabilities['benign'])"
    )
    assert float(subprocess.check_output([sys.executable, "-c", code])) == pytest.approx(
        expected[0][0], abs=1e-5
    )
    assert not store.home.exists()
    assert not any(b"synthetic-0" in file.read_bytes() for file in out.iterdir())


@pytest.mark.parametrize(
    ("head", "classes", "more"),
    [
        ("logistic", 2, {"balanced_heads": False}),
        ("lda", 3, {"balanced_heads": False}),
        ("lda", 2, {"companion": "test_efficientnet"}),
        ("svm", 2, {"balanced_heads": False}),
        ("svm", 4, {"folds": 2}),
    ],
)
def test_onnx_has_each_smooth_head(store, tmp_path, head, classes, more):
    for index in range(48):
        (folder := tmp_path / "lab" / "abcd"[index % classes]).mkdir(parents=True, exist_ok=True)
        tissue(index, atypia=index % classes / classes).save(folder / f"{index}.png")
    options = FROZEN | {"model": "test_resnet", "head": head} | more
    model = load_model(finished(store, tmp_path / "lab", "probe", **options).run)
    write_onnx(model, file := tmp_path / "model.onnx")
    images = [tissue(100 + seed, atypia=seed / 8) for seed in range(8)]
    pixels = np.stack([model.bundle.encoders[0].spec.transform.size.fit(image) for image in images])
    (actual,) = onnxruntime.InferenceSession(file).run(None, {"images": pixels})
    expected = [list(answer.probabilities.values()) for answer in model.predict(images)]
    assert np.ptp(expected, axis=0).max() > 0.02
    np.testing.assert_allclose(actual, expected, atol=1e-3)


def test_what_has_no_onnx_form_is_named(store, drawn, tmp_path):
    with pytest.raises(NoOnnxForm, match="the tree head"):
        write_onnx(
            load_model(finished(store, drawn, "probe", **FROZEN, head="tree").run), tmp_path / "x"
        )
