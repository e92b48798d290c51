"""The training loop."""

import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, dataclass, fields
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.optim.lr_scheduler import OneCycleLR, ReduceLROnPlateau
from torchmetrics.functional.classification import binary_auroc, multiclass_accuracy

from fce_core.data.augmentation import Augmentation
from fce_core.data.preprocessing import Preprocessing
from fce_core.data.samples import Sample
from fce_core.data.sampling import Batch, draw_epoch
from fce_core.inference.features import batch_size_for
from fce_core.models.network import Network
from fce_core.recipes import Recipe
from fce_core.runtime.devices import mixed_dtype
from fce_core.runtime.errors import FceError
from fce_core.runtime.progress import console, progress
from fce_core.training.history import Epoch, best_epoch
from fce_core.training.losses import make_loss
from fce_core.training.optimizers import make_optimizer, make_scheduler
from fce_core.training.process_group import ALONE, ProcessGroup


@dataclass(frozen=True)
class Images:
    """One side of a split: `canvases[i]` shows `samples[i]`, whose class is `targets[i]`."""

    samples: Sequence[Sample]
    canvases: NDArray
    targets: NDArray


class Trainer:
    """Trains one network on one fold, alone or as one of a team. It never sees the test images."""

    def __init__(
        self,
        network: Network,
        recipe: Recipe,
        preprocessing: Preprocessing,
        training: Images,
        validation: Images,
        device: torch.device,
        fold: int = 1,
        team: ProcessGroup = ALONE,
    ) -> None:
        self.network = network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.recipe, self.preprocessing = recipe, preprocessing
        self.device, self.fold, self.team = device, fold, team
        self.shared = team.join(self.network, device)
        self.training, self.validation = training, validation
        self.history: list[Epoch] = []
        self.augment = Augmentation(
            **recipe.model_dump(include={f.name for f in fields(Augmentation)})
        )
        # Class weights follow what is drawn, so that sampling and weights do not both correct.
        drawn = np.concatenate([batch.rows for batch in self._batches(0)])
        classes = len(np.unique(training.targets))
        self.loss = make_loss(recipe, torch.from_numpy(training.targets[drawn]), classes).to(device)
        self.dtype = mixed_dtype(device, recipe.precision)
        self.scaler = torch.amp.GradScaler(device.type, enabled=self.dtype == torch.float16)
        self.optimizer = make_optimizer(network, recipe)
        self.scheduler = make_scheduler(self.optimizer, recipe, len(self._batches(0)))
        self._best_weights: dict[str, Tensor] = {}

    def fit(self, after_epoch: Callable[["Trainer"], None] = lambda _: None) -> list[Epoch]:
        """Train until the recipe says to stop, and leave the network with its best weights."""
        torch.backends.cudnn.deterministic = True
        while not self.is_done():
            with self._kernels():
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

    def _kernels(self) -> AbstractContextManager[None]:
        if self.device.type != "cpu":
            return nullcontext()
        from fce_core.training.kernels.layers import fused  # a GPU has no use for Numba

        return fused(self.network)

    def _autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, self.dtype, enabled=self.dtype is not None)

    def _has_converged(self) -> bool:
        stale = len(self.history) - best_epoch(self.history).epoch
        patience = self.recipe.early_stop or self.recipe.epochs
        return len(self.history) >= self.recipe.epochs or stale >= patience

    def _title(self, number: int) -> str:
        fold = f"Fold {self.fold}/{self.recipe.folds}, epoch" if self.recipe.folds > 1 else "Epoch"
        return f"{fold} {number}/{self.recipe.epochs}"

    def _batches(self, number: int) -> list[Batch]:
        recipe = self.recipe
        rng = np.random.default_rng([recipe.seed, self.fold, number])
        samples = self.training.samples
        return draw_epoch(
            samples, recipe.sampling, recipe.repeats, recipe.batch_size, rng, self.team.size
        )

    def _epoch(self, number: int) -> Epoch:
        # Each epoch has its own seed, so a resumed run draws what an unbroken one would.
        seed = int(
            np.random.SeedSequence([self.recipe.seed, self.fold, number]).generate_state(1)[0]
        )
        torch.manual_seed(seed - self.team.rank)
        generator = torch.Generator().manual_seed(seed + 1)
        batches = self._batches(number)
        lr = self.optimizer.param_groups[0]["lr"]
        cap = (self.recipe.max_minutes or np.inf) * 60 / self.recipe.folds
        earlier = sum(epoch.seconds for epoch in self.history)
        allowed = cap - earlier
        later = self.recipe.epochs - number

        self.network.train()
        outputs, start = [], time.monotonic()
        with progress(self._title(number), 1) as report:
            for done, batch in enumerate(batches, start=1):
                outputs.append(self._step(batch, generator, number))
                spent = self.team.latest(time.monotonic() - start, self.device)
                # The bar runs to the end of training, by epochs or by the cap, whichever is first.
                by_epochs = (number - 1 + done / len(batches)) / self.recipe.epochs
                report(min(1, max(by_epochs, (earlier + spent) / cap)))
                if spent >= allowed:
                    break
        rows = np.concatenate([batch.rows for batch in batches[: len(outputs)]])
        trained = self._scores(self.team.gather(outputs), self.training.targets[rows], number)
        validated = self._scores(self._validate(), self.validation.targets, number)
        seconds = self.team.latest(time.monotonic() - start, self.device)
        cut_short = len(outputs) < len(batches) or (seconds >= allowed and later > 0)
        return Epoch(
            self.fold, number, len(rows), spent, *trained, *validated, lr, seconds, cut_short
        )

    def _step(self, batch: Batch, generator: torch.Generator, number: int) -> Tensor:
        share = self.team.share(len(batch.rows))
        rows = batch.rows[share]
        images = self.preprocessing.colours(self.training.canvases[rows], self.device)
        images = self.augment(images, torch.from_numpy(batch.mixed), generator, share)
        with self._autocast():
            logits = self.shared(self.preprocessing.standardise(images))
        loss = self.loss(logits, torch.from_numpy(self.training.targets[rows]).to(self.device))
        _require_finite(loss, number, self.recipe)
        # A team averages its gradients, so uneven shares are weighed by their size.
        self.scaler.scale(loss * (len(rows) * self.team.size / len(batch.rows))).backward()
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.zero_grad()
        if isinstance(self.scheduler, OneCycleLR):
            self.scheduler.step()
        return logits.detach().float()

    @torch.no_grad()
    def _validate(self) -> Tensor:
        self.network.eval()
        canvases, size = self.validation.canvases, batch_size_for(self.preprocessing, self.device)
        own = canvases[self.team.share(len(canvases))]
        batches = (np.array(own[i : i + size]) for i in range(0, len(own), size))
        logits = []
        for images in (self.preprocessing(batch, self.device) for batch in batches):
            with self._autocast():
                logits.append(self.network(images).float())
        return self.team.gather([torch.cat(logits) if logits else torch.empty(0)])

    def _scores(
        self, logits: Tensor, classes: NDArray, number: int
    ) -> tuple[float, float, float | None]:
        """Loss, accuracy, and the AUC averaged over the classes that are present."""
        targets = torch.from_numpy(classes)
        loss = self.loss(logits.to(self.device), targets.to(self.device))
        _require_finite(loss, number, self.recipe)
        probabilities = logits.softmax(dim=1)
        accuracy = multiclass_accuracy(probabilities, targets, logits.shape[1], average="micro")
        present = targets.unique().tolist()
        aucs = [
            binary_auroc(probabilities[:, c], targets == c) for c in present if len(present) > 1
        ]
        return float(loss), float(accuracy), float(np.mean(aucs)) if aucs else None


def _require_finite(loss: Tensor, number: int, recipe: Recipe) -> None:
    if not loss.isfinite():
        raise FceError(
            f"Training stopped in epoch {number} because the loss became NaN or infinite. Try a "
            f"lower learning rate (--set lr={recipe.lr / 10:g}) or --set precision=float32."
        )
