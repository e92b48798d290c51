"""What is embedded, and what is found stored."""

import csv
import io
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from fce_core import FceError, load_model
from fce_core.data.sources import SourceOptions
from fce_core.data.synthetic import draw_dataset
from fce_core.encoders.encoder import Encoder
from fce_core.evaluation.predictions import SERVED
from fce_core.heads import registry as head_registry
from fce_core.heads.classifiers import Estimator
from fce_core.heads.estimators import fitted
from fce_core.heads.kind import HeadKind
from fce_core.pipeline import heads
from fce_core.pipeline.embedding import embed_part, embedders_of
from fce_core.storage import cleaning, registry, runs
from fce_core.storage.splits import load_split
from tests.faults.test_kills import killed
from tests.making import FROZEN, draw_lab, edit_sheet, tissue
from tests.running import finish, finished, started, stored


@pytest.fixture
def embedded(monkeypatch):
    """The size of each batch that an encoder really runs on."""
    sizes, embed = [], Encoder.embed

    def counted(self, pixels, device):
        sizes.append(len(pixels))
        return embed(self, pixels, device)

    monkeypatch.setattr(Encoder, "embed", counted)
    return sizes


def counts(run):
    return run.embeddings.computed, run.embeddings.reused


def encoder_of(run):
    return load_model(run.run).bundle.encoders[0].spec


@pytest.mark.parametrize("stain", [None, "reinhard"])
def test_other_seeds_folds_heads_and_outcomes_embed_nothing(store, tmp_path, embedded, stain):
    lab, settings = draw_lab(tmp_path / "lab"), FROZEN | {"stain": stain}
    assert counts(finished(store, lab, "probe", **settings)) == (40, 0)
    for more in ({"seed": 1}, {"folds": 3}, {"protocol": "image"}, {"balanced_heads": False}):
        assert counts(finished(store, lab, "probe", **settings, **more)) == (0, 40)
    grade = edit_sheet(lab, lambda row, patient: row | {"label": f"g{patient % 3}"}, "grade.csv")
    other = finished(store, lab, "probe", SourceOptions(labels=str(grade)), **settings)
    assert counts(other) == (0, 40) and sum(embedded) == 40
    assert len(store.artifacts.sizes("weights/")) == 1


def test_retraining_with_more_images_embeds_only_those_even_for_the_gate(
    fce, store, tmp_path, embedded
):
    finished(store, lab := draw_lab(tmp_path / "lab"), "probe", **FROZEN)
    draw_lab(lab, 21)
    again = fce("retrain", "--json").json
    assert again["embeddings"] == {"computed": 2, "reused": 40} and embedded == [32, 8, 2]
    assert "against the champion's" in again["registry"]


def test_new_images_that_shift_the_median_size_do_not_change_the_encoder(store, tmp_path):
    def write(folder, numbers, size):
        for number in numbers:
            (target := tmp_path / folder / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
            tissue(number, size).save(target / f"{number}.png")
        return tmp_path / folder

    write("lab", range(21), (100, 100))
    first = finished(store, write("lab", range(21, 41), (150, 120)), "probe", **FROZEN)
    grown = finished(store, write("lab", range(41, 43), (150, 120)), "probe", **FROZEN)
    assert counts(grown) == (2, 41) and encoder_of(grown) == encoder_of(first)

    unrelated = finished(store, write("other", range(50, 70), (150, 120)), "probe", **FROZEN)
    assert encoder_of(unrelated).transform.network_size == (120, 150)


def test_an_encoders_id_changes_with_all_that_changes_its_output(store, drawn):
    changes = [
        {},
        {"stages": False},
        {"image_size": 64},
        {"whole_field": False, "image_size": 64},
        {"stain": "reinhard"},
        {"mean": "0.4 0.4 0.4"},
        {"model": "test_resnet"},
    ]
    found = [finished(store, drawn, "probe", **FROZEN | change) for change in changes]
    assert len({encoder_of(run).id for run in found}) == len(changes)
    assert all(counts(run) == (120, 0) for run in found)


def test_a_run_killed_while_embedding_redoes_at_most_one_shard(fce, store, frozen, tmp_path):
    lab = draw_dataset(tmp_path / "lab", 20, 60, (48, 32))  # a shard has 32 batches of 32
    killed("fce_core.encoders.encoder.Encoder.embed", 35, "run", lab, *frozen)
    resumed = fce("resume", "--json").json
    assert resumed["embeddings"] == {"computed": 176, "reused": 1024}
    assert resumed["status"] == "finished"


def test_a_damaged_shard_is_computed_again(store, drawn):
    first = finished(store, drawn, "probe", **FROZEN)
    (key,) = store.artifacts.sizes("embeddings/")
    store.artifacts.path(key).write_bytes(b"rot")
    second = finished(store, drawn, "probe", **FROZEN)
    np.testing.assert_allclose(
        *(stored(store, run.run)[SERVED].probabilities for run in (first, second)), atol=1e-4
    )


def test_a_new_run_replaces_weights_that_are_damaged(store, drawn):
    first = finished(store, drawn, "probe", **FROZEN)
    (key,) = store.artifacts.sizes("weights/")
    store.artifacts.path(key).write_bytes(b"rot")
    with pytest.raises(FceError, match="is damaged"):
        load_model(first.run).predict(tissue())
    finished(store, drawn, "probe", **FROZEN, seed=1)
    assert load_model(first.run).predict(tissue())[0].label


def test_parts_embed_each_image_once_between_them(store, drawn, embedded):
    run = started(store, drawn, "probe", **FROZEN)
    with ThreadPoolExecutor(3) as workers:
        list(workers.map(lambda part: embed_part(store, run, part, 3), (1, 2, 3)))
    assert len(store.artifacts.sizes("embeddings/")) == 3
    assert counts(finish(store, run)) == (120, 0) and sum(embedded) == 120


def test_gc_frees_the_embeddings_and_weights_that_nothing_uses(store, tmp_path):
    def kept():
        cleaning.collect(store)
        return len(store.artifacts.sizes("embeddings/")), len(store.artifacts.sizes("weights/"))

    small = finished(store, lab := draw_lab(tmp_path / "lab"), "probe", **FROZEN)
    grown = finished(store, draw_lab(lab, 22), "probe", **FROZEN)
    cleaning.delete_run(store, grown.run)
    assert kept() == (2, 1)  # its dataset may be trained on again
    cleaning.delete_dataset(store, grown.dataset)
    assert kept() == (1, 1)
    again = finished(store, small.dataset, "probe", **FROZEN, seed=1)
    assert counts(again) == (0, 40)

    registry.remove_model(store, "lab")
    for run in (small, again):
        cleaning.delete_run(store, run.run)
    assert kept() == (0, 0)


def test_heads_are_fitted_on_a_bounded_number_and_every_image_is_predicted(
    fce, store, drawn, monkeypatch
):
    monkeypatch.setattr(heads, "MAX_EXAMPLES", 40)
    run = finished(store, drawn, "probe", **FROZEN)
    assert len(load_model(run.run).bundle.folds[0].neighbours.points) <= 41
    assert len(stored(store, run.run)[SERVED]) == run.split["test"].images
    assert len(table(fce, run, "out-of-fold")) == 120 - run.split["test"].images


def table(fce, run, subset, *more):
    printed = fce("show", run.run, "--predictions", "--subset", subset, *more)
    return list(csv.DictReader(io.StringIO(printed.out)))


def test_a_frozen_run_stores_out_of_fold_predictions_that_cannot_know_a_patient(
    fce, store, tmp_path
):
    lab = draw_lab(tmp_path / "lab", 30, 4)
    labels = np.random.default_rng(0).permutation(["x", "y"] * 16)
    edit_sheet(lab, lambda row, patient: row | {"label": labels[patient]})
    run = finished(store, lab, "probe", **FROZEN, choose_head=False)
    assert fce("gc").code == 0

    def right(rows):
        return np.mean([row["label"] == row["predicted"] for row in rows])

    rows = table(fce, run, "out-of-fold")
    in_sample = load_model(run.run).predict([lab / row["image"] for row in rows])
    fitted_rows = [row | {"predicted": p.label} for row, p in zip(rows, in_sample, strict=True)]
    assert right(rows) < 0.7 and right(fitted_rows) > 0.85
    validation = table(fce, run, "validation")
    assert len(validation) == run.split["validation"].images
    assert all(row in rows for row in validation)


def test_a_fine_tuned_run_stores_each_heads_validation_predictions(fce, store, drawn):
    run = finished(store, drawn)
    rows = table(fce, run, "validation", "--head", "svm")
    again = load_model(run.run).predict([drawn / row["image"] for row in rows], "svm")
    assert len(rows) == run.split["validation"].images
    assert [float(row["p_benign"]) for row in rows] == pytest.approx(
        [prediction.probabilities["benign"] for prediction in again], abs=2e-3
    )
    assert "was fine-tuned" in fce("show", "--predictions", "--subset", "out-of-fold").err


def test_a_model_embeds_images_as_its_run_stored_them(store, drawn):
    run = runs.find_run(store, finished(store, drawn, "probe", **FROZEN).run)
    samples = load_split(store, run.split_id).samples[::-3]
    model = load_model(run.id)
    expected = embedders_of(store, run, "cpu")[0].load(samples).vectors
    np.testing.assert_allclose(model.embed(drawn / s.image for s in samples), expected, atol=1e-6)
    assert model.embed([]).shape == (0, expected.shape[1])
    with pytest.raises(FceError, match=r"Cannot embed .*labels\.csv"):
        model.embed(drawn / "labels.csv")


def test_a_runs_bundle_folder_loads_in_place_and_a_copy_is_told_to_export(store, drawn, tmp_path):
    run = finished(store, drawn, "probe", **FROZEN)
    assert load_model(run.bundle).predict(tissue()) == load_model(run.run).predict(tissue())
    with pytest.raises(FceError, match="use `fce export`"):
        load_model(shutil.copytree(run.bundle, tmp_path / "copy")).predict(tissue())


def test_loading_a_model_leaves_the_allocator_alone_and_needs_no_scikit_learn(store, drawn):
    run = finished(store, drawn, "probe", **FROZEN, choose_head=False)
    code = (
        "import sys; sys.modules.update(dict.fromkeys(['fce_core.runtime.allocator', 'skops']))\n"
        f"import fce_core; model = fce_core.load_model({run.run!r})\n"
        f"(prediction,) = model.predict({str(next(drawn.glob('*.png')))!r})\n"
        "print(prediction.label, 'sklearn' in sys.modules)"
    )
    label, has_sklearn = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert label in ("benign", "malignant") and has_sklearn == "False"


def test_a_new_head_needs_only_its_kind_and_a_line_in_the_registry(store, drawn, monkeypatch):
    def tune(examples, options):
        from sklearn.ensemble import ExtraTreesClassifier

        forest = ExtraTreesClassifier(random_state=options.seed)
        return lambda training: Estimator(fitted(forest, training, options))

    monkeypatch.setitem(head_registry.HEADS, "forest", HeadKind(tune, is_smooth=True))
    run = finished(store, drawn, "probe", **FROZEN, head="forest", choose_head=False)
    expected = stored(store, run.run)["forest"]
    (prediction,) = load_model(run.run).predict(drawn / expected.samples[0].image)
    assert run.head == "forest" and "forest" in run.evaluation.heads
    assert list(prediction.probabilities.values()) == pytest.approx(
        expected.probabilities[0], abs=0.03
    )


@pytest.mark.parametrize("model", ["dinov3", "maxvit_pico_rw_256"])
def test_a_field_is_sized_for_the_patch_or_window(store, tmp_path, model):
    lab = draw_dataset(tmp_path / "lab", 8, 2, (175, 115))
    run = finished(store, lab, "probe", model=model, pretrained=False, image_size=120)
    assert all(side % 16 == 0 for side in encoder_of(run).transform.network_size)
    explanation = load_model(run.run).explain(next(lab.glob("*.png")))
    assert explanation.prediction.label and explanation.heat.shape == explanation.view.size[::-1]
