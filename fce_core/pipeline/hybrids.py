"""Fitting the hybrid heads of a trained run."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from fce_core.data.groups import unit_of
from fce_core.inference.bundle import save_head
from fce_core.pipeline.models import model_of, save_bundle, stored_features
from fce_core.pipeline.start import run_fingerprint
from fce_core.progress import console
from fce_core.recipes import Recipe
from fce_core.storage import runs
from fce_core.storage.splits import load_split
from fce_core.storage.store import Store
from fce_core.training.hybrids import Examples, fit_heads


def fit_hybrids(store: Store, run_id: str, grid_search: bool | None = None) -> None:
    """Add the six heads to the run's bundle. Its scores are due again afterwards."""
    run = runs.find_run(store, run_id)
    recipe, split = Recipe(**run.recipe), load_split(store, run.split_id)
    model = model_of(store, run, recipe.device)
    if grid_search is not None:
        recipe = recipe.model_copy(update={"grid_search": grid_search})
    unit = "image" if recipe.protocol == "image" else unit_of(split.samples)
    with runs.working_on(store, run.id, then="trained"):
        for fold, member in enumerate(model.bundle.members, start=1):
            features = stored_features(store, model, fold, split.samples)
            examples = Examples(features, split.targets, np.array(split.units))
            training, validation = (examples[split.rows(fold, s)] for s in ("train", "validation"))
            own = None
            if not recipe.frozen:
                own = model.member_probabilities(fold - 1, validation.features, "network")
            console.print("Fitting hybrid heads" + f", fold {fold}" * (recipe.folds > 1))
            fitted = fit_heads(recipe, training, validation, own, unit)
            with TemporaryDirectory(dir=store.scratch) as scratch:
                for name, head in fitted.heads.items():
                    file = save_head(head, Path(scratch))
                    store.artifacts.put(runs.bundle_key(run.id, file.name), file)
                    member.heads[name] = file.name
            member.head, member.head_reason = fitted.served, fitted.reason
        save_bundle(store, model.bundle)
        fingerprint = run_fingerprint(run.split_id, recipe)
        runs.update_run(store, run.id, recipe=recipe.model_dump(), fingerprint=fingerprint)
