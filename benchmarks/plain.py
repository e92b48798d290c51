"""The yardstick: each paper's recipe as most people would write it.

Float32, eager, and every PNG decoded and transformed by torchvision each time that it is used.
"""

import os
import random
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import timm
import torch
from PIL import Image
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset
from torchstain.torch.normalizers import TorchReinhardNormalizer
from torchvision import transforms as T

from fce_core import FocalCosineLoss, create_model

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
_CORES = os.cpu_count() or 1
WORKERS = sorted({0, _CORES // 2, _CORES})
_BATCH = {"fce-paper": 64, "ecsanet-paper": 16}
_IMAGENET = T.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


class PlainELA(nn.Module):
    """Equations 1 to 7 of the FCE paper, term by term."""

    def __init__(self, channels: int) -> None:
        super().__init__()

        def scale(size: int) -> nn.Module:
            convolution = nn.Conv1d(
                channels, channels, size, padding=size // 2, groups=channels, bias=False
            )
            return nn.Sequential(convolution, nn.GroupNorm(16, channels))

        self.scales = nn.ModuleList(scale(size) for size in (3, 7, 11) * 2)
        self.mixes = nn.ModuleList(nn.Conv1d(3 * channels, channels, 1) for _ in range(2))
        self.gate = nn.Sequential(
            nn.Linear(channels, channels // 16),
            nn.ReLU(),
            nn.Linear(channels // 16, channels),
            nn.Sigmoid(),
        )

    def forward(self, x: Tensor) -> Tensor:
        rows, columns = x.mean(dim=3), x.mean(dim=2)
        rows = self.mixes[0](torch.cat([scale(rows) for scale in self.scales[:3]], dim=1))
        columns = self.mixes[1](torch.cat([scale(columns) for scale in self.scales[3:]], dim=1))
        both = rows[:, :, :, None] * columns[:, :, None, :]
        return x + x * both * self.gate(both.mean(dim=(2, 3)))[:, :, None, None]


class _Files(Dataset):
    def __init__(self, paths: list[Path], transform: Callable[[Image.Image], Tensor]) -> None:
        self.paths, self.transform = paths, transform

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        path = self.paths[index]
        return self.transform(Image.open(path).convert("RGB")), int("SOB_M" in path.name)


def training_rate(recipe: str, paths: list[Path]) -> float:
    """Images a second in an epoch over `paths`, with the best number of workers."""
    model = _model(recipe).train()
    if recipe == "fce-paper":
        loss: nn.Module = FocalCosineLoss()
        optimizer: Any = torch.optim.Adam(model.parameters(), 1e-4, weight_decay=5e-4)
    else:
        loss = nn.CrossEntropyLoss()
        optimizer = torch.optim.SGD(model.parameters(), 1e-3, momentum=0.9, weight_decay=0.01)
    transform = _transform(recipe, paths[0], training=True)

    def epoch(own: list[Path], workers: int) -> None:
        loader = DataLoader(_Files(own, transform), _BATCH[recipe], True, **_options(workers))
        for images, targets in loader:
            optimizer.zero_grad()
            value = loss(model(images.to(DEVICE)), targets.to(DEVICE))
            value.backward()
            optimizer.step()
            value.item()

    epoch(paths[: _BATCH[recipe]], 0)
    return len(paths) / min(seconds(partial(epoch, paths, workers)) for workers in WORKERS)


@torch.no_grad()
def prediction_rate(recipe: str, paths: list[Path]) -> float:
    """With the best batch size, and then the best number of workers."""
    model, transform = _model(recipe).eval(), _transform(recipe, paths[0], training=False)

    def predict(own: list[Path], batch: int, workers: int = 0) -> None:
        for images, _ in DataLoader(_Files(own, transform), batch, **_options(workers)):
            model(images.to(DEVICE)).softmax(dim=1).cpu()

    predict(paths[:4], 4)
    sizes = 4, _BATCH[recipe]
    batch = min(sizes, key=lambda size: seconds(partial(predict, paths[: sizes[1]], size)))
    return len(paths) / min(seconds(partial(predict, paths, batch, n)) for n in WORKERS)


@torch.no_grad()
def one_image_rate(recipe: str, paths: list[Path]) -> float:
    model, transform = _model(recipe).eval(), _transform(recipe, paths[0], training=False)

    def predict(path: Path) -> None:
        image = transform(Image.open(path).convert("RGB"))
        model(image[None].to(DEVICE)).softmax(dim=1).cpu()

    return 1 / statistics.median(seconds(partial(predict, path)) for path in paths)


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def _options(workers: int) -> dict[str, Any]:
    # A worker would otherwise be spawned as this process was, and import torch again.
    return {"num_workers": workers, "multiprocessing_context": "fork"} if workers else {}


def _model(recipe: str) -> nn.Module:
    if recipe == "ecsanet-paper":
        return create_model("ecsanet").to(DEVICE)  # made of timm's layers as they are
    model: Any = timm.create_model("efficientnet_b0.ra_in1k", pretrained=True, num_classes=2)
    for block in (block for stage in model.blocks for block in stage):
        block.se = PlainELA(block.conv_dw.out_channels)
    return model.to(DEVICE)


def _transform(recipe: str, reference: Path, training: bool) -> Callable[[Image.Image], Tensor]:
    flips = [T.RandomHorizontalFlip(), T.RandomVerticalFlip()]
    if recipe == "fce-paper":
        changes = [T.RandomResizedCrop(224), *flips, T.RandomRotation(30)]
        steps = changes if training else [T.Resize(256), T.CenterCrop(224)]
        return T.Compose([*steps, T.ToTensor(), _IMAGENET])
    reinhard = TorchReinhardNormalizer()
    reinhard.fit(T.PILToTensor()(Image.open(reference).convert("RGB")))
    changes = [
        # About half of what the recipe draws are AugMix copies.
        lambda image: T.AugMix()(image) if random.random() < 0.5 else image,
        *flips,
        T.RandomAffine(45, (0.1, 0.1), (0.8, 1.2), (0, 10), T.InterpolationMode.BILINEAR),
    ]
    return T.Compose(
        [
            T.Resize(384),
            T.CenterCrop(384),
            T.PILToTensor(),
            lambda image: reinhard.normalize(image).permute(2, 0, 1),
            *changes * training,
            T.ConvertImageDtype(torch.float32),
            T.Normalize(0.5, 0.5),
        ]
    )
