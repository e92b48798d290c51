"""Other libraries at the same jobs: fastai, torchstain and Pillow alone."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import torch
from PIL import Image
from torchstain.torch.normalizers import TorchReinhardNormalizer
from torchvision.transforms.functional import pil_to_tensor

from benchmarks.plain import DEVICE, WORKERS, seconds


def fastai_rate(paths: list[Path]) -> float:
    """Images a second for all layers of EfficientNet-B0, at 224 pixels and a batch of 64."""
    import multiprocessing

    from fastai.vision import all as fastai

    multiprocessing.set_start_method("fork", force=True)

    def learner(own: list[Path], workers: int) -> fastai.Learner:
        loaders = fastai.ImageDataLoaders.from_lists(
            own[0].parent,
            own,
            ["SOB_M" in path.name for path in own],
            valid_pct=0,
            item_tfms=fastai.RandomResizedCrop(224),
            batch_tfms=[fastai.Dihedral(), fastai.Rotate(30)],
            bs=64,
            num_workers=workers,
        )
        made = fastai.vision_learner(loaders, "efficientnet_b0.ra_in1k", n_out=2)
        made.unfreeze()
        return made.remove_cb(fastai.ProgressCallback)

    def epoch(own: list[Path], workers: int) -> float:
        with (made := learner(own, workers)).no_logging():
            return seconds(partial(made.fit, 1, 1e-4))

    epoch(paths[:: len(paths) // 64][:64], 0)
    return len(paths) / min(epoch(paths, workers) for workers in WORKERS)


def torchstain_rate(paths: list[Path]) -> float:
    """Images a second, from bytes in memory. It has no batches."""
    images = [pil_to_tensor(Image.open(path).resize((700, 460))).to(DEVICE) for path in paths]
    reinhard = TorchReinhardNormalizer()
    reinhard.fit(images[0])

    def normalise() -> None:
        torch.stack([reinhard.normalize(image) for image in images]).sum().item()

    return len(paths) / min(seconds(normalise) for _ in range(3))


def decoding_seconds(folder: Path) -> float:
    def decode(path: Path) -> None:
        with Image.open(path) as image:
            image.load()

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return seconds(lambda: list(pool.map(decode, folder.iterdir())))
