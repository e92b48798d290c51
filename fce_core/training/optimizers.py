"""A recipe's optimiser and its schedule."""

from typing import Any

from torch import nn
from torch.optim import SGD, Adam, AdamW, Optimizer
from torch.optim.lr_scheduler import OneCycleLR, ReduceLROnPlateau

from fce_core.models.multiscale_ela import MultiscaleELA
from fce_core.recipes.sections import TrainingSection

_FEWEST_CYCLE_STEPS = 8  # with fewer, the rising phase is empty and PyTorch divides by zero


def make_optimizer(network: nn.Module, settings: TrainingSection) -> Optimizer:
    # Adam moves every weight by about the rate. Multiscale ELA's dense layers sum thousands of
    # them and multiply the signal, so a rate that suits the backbone makes them diverge.
    ela = {p for m in network.modules() if isinstance(m, MultiscaleELA) for p in m.parameters()}
    groups: list[dict[str, Any]] = [
        {"params": [p for p in network.parameters() if p not in ela]},
        {
            "params": [p for p in network.parameters() if p in ela],
            "lr": settings.lr * settings.ela_lr_share,
        },
    ]
    common: dict[str, Any] = {
        "lr": settings.lr,
        "weight_decay": settings.weight_decay,
        "fused": True,
    }
    if settings.optimizer == "sgd":
        return SGD(groups, momentum=0.9, **common)
    return (Adam if settings.optimizer == "adam" else AdamW)(groups, **common)


def make_scheduler(
    optimizer: Optimizer, settings: TrainingSection, steps_per_epoch: int
) -> OneCycleLR | ReduceLROnPlateau:
    if settings.scheduler == "plateau":
        return ReduceLROnPlateau(optimizer, factor=0.1, patience=settings.plateau_patience)
    peaks = [group["lr"] for group in optimizer.param_groups]
    return OneCycleLR(optimizer, peaks, max(settings.epochs * steps_per_epoch, _FEWEST_CYCLE_STEPS))
