"""Training a run's networks, and bundling them."""

from fce_core.inference.bundle import Bundle
from fce_core.pipeline.fold import train_fold
from fce_core.pipeline.models import save_bundle
from fce_core.storage import activity, runs
from fce_core.storage.splits import load_split
from fce_core.storage.store import Store


def train(store: Store, run_id: str) -> None:
    """Train whichever folds are not finished, and write the bundle."""
    run = runs.find_run(store, run_id)
    with activity.locked(store, run.id):
        if runs.has_model(store, run.id):
            return
        with activity.working_on(store, run.id, then="trained"):
            folds = range(1, run.recipe["folds"] + 1)
            bundle = Bundle(
                run=run.id,
                classes=load_split(store, run.split_id).classes,
                positive_class=run.recipe["positive_class"],
                protocol=run.protocol_note,
                close_call=run.recipe["close_call"],
                synthetic=run.synthetic,
                members=[train_fold(store, run, fold) for fold in folds],
            )
            cut_short = any(epoch.cut_short for epoch in runs.load_epochs(store, run.id))
            runs.update_run(store, run.id, cut_short=cut_short)
            save_bundle(store, bundle)


def train_one_fold(store: Store, run_id: str, fold: int) -> None:
    """One worker's part of a run whose folds are spread over several."""
    run = runs.find_run(store, run_id)
    with activity.working_on(store, run.id, then="queued", fold=fold):
        train_fold(store, run, fold)
