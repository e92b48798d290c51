"""Fine-tuning one fold's encoder, in one process or in several."""

from contextlib import ExitStack
from functools import partial

import torch

from fce_core.data.samples import Subset
from fce_core.encoders.factory import build
from fce_core.models.network import Network
from fce_core.pipeline.checkpoints import Checkpoint
from fce_core.pipeline.networks import build_network, store_as_encoder
from fce_core.pipeline.steps import doing
from fce_core.runtime.device_locks import reserved
from fce_core.storage import activity, runs
from fce_core.storage.datasets import image_paths
from fce_core.storage.encoders import load_encoder
from fce_core.storage.runs import Run
from fce_core.storage.splits import load_split
from fce_core.storage.store import Store, open_store
from fce_core.training.images import Images, decoded
from fce_core.training.inputs import architecture_of, crop_size, fine_tuning_transform
from fce_core.training.launcher import process_group
from fce_core.training.loop import Trainer
from fce_core.training.process_group import ProcessGroup


def fine_tune(store: Store, run: Run, number: int) -> None:
    """An interrupted fold goes on from its checkpoint."""
    with activity.locked(store, run.id, number):
        if not load_encoder(store, run.id, number):  # by the worker that held the lock
            _Fold(store, run, number).train()


class _Fold:
    def __init__(self, store: Store, run: Run, number: int) -> None:
        self.store, self.run, self.number = store, run, number
        self.split = load_split(store, run.split_id)
        self.checkpoint = Checkpoint(store, run.id, number)

        settings = run.recipe.encoder
        architecture = architecture_of(settings, len(self.split.classes))
        training = [self.split.samples[row] for row in self.split.rows(number, "train")]
        self.paths = image_paths(store, training)
        self.crop_size = crop_size(settings, architecture)
        self.transform = fine_tuning_transform(settings, architecture, training, self.paths)
        self.architecture = architecture.sized(*self.transform.network_size)

    def train(self) -> None:
        store, run, number, recipe = self.store, self.run, self.number, self.run.recipe
        with ExitStack() as stack:
            with doing(store, run.id, "loading", number):
                seed = recipe.seed * 100 + number
                network = build_network(store, run, self.architecture, self.transform, seed)
                devices = stack.enter_context(reserved(recipe.device, recipe.training.processes))
                worker = partial(_train_as_worker, run.id, number)
                group = stack.enter_context(process_group(worker, devices, store.scratch))
                trainer = self.trainer(network, devices[0], group)
            with doing(store, run.id, "training", number), self.checkpoint.recording() as record:
                history = trainer.fit(record)
            network.cpu()

        if history[-1].cut_short:
            runs.update_run(store, run.id, cut_short=True)
        store_as_encoder(store, run, number, network, self.architecture, self.transform, self.paths)
        self.checkpoint.delete()

    def trainer(self, network: Network, device: torch.device, group: ProcessGroup) -> Trainer:
        trainer = Trainer(
            network,
            self.run.recipe,
            self.transform,
            self.crop_size,
            self._images("train"),
            self._images("validation"),
            device,
            self.number,
            group,
        )
        self.checkpoint.restore(trainer)
        return trainer

    def _images(self, subset: Subset) -> Images:
        rows = self.split.rows(self.number, subset)
        samples = [self.split.samples[row] for row in rows]
        pixels = decoded(image_paths(self.store, samples), self.transform.size, self.store.scratch)
        return Images(samples, pixels, self.split.targets[rows])


def _train_as_worker(run: str, number: int, group: ProcessGroup, device: torch.device) -> None:
    store = open_store()
    fold = _Fold(store, runs.find_run(store, run), number)
    fold.trainer(build(fold.architecture), device, group).fit()  # rank 0 sends its weights
