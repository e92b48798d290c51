"""The training loop."""

import time
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.optim.lr_scheduler import OneCycleLR, ReduceLROnPlateau
from torchmetrics.functional.classification import binary_auroc, multiclass_accuracy

from fce_core.data.augmentation import Augmentation
from fce_core.data.sampling import Batch, draw_epoch
from fce_core.encoders.encoder import batch_size_for
from fce_core.encoders.transform import Transform
from fce_core.models.network import Network
from fce_core.recipes import Recipe
from fce_core.recipes.sections import TrainingSection
from fce_core.runtime.devices import mixed_dtype
from fce_core.runtime.errors import FceError
from fce_core.runtime.progress import console, progress
from fce_core.training.acceleration import fused_layers, lab_conversion
from fce_core.training.history import Epoch, best_epoch
from fce_core.training.images import Images
from fce_core.training.losses import make_loss
from fce_core.training.optimizers import make_optimizer, make_scheduler
from fce_core.training.process_group import ALONE, ProcessGroup


class Trainer:
    """Trains a network on one fold, alone or in a process group. It never sees a test image."""

    def __init__(
        self,
        network: Network,
        recipe: Recipe,
        transform: Transform,
        crop_size: int,
        training: Images,
        validation: Images,
        device: torch.device,
        fold: int = 1,
        group: ProcessGroup = ALONE,
    ) -> None:
        self.network = network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.recipe, self.settings, self.transform = recipe, recipe.training, transform
        self.device, self.fold, self.group = device, fold, group
        self.replica = group.wrap(self.network, device)
        self.training, self.validation = training, validation
        self.history: list[Epoch] = []
        self.augment = Augmentation(crop_size, **recipe.augmentation.model_dump())
        self.lab = lab_conversion(device)
        # Class weights follow what is drawn, so that sampling and weights do not both correct.
        drawn = np.concatenate([batch.rows for batch in self._batches(0)])
        targets = torch.from_numpy(training.targets[drawn])
        classes = len(np.unique(training.targets))
        self.loss = make_loss(self.settings, targets, classes).to(device)
        self.dtype = mixed_dtype(device, recipe.encoder.precision)
        self.scaler = torch.amp.GradScaler(device.type, enabled=self.dtype == torch.float16)
        self.optimizer = make_optimizer(network, self.settings)
        self.scheduler = make_scheduler(self.optimizer, self.settings, len(self._batches(0)))
        self._best_weights: dict[str, Tensor] = {}

    def fit(self, after_epoch: Callable[["Trainer"], None] = lambda _: None) -> list[Epoch]:
        """Train until the recipe says to stop, and leave the network with its best weights."""
        torch.backends.cudnn.deterministic = True
        while not self.is_done():
            with fused_layers(self.network, self.device):
                self.history.append(epoch := self._epoch(len(self.history) + 1))
            if epoch is best_epoch(self.history):
                state = self.network.state_dict()
                self._best_weights = {k: v.to("cpu", copy=True) for k, v in state.items()}
            if isinstance(self.scheduler, ReduceLROnPlateau):
                self.scheduler.step(epoch.validation_loss)
            after_epoch(self)
            console.print(f"{self._title(epoch.epoch)}: {epoch}")
        self.network.load_state_dict(self._best_weights)
        return self.history

    def is_done(self) -> bool:
        return bool(self.history) and (self.history[-1].cut_short or self._has_converged())

    def state_dict(self) -> dict[str, Any]:
        """A checkpoint: tensors and plain values only, so that it loads with `weights_only`."""
        return {
            **{name: part.state_dict() for name, part in self._parts().items()},
            "best_weights": self._best_weights,
            "history": [asdict(epoch) for epoch in self.history],
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, part in self._parts().items():
            if state[name]:  # a checkpoint made without float16 has an empty scaler
                part.load_state_dict(state[name])
        self._best_weights = state["best_weights"]
        self.history = [Epoch(**epoch) for epoch in state["history"]]

    def _parts(self) -> dict[str, Any]:
        return {
            name: getattr(self, name) for name in ("network", "optimizer", "scheduler", "scaler")
        }

    def _autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, self.dtype, enabled=self.dtype is not None)

    def _has_converged(self) -> bool:
        stale = len(self.history) - best_epoch(self.history).epoch
        patience = self.settings.early_stop or self.settings.epochs
        return len(self.history) >= self.settings.epochs or stale >= patience

    def _title(self, number: int) -> str:
        folds = self.recipe.split.folds
        fold = f"Fold {self.fold}/{folds}, epoch" if folds > 1 else "Epoch"
        return f"{fold} {number}/{self.settings.epochs}"

    def _batches(self, number: int) -> list[Batch]:
        settings = self.settings
        rng = np.random.default_rng([self.recipe.seed, self.fold, number])
        samples = self.training.samples
        return draw_epoch(
            samples, settings.sampling, settings.repeats, settings.batch_size, rng, self.group.size
        )

    def _epoch(self, number: int) -> Epoch:
        # Each epoch has its own seed, so a resumed run draws what an unbroken one would.
        seed = int(
            np.random.SeedSequence([self.recipe.seed, self.fold, number]).generate_state(1)[0]
        )
        torch.manual_seed(seed - self.group.rank)
        generator = torch.Generator().manual_seed(seed + 1)
        batches = self._batches(number)
        lr = self.optimizer.param_groups[0]["lr"]
        cap = (self.settings.max_minutes or np.inf) * 60 / self.recipe.split.folds
        earlier = sum(epoch.seconds for epoch in self.history)
        allowed = cap - earlier
        later = self.settings.epochs - number

        self.network.train()
        outputs, start = [], time.monotonic()
        with progress(self._title(number), 1) as report:
            for done, batch in enumerate(batches, start=1):
                outputs.append(self._step(batch, generator, number))
                spent = self.group.latest(time.monotonic() - start, self.device)
                # The bar runs to the end of training, by epochs or by the cap, whichever is first.
                by_epochs = (number - 1 + done / len(batches)) / self.settings.epochs
                report(min(1, max(by_epochs, (earlier + spent) / cap)))
                if spent >= allowed:
                    break
        rows = np.concatenate([batch.rows for batch in batches[: len(outputs)]])
        trained = self._scores(self.group.gather(outputs), self.training.targets[rows], number)
        validated = self._scores(self._validate(), self.validation.targets, number)
        seconds = self.group.latest(time.monotonic() - start, self.device)
        cut_short = len(outputs) < len(batches) or (seconds >= allowed and later > 0)
        return Epoch(
            self.fold, number, len(rows), spent, *trained, *validated, lr, seconds, cut_short
        )

    def _step(self, batch: Batch, generator: torch.Generator, number: int) -> Tensor:
        shard = self.group.shard(len(batch.rows))
        rows = batch.rows[shard]
        images = self.transform.colours(self.training.pixels[rows], self.device, self.lab)
        images = self.augment(images, torch.from_numpy(batch.mixed), generator, shard)
        with self._autocast():
            logits = self.replica(self.transform.standardise(images))
        loss = self.loss(logits, torch.from_numpy(self.training.targets[rows]).to(self.device))
        _require_finite(loss, number, self.settings)
        # A process group averages its gradients, so uneven shards are weighed by their size.
        self.scaler.scale(loss * (len(rows) * self.group.size / len(batch.rows))).backward()
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.zero_grad()
        if isinstance(self.scheduler, OneCycleLR):
            self.scheduler.step()
        return logits.detach().float()

    @torch.no_grad()
    def _validate(self) -> Tensor:
        self.network.eval()
        pixels, size = self.validation.pixels, batch_size_for(self.transform, self.device)
        shard = pixels[self.group.shard(len(pixels))]
        batches = (np.array(shard[i : i + size]) for i in range(0, len(shard), size))
        logits = []
        for images in (self.transform(batch, self.device, self.lab) for batch in batches):
            with self._autocast():
                logits.append(self.network(images).float())
        return self.group.gather([torch.cat(logits) if logits else torch.empty(0)])

    def _scores(
        self, logits: Tensor, classes: NDArray, number: int
    ) -> tuple[float, float, float | None]:
        """Loss, accuracy, and the AUC averaged over the classes that are present."""
        targets = torch.from_numpy(classes)
        loss = self.loss(logits.to(self.device), targets.to(self.device))
        _require_finite(loss, number, self.settings)
        probabilities = logits.softmax(dim=1)
        accuracy = multiclass_accuracy(probabilities, targets, logits.shape[1], average="micro")
        present = targets.unique().tolist()
        aucs = [
            binary_auroc(probabilities[:, c], targets == c) for c in present if len(present) > 1
        ]
        return float(loss), float(accuracy), float(np.mean(aucs)) if aucs else None


def _require_finite(loss: Tensor, number: int, settings: TrainingSection) -> None:
    if not loss.isfinite():
        raise FceError(
            f"Training stopped in epoch {number} because the loss became NaN or infinite. Try a "
            f"lower learning rate (--set lr={settings.lr / 10:g}) or --set precision=float32."
        )
