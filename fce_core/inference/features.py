"""From canvases to the features that every head reads."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from fce_core.data.preprocessing import Preprocessing
from fce_core.models.network import Network
from fce_core.progress import progress

# A CPU is fastest when a batch's activations stay in its cache, and a GPU when it is kept full.
_PIXELS_PER_BATCH = {"cpu": 400_000, "mps": 3_000_000, "cuda": 6_000_000}


def batch_size_for(preprocessing: Preprocessing, device: torch.device) -> int:
    height, width = preprocessing.input_size
    return max(1, _PIXELS_PER_BATCH[device.type] // (height * width))


class FeatureExtractor:
    """Runs in float32, so that an image's features hardly depend on its batch or the device."""

    def __init__(self, network: Network, preprocessing: Preprocessing) -> None:
        self.network = network.eval().requires_grad_(False)
        self.network.to(memory_format=torch.channels_last)
        self.preprocessing = preprocessing
        self._device = torch.device("cpu")

    @torch.no_grad()
    def __call__(self, canvases: NDArray, device: torch.device) -> NDArray:
        """(N, D) for canvases (N, H, W, 3). The backbone stays on `device` afterwards."""
        self.on(device)
        size = batch_size_for(self.preprocessing, device)
        features = []
        # cuDNN would otherwise round float32 convolutions to TF32.
        with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
            for start in range(0, len(canvases), size):
                images = self.preprocessing(canvases[start : start + size], device)
                features.append(self.network.features(images))
        return torch.cat(features).cpu().numpy()

    def read(self, paths: Sequence[Path], device: torch.device) -> NDArray:
        """The features of files that are known to decode. The device is left free afterwards."""
        features: list[NDArray] = []
        with progress("Extracting features", len(paths)) as report:
            for canvases in self.preprocessing.canvas.read(paths, 32):
                features.append(self(canvases, device))
                report(sum(map(len, features)))
        self.on(torch.device("cpu"))
        return np.concatenate(features)

    def on(self, device: torch.device) -> Network:
        """The network, moved. Its classifier stays on the CPU, with the other heads."""
        if device != self._device:
            self.network.backbone.to(device)
            self.network.neck.to(device)
            self._device = device
        return self.network
