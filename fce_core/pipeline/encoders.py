"""The first step of a run: an encoder for each fold, frozen or fine-tuned."""

from fce_core.encoders.encoder import Encoder
from fce_core.inference.formats.version_1 import read_fold_file
from fce_core.pipeline.environment import describe_environment
from fce_core.pipeline.fine_tuning import fine_tune
from fce_core.pipeline.freezing import freeze
from fce_core.runtime.devices import choose_device
from fce_core.storage import activity, runs
from fce_core.storage.bundles import bundle_files, load_bundle
from fce_core.storage.encoders import load_encoder, save_encoder
from fce_core.storage.keys import run_key
from fce_core.storage.runs import Run
from fce_core.storage.store import Store


def make_encoders(store: Store, run_id: str) -> None:
    """A fold that has its encoder keeps it."""
    with activity.locked(store, run_id):
        run = runs.find_run(store, run_id)
        if run.has_bundle or runs.has_encoders(store, run):
            return
        with activity.working_on(store, run.id, then="trained"):
            for fold in run.folds:
                make_encoder(store, run, fold)


def make_encoder(store: Store, run: Run, fold: int) -> None:
    if stored_encoder(store, run, fold) or _take_over(store, run, fold):
        return
    if not run.recipe.frozen:
        fine_tune(store, run, fold)
    elif first := load_encoder(store, run.id, 1):
        save_encoder(store, run.id, fold, first)
    else:
        freeze(store, run)


def stored_encoder(store: Store, run: Run, fold: int) -> Encoder | None:
    """A fold that was trained under format 1 gets its row now, and is then like any other."""
    if encoder := load_encoder(store, run.id, fold):
        return encoder
    if run.has_bundle:
        encoder = load_bundle(store, run).folds[fold - 1].encoder
    elif store.artifacts.exists(key := run_key(run.id, f"fold-{fold}.json")):
        encoder = read_fold_file(store.artifacts.path(key), bundle_files(store, run.id))
    else:
        return None
    save_encoder(store, run.id, fold, encoder)
    return encoder


def _take_over(store: Store, run: Run, fold: int) -> bool:
    """From the run whose heads this one fits again, if there is one."""
    source = runs.get_run(store, run.networks_from) if run.networks_from else None
    if not source or not (encoder := stored_encoder(store, source, fold)):
        return False
    epochs = [epoch for epoch in runs.load_epochs(store, source.id) if epoch.fold == fold]
    runs.save_epochs(store, run.id, epochs)
    runs.update_run(
        store,
        run.id,
        environment=describe_environment(choose_device(run.recipe.device)),
        parameters=source.parameters,
        multiply_adds=source.multiply_adds,
        cut_short=source.cut_short,
    )
    save_encoder(store, run.id, fold, encoder)
    return True
