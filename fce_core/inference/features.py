"""From canvases to the features that every head reads."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fce_core.data.preprocessing import Preprocessing
from fce_core.inference.bundle import Locate, Member, load_network
from fce_core.runtime.devices import Precision
from fce_core.runtime.progress import console, progress

if TYPE_CHECKING:
    from fce_core.inference.engine import Engine
    from fce_core.models.network import Network

_CPU = torch.device("cpu")
# PyTorch on a CPU is fastest when a batch stays in its cache, and a GPU when it is kept full.
_PIXELS_PER_BATCH = {"cpu": 400_000, "mps": 3_000_000, "cuda": 6_000_000}
_FEWEST_ENGINE_PIXELS = 160 * 160  # for smaller inputs, converting takes longer than it saves


def batch_size_for(preprocessing: Preprocessing, device: torch.device) -> int:
    height, width = preprocessing.input_size
    fewest = torch.get_num_threads() if device.type == "cpu" else 1
    return max(fewest, _PIXELS_PER_BATCH[device.type] // (height * width))


def images_at_once() -> int:
    """Enough that no core waits long for the last of them."""
    return max(32, 8 * torch.get_num_threads())


class FeatureExtractor:
    """One fold's backbone: in OpenVINO on a CPU, and otherwise in PyTorch's float32."""

    def __init__(self, member: Member, locate: Locate) -> None:
        self.preprocessing = member.preprocessing
        self._member, self._locate = member, locate
        self._device = _CPU

    @cached_property
    def network(self) -> "Network":
        network = load_network(self._member, self._locate).eval().requires_grad_(False)
        return network.to(memory_format=torch.channels_last)

    @cached_property
    def engine(self) -> "Engine | None":
        size = self.preprocessing.input_size
        if size[0] * size[1] < _FEWEST_ENGINE_PIXELS:
            return None
        from fce_core.inference.engine import Engine, Unconvertible

        try:
            return Engine(self._member, lambda: self.on(_CPU))
        except Unconvertible:
            console.print("OpenVINO cannot run this network, so PyTorch does, more slowly.")
            return None

    def __call__(
        self, canvases: NDArray, device: torch.device, precision: Precision = "float32"
    ) -> NDArray:
        """(N, D) for canvases (N, H, W, 3). The backbone stays on `device` afterwards."""
        if device.type == "cpu" and self.engine:
            return self.engine(canvases, precision)
        size = batch_size_for(self.preprocessing, device)
        batches = (canvases[start : start + size] for start in range(0, len(canvases), size))
        return torch.cat([self._in_pytorch(batch, device) for batch in batches]).cpu().numpy()

    def read(
        self, paths: Sequence[Path], device: torch.device, precision: Precision = "float32"
    ) -> NDArray:
        """The features of files that are known to decode. The device is left free afterwards."""
        features: list[NDArray] = []
        with progress("Extracting features", len(paths)) as report:
            for canvases in self.preprocessing.canvas.read(paths, images_at_once()):
                features.append(self(canvases, device, precision))
                report(sum(map(len, features)))
        if self._device.type != "cpu":
            self.on(_CPU)
        return np.concatenate(features)

    def on(self, device: torch.device) -> "Network":
        if device != self._device:
            self.network.to(device)
            self._device = device
        return self.network

    @torch.no_grad()
    def _in_pytorch(self, canvases: NDArray, device: torch.device) -> Tensor:
        # cuDNN would otherwise round float32 convolutions to TF32.
        with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
            return self.on(device).features(self.preprocessing(canvases, device))
