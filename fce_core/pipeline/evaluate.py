"""Scoring a run's bundle on its own test split."""

from fce_core.pipeline.embedding import embedders_of
from fce_core.pipeline.scoring import predict_subset
from fce_core.pipeline.steps import doing
from fce_core.storage import activity, runs
from fce_core.storage.bundles import load_bundle
from fce_core.storage.evaluations import save_evaluation
from fce_core.storage.splits import load_split
from fce_core.storage.store import Store


def evaluate_run(store: Store, run_id: str) -> None:
    """A finished run keeps the scores that it has."""
    with activity.locked(store, run_id):
        if (run := runs.find_run(store, run_id)).status == "finished":
            return
        bundle = load_bundle(store, run)
        with activity.working_on(store, run.id, then="finished"), doing(store, run.id, "scoring"):
            embedders = embedders_of(store, run, run.recipe.device)
            split = load_split(store, run.split_id)
            save_evaluation(store, run, predict_subset(bundle, embedders, split, "test"))
