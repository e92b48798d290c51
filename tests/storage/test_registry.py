from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

from fce_core import FceError, load_model
from fce_core.data.synthetic import draw_dataset
from fce_core.evaluation.gate import Gate
from fce_core.pipeline.prepare import prepare
from fce_core.pipeline.register import register
from fce_core.storage import activity, cleaning, keys, registry, runs
from fce_core.storage.locks import Busy
from fce_core.storage.store import Store
from tests.making import tissue
from tests.running import finish, finished, score, started

UNTRAINED = {"lr": 1e-12, "epochs": 1}


def test_a_wait_a_promotion_a_refusal_and_a_rollback(store, drawn):
    def champion():
        return runs.find_run(store, "drawn@champion").id

    def version(**settings):
        return finished(store, drawn, folds=2, **settings)

    first = version(**UNTRAINED)
    assert first.registry.startswith("the champion (the first version, but it is no better than")
    too_few = version(gate=Gate(min_patients=21), epochs=1)
    assert "the gate needs 21" in too_few.registry and champion() == first.run
    better = version(gate=Gate(sensitivity_margin=1), epochs=20)
    assert f"balanced accuracy {better.metrics['balanced_accuracy']:.3f} against" in better.registry
    assert champion() == better.run == load_model().bundle.run, better.registry
    worse = version(**UNTRAINED)
    assert worse.model == "drawn@4" and "(worse: " in worse.registry and champion() == better.run

    registry.promote(store, "drawn", 4, "by hand")
    assert [registry.roll_back(store, "drawn", "regret") for _ in range(2)] == [3, 1]
    with pytest.raises(FceError, match="no earlier champion"):
        registry.roll_back(store, "drawn", "regret")
    model = registry.find_model(store, "drawn")
    assert (model.aliases, model.held_out_reads) == ({"champion": 1}, 3)
    assert [own.run for own in model.versions if own.waiting] == [too_few.run]
    assert [e.action for e in model.history if e.alias] == [
        *("promoted", "waiting", "promoted", "refused", "promoted", "rolled back", "rolled back")
    ]


def test_the_gate_reads_no_patient_that_the_champion_trained_on(store, drawn):
    finished(store, drawn, protocol="image", **UNTRAINED)
    assert "there is no patient whom both" in finished(store, drawn, epochs=1).registry


def test_deleting_and_collecting_spare_what_is_needed(store, drawn, tmp_path):
    kept = finished(store, drawn, epochs=1)
    needed, answer = set(store.artifacts.sizes()), load_model(kept.run).predict(tissue(), "svm")
    # A larger version shares the first one's images.
    doomed = finished(store, draw_dataset(tmp_path / "drawn", 22, 6, (72, 48)), epochs=1)
    tops = "scans", "images", "datasets", "runs", "features", "weights", "embeddings"
    theirs = {f"{top}/lab/1.png" for top in tops}
    for key in theirs:
        store.artifacts.write(key, b"not ours")

    with pytest.raises(FceError, match="drawn@champion"):
        cleaning.delete_run(store, kept.run)
    with pytest.raises(FceError, match=f"used by {doomed.run}"):
        cleaning.delete_dataset(store, doomed.dataset)
    assert cleaning.collect(store).files == 0
    assert cleaning.delete_run(store, doomed.run).bytes > 0
    cleaning.delete_dataset(store, doomed.dataset)
    assert cleaning.collect(store, dry_run=True) == cleaning.collect(store)

    assert set(store.artifacts.sizes()) == needed | theirs
    assert load_model(kept.run).predict(tissue(), "svm") == answer
    with pytest.raises(FceError, match="has been deleted"):
        load_model("drawn@2")
    assert finished(store, drawn, epochs=1).model == "drawn@3"


def test_heads_that_a_killed_fit_left_are_collected(store, drawn):
    run = finished(store, drawn, epochs=1).run
    store.artifacts.write(keys.bundle_key(run, f"{'0' * 64}.skops"), b"")
    assert cleaning.collect(store).files == 1
    assert all(load_model(run).predict(tissue(), head) for head in load_model(run).heads)


def test_work_in_progress_is_spared(store, drawn):
    run = started(store, drawn, epochs=1)
    store.artifacts.write(pending := keys.run_key(run, "predictions-0123abcd.parquet"), b"")
    with activity.locked(store, run, part=1), ThreadPoolExecutor() as other:
        assert other.submit(cleaning.collect, store).result().files == 0
        with pytest.raises(Busy):
            other.submit(cleaning.delete_run, store, run).result()
    assert store.artifacts.exists(pending) and finish(store, run).status == "finished"


def test_a_database_that_shares_the_artifacts_cannot_collect_them(
    store, drawn, environment, tmp_path
):
    finished(store, drawn, epochs=1)
    before = set(store.artifacts.sizes())
    # The user has forgotten FCE_DATABASE_URL, or has lost the database's file.
    if not environment:
        store.engine.dispose()
        (store.home / "fce.db").rename(tmp_path / "lost.db")
    other = Store(store.settings.model_copy(update={"database_url": None}))
    prepare(other, str(draw_dataset(tmp_path / "small", 2, 1, (72, 48))))
    with pytest.raises(FceError, match="Another database uses these artifacts"):
        cleaning.collect(other)
    assert before < set(other.artifacts.sizes())


def test_two_promotions_at_once_are_taken_in_turn(store, drawn):
    trained = [started(store, drawn, epochs=1, seed=seed) for seed in range(2)]
    for run in trained:
        score(store, run)
    together = Barrier(2)

    def at_once(act, items):
        with ThreadPoolExecutor(2) as threads:
            list(threads.map(lambda item: (together.wait(), act(item)), items))
        return registry.find_model(store, "drawn")

    model = at_once(lambda run: register(store, run), trained)
    assert [e.action for e in model.history] == ["registered", "promoted", "registered", "waiting"]
    model = at_once(lambda _: registry.promote(store, "drawn", 2, "both want it"), range(2))
    assert [e.reason for e in model.history].count("both want it") == 1
    assert (model.aliases, model.previous()) == ({"champion": 2}, 1)
