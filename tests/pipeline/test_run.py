"""The steps of a run, against a real store."""

import json
import shutil

import numpy as np
import pytest
import skops.io
import torch
from PIL import Image
from sklearn.preprocessing import FunctionTransformer

from fce_core import FceError, load_model
from fce_core.data.sources import SourceOptions
from fce_core.data.synthetic import draw_dataset
from fce_core.evaluation.predictions import SERVED
from fce_core.inference.exporting import export_bundle
from fce_core.models.network import Network
from fce_core.pipeline.encoders import make_encoders
from fce_core.pipeline.external import evaluate_on
from fce_core.pipeline.prepare import prepare
from fce_core.pipeline.summaries import summarise
from fce_core.runtime.digests import file_digest
from fce_core.storage import keys, runs
from fce_core.storage.splits import load_split
from fce_core.training.loop import Trainer
from tests.making import tissue
from tests.running import finish, finished, started, stored


def table(answers):
    return [list(answer.probabilities.values()) for answer in answers]


@pytest.mark.parametrize("recipe", ["default", "fce-paper", "ecsanet-paper"])
def test_augmentation_reaches_training_batches_and_no_others(store, drawn, monkeypatch, recipe):
    inputs, forward = {True: [], False: []}, Network.forward_features
    monkeypatch.setattr(
        Network,
        "forward_features",
        lambda self, images: inputs[self.training].extend(images.clone()) or forward(self, images),
    )
    run = finished(store, drawn, recipe, whole_field=False)
    transform = load_model(run.run).bundle.encoders[0].spec.transform
    (pixels,) = transform.size.read(sorted(drawn.glob("*.png")), 999)
    plain = transform(pixels, torch.device("cpu")).flatten(1)

    def distances(images):
        images = torch.stack([image for image in images if image.any()])  # not the size probe
        return torch.cdist(images.flatten(1), plain, p=torch.inf)

    assert distances(inputs[True]).min(dim=1).values.min() > 0.05
    scored = distances(inputs[False])
    assert scored.min(dim=1).values.max() < 1e-3
    assert scored.min(dim=0).values.max() < 1e-3  # and no image was dropped


def test_every_head_predicts_what_was_stored(store, drawn):
    run = finished(store, drawn, stain="macenko")
    by_head, model = stored(store, run.run), load_model(run.run)
    assert set(by_head) == {
        SERVED,
        "network",
        "logistic",
        "lda",
        "svm",
        "knn",
        "tree",
        "naive_bayes",
    }
    assert set(run.evaluation.slices) == {"magnification", "site"}
    for head, expected in by_head.items():
        assert len(expected) == run.split["test"].images
        answers = model.predict(
            [drawn / s.image for s in expected.samples], head.replace(SERVED, "") or None
        )
        np.testing.assert_allclose(table(answers), expected.probabilities, atol=2e-3)


def test_the_test_split_tunes_nothing(store, drawn, tmp_path):
    """With other pictures and other labels on the test side, the model is the same to the byte."""
    models = []
    for version in range(2):
        root = shutil.copytree(drawn, tmp_path / f"v{version}")
        rows = ["image,label,patient,split"]
        for index, image in enumerate(sorted(root.glob("*.png"))):
            patient = index // 6
            tested = patient < 4
            if tested and version:
                tissue(index, (90, 90)).point(lambda v: v // 2).save(image)
            label = "ab"[(patient + (tested and version)) % 2]
            rows.append(f"{image.name},{label},{patient},{'test' if tested else 'train'}")
        (root / "labels.csv").write_text("\n".join(rows))
        model = load_model(finished(store, root, stain="reinhard").run)
        (fold,) = model.bundle.folds
        answers = [table(model.predict(tissue(), head)) for head in model.heads]
        models.append((fold.encoder.spec, fold.served, fold.head().temperature, answers))
    assert models[0] == models[1]


def test_folds_pool_their_predictions_and_serve_their_mean(store, drawn):
    run = finished(store, drawn, folds=3)
    pooled, model = stored(store, run.run)[SERVED], load_model(run.run)
    assert sorted(s.image for s in pooled.samples) == sorted(p.name for p in drawn.glob("*.png"))
    assert run.cross_validated and run.protocol_note.startswith("cross-validated (3 folds)")

    each = []
    for fold in (1, 2, 3):
        alone = model.only_fold(fold).predict([drawn / s.image for s in pooled.samples])
        each.append(np.array(table(alone)))
        own = pooled.folds == fold
        np.testing.assert_allclose(each[-1][own], pooled.probabilities[own], atol=1e-4)
    together = load_model(run.run).predict([drawn / s.image for s in pooled.samples])
    np.testing.assert_allclose(table(together), np.mean(each, axis=0), atol=1e-6)


def test_with_labels_shuffled_by_patient_new_patients_score_at_chance(store, shared_data, tmp_path):
    sample = shared_data / "breakhis-sample"
    images = sorted(path.name for path in sample.rglob("*.jpg"))
    patients = [name.split("-")[2].rstrip("ABCDEFG") for name in images]
    scores = {"patient": [], "image": []}
    for seed in range(4):
        shuffled = np.random.default_rng(seed).permutation(sorted(set(patients))).tolist()
        rows = (
            f"{i},{'xy'[shuffled.index(p) % 2]}\n" for i, p in zip(images, patients, strict=True)
        )
        (sheet := tmp_path / "shuffled.csv").write_text("image,label\n" + "".join(rows))
        for protocol, folds in (("patient", 3), ("image", 1)):
            settings = {
                "protocol": protocol,
                "folds": folds,
                "image_size": 128,
                "choose_head": False,
            }
            run = finished(store, sample, "probe", SourceOptions(labels=str(sheet)), **settings)
            scores[protocol].append(run.metrics["balanced_accuracy"])
            if protocol == "patient":
                low, high = run.intervals["balanced_accuracy"]
                assert low < 0.5 < high
    print(scores)
    assert np.mean(scores["patient"]) == pytest.approx(0.5, abs=0.07)
    assert np.mean(scores["image"]) > 0.65  # the same labels, where patients leak


def test_an_interrupted_run_resumes_to_the_same_probabilities(store, drawn, monkeypatch):
    unbroken = finished(store, drawn, epochs=4)
    run, epoch = started(store, drawn, epochs=4), Trainer._epoch

    def interrupted(self, number):
        if number == 3:
            raise KeyboardInterrupt
        return epoch(self, number)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "_epoch", interrupted)
        make_encoders(store, run)
    stopped = summarise(store, run)
    assert (stopped.status, len(stopped.history)) == ("interrupted", 2)
    assert finish(store, run).history[:2] == stopped.history
    assert (
        stored(store, run)[SERVED].probabilities
        == stored(store, unbroken.run)[SERVED].probabilities
    ).all()
    assert not store.artifacts.exists(keys.run_key(run, "checkpoint-1.pt"))


def test_a_failure_is_recorded_and_leaves_no_model(store, drawn):
    run = started(store, drawn, lr=1e30, optimizer="sgd")
    with pytest.raises(FceError):
        make_encoders(store, run)
    summary = summarise(store, run)
    assert summary.status == "failed" and "NaN" in summary.error and summary.metrics == {}
    with pytest.raises(FceError, match="has no model"):
        load_model(run)


def test_another_dataset_is_scored_without_what_the_model_saw(store, drawn, tmp_path):
    run = finished(store, drawn)
    split = load_split(store, runs.find_run(store, run.run).split_id)
    seen = {split.samples[row].patient for row in split.rows(1, "train", "validation")}
    larger = draw_dataset(tmp_path / "larger", 24, 6, (72, 48))
    # One training patient comes back under another id.
    sheet, disguised = larger / "labels.csv", min(seen)
    sheet.write_text(sheet.read_text().replace(f",{disguised},", ",someone,"))
    other = prepare(store, str(larger))

    result = evaluate_on(store, run.run, other)
    assert set(result.seen_patients) == seen - {disguised} | {"someone"}
    assert len(result.seen_images) == result.left_out == 6 * len(seen)
    assert result.evaluation.overall.patients == 24 - len(seen)
    everyone = evaluate_on(store, run.run, other, include_seen=True)
    assert everyone.evaluation.overall.images == 144 and "including" in everyone.protocol_note
    assert summarise(store, run.run).metrics == run.metrics


@pytest.fixture
def bundle(store, drawn, tmp_path):
    export_bundle(load_model(finished(store, drawn, epochs=1).run).bundle, tmp_path / "copy")
    return tmp_path / "copy"


def test_a_bundle_predicts_any_input_and_one_bad_file_stops_nothing(bundle, tmp_path):
    (folder := tmp_path / "new").mkdir()
    (image := tissue()).save(folder / "1.png")
    (folder / "2.png").write_text("not an image")
    Image.new("RGB", (99, 99), "white").save(folder / "3.png")
    (folder / ".DS_Store").touch()
    answers = load_model(bundle).predict(
        [folder, image, np.asarray(image), str(folder / "gone.png")]
    )
    refused = {index: answer.status for index, answer in enumerate(answers) if not answer.label}
    assert refused == {1: "error", 2: "rejected", 5: "error"}
    assert all(answers[index].reason for index in refused)
    for same in answers[3:5]:
        assert same.probabilities == pytest.approx(answers[0].probabilities, abs=1e-6)
    assert "synthetic" in answers[0].reason


def test_a_newer_or_damaged_bundle_is_refused(bundle):
    weights = load_model(bundle).bundle.encoders[0].weights_file()
    weights.write_bytes(weights.read_bytes()[:-1] + b"\x01")
    with pytest.raises(FceError, match="missing or damaged"):
        load_model(bundle).predict(tissue())
    (bundle / "bundle.json").write_text('{"format_version": 3}')
    with pytest.raises(FceError, match=r"format version 3.*Upgrade"):
        load_model(bundle)


def test_a_head_that_holds_code_is_not_loaded(bundle):
    skops.io.dump(FunctionTransformer(print), file := bundle / "new.skops")
    file = file.rename(file.with_stem(file_digest(file)))
    manifest = json.loads((bundle / "bundle.json").read_text())
    manifest["folds"][0]["heads"]["svm"]["classifier"] = file.name
    (bundle / "bundle.json").write_text(json.dumps(manifest))
    with pytest.raises(FceError, match="more than a head"):
        load_model(bundle).predict(tissue(), "svm")
