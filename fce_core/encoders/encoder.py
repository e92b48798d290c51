"""An encoder at work: from fitted images to the embeddings that every head reads."""

import math
from collections.abc import Callable
from copy import copy
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import safetensors.torch
import torch
from numpy.typing import NDArray
from torch import Tensor

from fce_core.encoders.spec import EncoderSpec, Precision
from fce_core.encoders.transform import Transform
from fce_core.runtime.devices import has_bfloat16
from fce_core.runtime.progress import console

if TYPE_CHECKING:
    from fce_core.encoders.engine import Engine
    from fce_core.models.network import Network

CPU = torch.device("cpu")
# PyTorch on a CPU is fastest when a batch stays in its cache, and a GPU when it is kept full.
_PIXELS_PER_BATCH = {"cpu": 400_000, "mps": 3_000_000, "cuda": 6_000_000}
# Converting a network takes seconds. It pays for large inputs, or for very many small ones.
_ENGINE_INPUT_PIXELS = 160 * 160
_ENGINE_TOTAL_PIXELS = 30_000_000


def batch_size_for(transform: Transform, device: torch.device) -> int:
    fewest = torch.get_num_threads() if device.type == "cpu" else 1
    return max(fewest, _PIXELS_PER_BATCH[device.type] // math.prod(transform.network_size))


def images_at_once() -> int:
    """Enough that no core waits long for the last of them."""
    return max(32, 8 * torch.get_num_threads())


class Encoder:
    """It runs in OpenVINO on a CPU, and otherwise in PyTorch's float32. It loads as it is used."""

    def __init__(self, spec: EncoderSpec, weights_file: Callable[[], Path]) -> None:
        self.spec, self.weights_file = spec, weights_file
        self._device = CPU
        self._is_worth_converting = math.prod(spec.transform.network_size) >= _ENGINE_INPUT_PIXELS

    @cached_property
    def network(self) -> "Network":
        # timm takes seconds to import, which a cached engine spares.
        from fce_core.encoders.factory import build

        network = build(self.spec.architecture)
        network.load_state_dict(safetensors.torch.load_file(self.weights_file()))
        network.eval().requires_grad_(False)
        return network.to(memory_format=torch.channels_last)

    @property
    def engine(self) -> "Engine | None":
        return self._converted if self._is_worth_converting else None

    def expect(self, images: int) -> None:
        """Say how many images are coming, so that the faster back end is used for them."""
        pixels = images * math.prod(self.spec.transform.network_size)
        self._is_worth_converting |= pixels >= _ENGINE_TOTAL_PIXELS

    def embed(self, pixels: NDArray, device: torch.device) -> NDArray:
        """(N, D) for fitted images (N, H, W, 3). The network stays on `device` afterwards."""
        if device.type == "cpu" and self.engine:
            return self.engine(pixels, self.spec.precision if has_bfloat16() else "float32")
        size = batch_size_for(self.spec.transform, device)
        batches = (pixels[start : start + size] for start in range(0, len(pixels), size))
        return torch.cat([self._in_pytorch(batch, device) for batch in batches]).cpu().numpy()

    def in_precision(self, precision: Precision) -> "Encoder":
        """Another encoder, which shares what this one has loaded."""
        other = copy(self)
        other.spec = self.spec.in_precision(precision)
        return other

    def network_on(self, device: torch.device) -> "Network":
        if device != self._device:
            self.network.to(device)
            self._device = device
        return self.network

    def leave_device(self) -> None:
        if self._device != CPU:
            self.network_on(CPU)

    def linear_layer(self) -> tuple[NDArray, NDArray]:
        """The weight and the bias that a fine-tuned encoder was trained with."""
        with safetensors.safe_open(self.weights_file(), "numpy") as file:
            return file.get_tensor("classifier.weight"), file.get_tensor("classifier.bias")

    @cached_property
    def _converted(self) -> "Engine | None":
        from fce_core.encoders.engine import Engine, Unconvertible

        try:
            return Engine(self.spec, lambda: self.network_on(CPU))
        except Unconvertible:
            console.print("OpenVINO cannot run this network, so PyTorch does, more slowly.")
            return None

    @torch.no_grad()
    def _in_pytorch(self, pixels: NDArray, device: torch.device) -> Tensor:
        # cuDNN would otherwise round float32 convolutions to TF32.
        with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
            return self.network_on(device).embed(self.spec.transform(pixels, device))


def save_weights(network: "Network", file: Path) -> None:
    state = {key: value.cpu().contiguous() for key, value in network.state_dict().items()}
    safetensors.torch.save_file(state, file)
