"""Training each fold's network, and bundling them."""

from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from fce_core.data.preprocessing import Preprocessing
from fce_core.data.samples import Side
from fce_core.data.splits import Split
from fce_core.devices import choose_device
from fce_core.inference.bundle import Bundle, Member, save_network
from fce_core.models.complexity import count_multiply_adds, count_parameters
from fce_core.models.factory import build, describe
from fce_core.models.network import Network
from fce_core.pipeline.environment import describe_environment
from fce_core.pipeline.models import has_model, save_bundle
from fce_core.recipes import Recipe
from fce_core.storage import runs
from fce_core.storage.datasets import image_paths
from fce_core.storage.splits import load_split
from fce_core.storage.store import Store
from fce_core.training.inputs import decoded, fit_preprocessing
from fce_core.training.loop import Images, Trainer


def train(store: Store, run_id: str) -> None:
    """Folds that are finished stay so, and one that was interrupted goes on from its checkpoint."""
    run = runs.find_run(store, run_id)
    if has_model(store, run):
        return
    with runs.working_on(store, run.id, then="trained"):
        recipe, split = Recipe(**run.recipe), load_split(store, run.split_id)
        runs.update_run(
            store, run.id, environment=describe_environment(choose_device(recipe.device))
        )
        bundle = Bundle(
            run=run.id,
            classes=split.classes,
            positive_class=recipe.positive_class,
            protocol=run.protocol_note,
            synthetic=run.synthetic,
            members=[_member(store, run.id, recipe, split, f + 1) for f in range(recipe.folds)],
        )
        cut_short = any(epoch.cut_short for epoch in runs.load_epochs(store, run.id))
        runs.update_run(store, run.id, cut_short=cut_short)
        save_bundle(store, bundle)


def _member(store: Store, run: str, recipe: Recipe, split: Split, fold: int) -> Member:
    key = runs.run_key(run, f"fold-{fold}.json")
    if store.artifacts.exists(key):
        return Member.model_validate_json(store.artifacts.path(key).read_bytes())

    classes = 0 if recipe.frozen else len(split.classes)
    architecture = describe(recipe.model, classes, recipe.attention, recipe.keep_se)
    training = [split.samples[row] for row in split.rows(fold, "train")]
    preprocessing = fit_preprocessing(recipe, architecture, training, image_paths(store, training))
    architecture = architecture.sized(*preprocessing.input_size)
    torch.manual_seed(recipe.seed * 100 + fold)
    network = build(architecture, recipe.pretrained, recipe.weights)
    if fold == 1:
        cost = count_multiply_adds(network, preprocessing.input_size)
        runs.update_run(store, run, parameters=count_parameters(network), multiply_adds=cost)

    checkpoint = runs.run_key(run, f"checkpoint-{fold}.pt")
    if not recipe.frozen:
        _fit(store, run, recipe, split, fold, network, preprocessing, checkpoint)
    with TemporaryDirectory(dir=store.scratch) as scratch:
        weights = save_network(network, Path(scratch))
        store.artifacts.put(runs.bundle_key(run, weights.name), weights)
    member = Member(
        architecture=architecture,
        preprocessing=preprocessing,
        weights=weights.name,
        head="network",
        head_reason="no hybrid head is fitted yet",
    )
    store.artifacts.write(key, member.model_dump_json().encode())
    store.artifacts.delete(checkpoint)
    return member


def _fit(
    store: Store,
    run: str,
    recipe: Recipe,
    split: Split,
    fold: int,
    network: Network,
    preprocessing: Preprocessing,
    checkpoint: str,
) -> None:
    def images(side: Side) -> Images:
        rows = split.rows(fold, side)
        samples = [split.samples[row] for row in rows]
        canvases = decoded(image_paths(store, samples), preprocessing.canvas, store.scratch)
        return Images(samples, canvases, split.targets[rows])

    def record(trainer: Trainer) -> None:
        # After the last epoch the weights themselves are stored, at a quarter of the size.
        if not trainer.is_done():
            with store.artifacts.writing(checkpoint) as draft, draft.open("wb") as file:
                torch.save(trainer.state_dict(), file)
        runs.save_epochs(store, run, trainer.history[-2:])

    device = choose_device(recipe.device)
    trainer = Trainer(
        network, recipe, preprocessing, images("train"), images("validation"), device, fold
    )
    if store.artifacts.exists(checkpoint):
        state = torch.load(store.artifacts.path(checkpoint), map_location="cpu", weights_only=True)
        trainer.load_state_dict(state)
    trainer.fit(record)
