"""Training one fold's network, in one process or in several.

Run as a module, this is one of the other processes.
"""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from fce_core.data.samples import Subset
from fce_core.encoders.factory import build, describe
from fce_core.inference.bundle import Member, save_network
from fce_core.models.complexity import block_widths, count_multiply_adds, count_parameters
from fce_core.models.network import Network
from fce_core.pipeline.checkpoints import Checkpoint
from fce_core.pipeline.environment import describe_environment
from fce_core.pipeline.steps import doing
from fce_core.recipes import Recipe
from fce_core.runtime.device_locks import reserved
from fce_core.runtime.devices import choose_device
from fce_core.runtime.errors import FceError
from fce_core.runtime.processes import child, when_orphaned
from fce_core.runtime.progress import console
from fce_core.storage import activity, runs
from fce_core.storage.datasets import image_paths
from fce_core.storage.splits import load_split
from fce_core.storage.store import Store, open_store
from fce_core.storage.tables import RunRow
from fce_core.training.inputs import decoded, fit_preprocessing
from fce_core.training.loop import Images, Trainer
from fce_core.training.process_group import ProcessGroup, rendezvous


def train_fold(store: Store, run: RunRow, number: int) -> Member:
    """A finished fold stays so, and an interrupted one goes on from its checkpoint."""
    with activity.locked(store, run.id, number):
        if not (member := _stored(store, run.id, number)):
            member = _borrowed(store, run, number) or _Fold(store, run, number).train()
            store.artifacts.write(_key(run.id, number), member.model_dump_json().encode())
            Checkpoint(store, run.id, number).delete()
        return member


def _borrowed(store: Store, run: RunRow, number: int) -> Member | None:
    """A copy of another run's network, so that either run can be deleted."""
    if not (run.networks_from and (member := _stored(store, run.networks_from, number))):
        return None
    source = runs.find_run(store, run.networks_from)
    with doing(store, run.id, "loading", number):
        if not store.artifacts.exists(key := runs.bundle_key(run.id, member.weights)):
            with store.artifacts.writing(key) as draft:
                shutil.copyfile(runs.bundle_file(store, source.id, member.weights), draft)
        epochs = [epoch for epoch in runs.load_epochs(store, source.id) if epoch.fold == number]
        runs.save_epochs(store, run.id, epochs)
        runs.update_run(
            store,
            run.id,
            environment=describe_environment(choose_device(run.recipe["device"])),
            parameters=source.parameters,
            multiply_adds=source.multiply_adds,
        )
    return member


def _key(run: str, fold: int) -> str:
    return runs.run_key(run, f"fold-{fold}.json")


def _stored(store: Store, run: str, fold: int) -> Member | None:
    if not store.artifacts.exists(key := _key(run, fold)):
        return None
    return Member.model_validate_json(store.artifacts.path(key).read_bytes())


class _Fold:
    def __init__(self, store: Store, run: RunRow, number: int) -> None:
        self.store, self.run, self.number = store, run.id, number
        self.recipe = recipe = Recipe(**run.recipe)
        self.split = load_split(store, run.split_id)
        self.checkpoint = Checkpoint(store, run.id, number)
        classes = 0 if recipe.frozen else len(self.split.classes)
        architecture = describe(recipe.model, classes, recipe.attention, recipe.keep_se)
        architecture.stages = recipe.stages
        architecture.companion = describe(recipe.companion, 0) if recipe.companion else None
        training = [self.split.samples[row] for row in self.split.rows(number, "train")]
        paths = image_paths(store, training)
        self.preprocessing = fit_preprocessing(recipe, architecture, training, paths)
        self.architecture = architecture.sized(*self.preprocessing.input_size)

    def train(self) -> Member:
        store, recipe = self.store, self.recipe
        first = recipe.frozen and _stored(store, self.run, 1)
        if first and first.preprocessing.input_size == self.preprocessing.input_size:
            return first.model_copy(update={"preprocessing": self.preprocessing})
        with ExitStack() as training:
            with doing(store, self.run, "loading", self.number):
                network = self._network()
                if not recipe.frozen:
                    devices = training.enter_context(reserved(recipe.device, recipe.processes))
                    team = training.enter_context(self._team(devices))
                    trainer = self.trainer(network, devices[0], team)
            if not recipe.frozen:
                with (
                    doing(store, self.run, "training", self.number),
                    self.checkpoint.recording() as record,
                ):
                    trainer.fit(record)
                network.cpu()
        with TemporaryDirectory(dir=store.scratch) as scratch:
            weights = save_network(network, Path(scratch))
            store.artifacts.put(runs.bundle_key(self.run, weights.name), weights)
        return Member(
            architecture=self.architecture,
            preprocessing=self.preprocessing,
            weights=weights.name,
            blocks=block_widths(network, self.preprocessing.input_size),
            head="network",
            head_reason="no hybrid head is fitted yet",
        )

    def _network(self) -> Network:
        recipe = self.recipe
        torch.manual_seed(recipe.seed * 100 + self.number)
        network = build(
            self.architecture, recipe.pretrained, recipe.weights, recipe.companion_weights
        )
        runs.update_run(
            self.store,
            self.run,
            environment=describe_environment(choose_device(recipe.device)),
            parameters=count_parameters(network),
            multiply_adds=count_multiply_adds(network, self.preprocessing.input_size),
        )
        return network

    def trainer(self, network: Network, device: torch.device, team: ProcessGroup) -> Trainer:
        sides = self._images("train"), self._images("validation")
        trainer = Trainer(
            network, self.recipe, self.preprocessing, *sides, device, self.number, team
        )
        self.checkpoint.restore(trainer)
        return trainer

    def _images(self, side: Subset) -> Images:
        rows = self.split.rows(self.number, side)
        samples = [self.split.samples[row] for row in rows]
        paths = image_paths(self.store, samples)
        canvases = decoded(paths, self.preprocessing.canvas, self.store.scratch)
        return Images(samples, canvases, self.split.targets[rows])

    @contextmanager
    def _team(self, devices: list[torch.device]) -> Iterator[ProcessGroup]:
        """This process leads, and starts one more for each further device."""
        team = ProcessGroup(0, len(devices))
        with ExitStack() as stack:
            if team.size > 1:
                file = Path(stack.enter_context(TemporaryDirectory(dir=self.store.scratch)), "team")
                others = [
                    child(
                        __name__, self.run, self.number, rank, device, file, stdout=subprocess.PIPE
                    )
                    for rank, device in enumerate(devices[1:], start=1)
                ]
                # A meeting would wait half an hour for a process that has failed to start.
                for other in list(map(stack.enter_context, others)):
                    if not (other.stdout and other.stdout.readline()):
                        raise FceError("A training process did not start. Its error is above.")
                stack.enter_context(rendezvous(team, devices[0], file))
            yield team


def _assist(run: str, number: str, rank: str, device_name: str, file: str) -> None:
    when_orphaned(lambda: os._exit(0))
    console.quiet = True
    store, device = open_store(), choose_device(device_name)
    fold = _Fold(store, runs.find_run(store, run), int(number))
    team = ProcessGroup(int(rank), fold.recipe.processes)
    network = build(fold.architecture)  # the leader sends its weights
    print("ready", flush=True)
    with rendezvous(team, device, Path(file)):
        fold.trainer(network, device, team).fit()


if __name__ == "__main__":
    _assist(*sys.argv[1:])
