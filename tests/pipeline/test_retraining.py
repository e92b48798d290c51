"""`fce retrain` and `fce fit-hybrids`: what they repeat, and what they leave as it is."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from sqlalchemy import update

from fce_core import Recipe, load_model, load_recipe
from fce_core.evaluation.gate import Gate
from fce_core.pipeline import retrain
from fce_core.pipeline.prepare import prepare
from fce_core.storage import activity, cleaning, datasets, registry, requests, runs
from fce_core.storage.tables import PreparationRow, now
from tests.making import FROZEN, TINY, draw_lab, edit_sheet, tissue
from tests.running import finished, started


@pytest.fixture
def lab(tmp_path):
    return draw_lab(tmp_path / "lab")


def versions(store, name="lab"):
    return [version.run for version in registry.find_model(store, name).versions]


def test_retrain_repeats_the_champion_and_says_so(fce, store, lab):
    loose = Gate(min_patients=1, sensitivity_margin=1, confidence=0.95)
    champion = finished(store, lab, "probe", gate=loose, **FROZEN)
    experiment = finished(store, lab, "probe", gate=loose, image_size=64, **FROZEN)
    assert experiment.decision != "promoted"
    draw_lab(lab, 24)

    done = fce("retrain", "lab", "--json")
    name = "probe (model=test_efficientnet, pretrained=false)"
    assert done.json["recipe"] == champion.recipe.in_effect() | {"name": name}
    assert done.json["model"] == "lab@3"
    assert f"the recipe {name} on {lab} as it is now" in done.err and "lab@1" in done.err
    assert "on 24 held-out patients" in done.json["registry"]
    assert runs.find_run(store, "lab@3").gate == Gate(confidence=0.95)


def test_unchanged_data_makes_no_twin_of_any_version(fce, store, lab):
    champion = finished(store, lab, "probe", **FROZEN).run
    again = fce("retrain", "--json")
    assert again.json["run"] == champion and "Nothing to train" in again.err
    draw_lab(lab, 22)
    grown = [fce("retrain", "--json").json for _ in range(2)]
    assert grown[0]["decision"] == "waiting" and "fce promote lab@2" in grown[0]["registry"]
    assert versions(store) == [champion, grown[0]["run"]] and grown[1]["run"] == grown[0]["run"]

    judged = fce("retrain", "--min-patients", "99", "--json").json
    assert judged["run"] == grown[0]["run"] and "the gate needs 99" in judged["registry"]
    assert fce("refuse", "lab@2", "--reason", "no gain").code == 0
    assert fce("show", "lab@2", "--json").json["registry"] == "not the champion (no gain)"
    assert "not waiting" in fce("refuse", "lab@2").err


def test_a_double_click_starts_one_run_and_a_watch_leaves_a_cancelled_one(store, lab):
    finished(store, lab, "probe", **FROZEN)
    champion, grown = retrain.find_champion(store, None), prepare(store, str(draw_lab(lab, 22)))
    recipe = runs.find_run(store, champion.run).recipe

    def ask(owner, **options):
        return retrain.start_retraining(store, champion, grown, recipe, Gate(), owner, **options)

    with requests.serving(store, "a"), requests.serving(store, "b"), ThreadPoolExecutor() as pool:
        first, second = pool.map(ask, "ab")
    assert first.run == second.run and {first.kind, second.kind} == {"ours", "under way"}

    activity.mark_stopped(store, [first.run], "cancelled", "By hand.")
    assert ask("watch", unattended=True) == retrain.Retraining(first.run, "cancelled")
    assert ask("person") == retrain.Retraining(first.run, "ours")


def test_a_source_that_has_shrunk_stops_and_asks(fce, store, lab):
    champion = finished(store, lab, "probe", **FROZEN)
    edit_sheet(lab, lambda row, patient: patient <= 12 and row)
    stopped = fce("retrain")
    assert stopped.code == 1 and "lost 8 of the champion's 20 patients" in stopped.err
    assert "--accept-loss" in stopped.err and versions(store) == [champion.run]
    assert datasets.find_preparation(store, "lab").dataset_id == champion.dataset

    accepted = fce("retrain", "--accept-loss", "--json").json
    assert accepted["images"] == 24
    assert datasets.find_preparation(store, "lab").dataset_id == accepted["dataset"]


def test_half_of_each_patients_images_is_a_loss_too(fce, store, lab):
    finished(store, lab, "probe", **FROZEN)
    for image in lab.glob("*_02.png"):
        image.unlink()
    assert "lost 20 of the champion's 40 images" in fce("retrain").err


def test_a_failed_retraining_leaves_the_datasets_name_and_gc_frees_what_it_read(
    fce, store, lab, tmp_path
):
    champion, kept = finished(store, lab, "probe", **FROZEN), set(store.artifacts.sizes())
    other = draw_lab(tmp_path / "other", 24)
    edit_sheet(other, lambda row, patient: row | {"label": "abc"[patient % 3]})
    assert "A model is one outcome" in fce("retrain", "--data", other).err
    assert fce("gc").code == 0 and set(store.artifacts.sizes()) > kept
    with store.session() as session:
        session.execute(update(PreparationRow).values(created_at=now().replace(year=2000)))
    assert fce("gc").code == 0 and set(store.artifacts.sizes()) == kept

    failed = fce("retrain", "--data", draw_lab(other, 24), "--set", "weights=absent.pt")
    assert failed.code == 1 and runs.find_run(store, "latest").status == "failed"
    for name in ("lab", "latest"):
        found = datasets.find_preparation(store, name)
        assert (found.source, found.dataset_id) == (str(lab), champion.dataset)


def test_another_recipe_keeps_the_split_except_where_it_is_written(store, lab):
    run = runs.find_run(store, started(store, lab, seed=3, folds=2))

    def split(other, **settings):
        found = retrain.recipe_again(run, other, settings)
        return found.seed, found.folds, found.test_share

    assert split("ecsanet-paper") == (3, 2, 0.2)
    assert split(Recipe(seed=0, test_share=0.3)) == (0, 2, 0.3)
    assert split(None, seed="7") == (7, 2, 0.2)


def test_the_retrain_form_trains_with_the_seed_and_share_that_it_is_given(fce, store, lab):
    from flows.retraining import retrain as flow

    finished(store, lab, "probe", **FROZEN)
    form = load_recipe("probe", **FROZEN, seed=5, test_share=0.3).model_dump()
    shown = fce("show", flow("lab", recipe=form), "--json").json
    assert shown["recipe"]["seed"] == 5 and shown["split"]["test"]["patients"] == 6


def test_refitting_the_champion_makes_a_new_version_and_changes_nothing(fce, store, lab):
    champion = finished(store, lab, grid_search=True)
    files = {path: path.read_bytes() for path in Path(champion.bundle).iterdir()}

    refitted = fce("fit-hybrids", "lab@champion", "--json")
    assert "Epoch" not in refitted.err and len(refitted.json["history"]) == TINY["epochs"]
    assert refitted.json["model"] == "lab@2" and refitted.json["recipe"]["grid_search"]
    assert not fce("fit-hybrids", "lab@1", "--no-grid-search", "--json").json["recipe"][
        "grid_search"
    ]
    assert [e.action for e in registry.find_model(store, "lab").history[2:4]] == [
        "registered",
        "waiting",
    ]
    from flows import pipeline

    pipeline.evaluate("lab@champion")
    assert fce("resume", champion.run).code == 0
    after = fce("show", "lab@champion", "--json").json
    assert (after["run"], after["metrics"]) == (champion.run, champion.metrics)
    assert after["seconds"] == champion.seconds
    assert {path: path.read_bytes() for path in Path(champion.bundle).iterdir()} == files

    expected = load_model("lab@2").predict(tissue())
    registry.promote(store, "lab", 2, "by hand")
    cleaning.delete_run(store, champion.run)
    shutil.rmtree(store.home / "artifacts" / "embeddings")
    assert load_model().predict(tissue()) == expected


def test_an_interrupted_refit_leaves_the_champion_in_service(fce, store, lab, monkeypatch):
    champion = finished(store, lab, "probe", **FROZEN).run

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("fce_core.pipeline.heads.fit_on_frozen", interrupt)
        assert fce("fit-hybrids", champion, "--grid-search").code != 0
    refit, first = fce("runs", "--json").json["runs"]
    assert (refit["status"], first["status"]) == ("interrupted", "finished")
    resumed = fce("resume", refit["run"], "--json").json
    assert resumed["model"] == "lab@2" and resumed["recipe"]["grid_search"]


def test_a_damaged_champion_can_be_replaced(fce, store, lab):
    champion = finished(store, lab, "probe", **FROZEN)
    Path(champion.bundle, "bundle.json").write_text("rot")
    draw_lab(lab, 22)
    successor = fce("retrain", "--json").json
    assert successor["decision"] == "waiting" and "bundle.json is damaged" in successor["registry"]
    assert fce("promote", "lab@2").code == 0 and load_model().predict(tissue())[0].label
