"""Running a network on a CPU with OpenVINO, and keeping its converted form for the next process."""

import math
import os
import sys
import warnings
import zipfile
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from fce_core.data.preprocessing import Preprocessing
from fce_core.inference.bundle import Member
from fce_core.runtime.devices import Precision
from fce_core.runtime.digests import fingerprint
from fce_core.runtime.file_cache import Cache
from fce_core.runtime.settings import read_settings

# Importing OpenVINO sends a usage event, unless this package of its own seems to be absent.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

import openvino  # noqa: E402
from openvino import opset13  # noqa: E402

_CPU = torch.device("cpu")
_VERSIONS = openvino.__version__, version("fce")
_CACHE_BYTES = 2e9
_LARGE_MATRIX = 100_000  # weights; for fewer, the casts cost what bfloat16 saves
_PIXELS_PER_REQUEST = 250_000  # small images share a request, so that weights are read less often


class Unconvertible(Exception):
    """The network has an operation that OpenVINO lacks."""


class Engine:
    """From canvases to their features."""

    def __init__(self, member: Member, load: Callable[[], nn.Module]) -> None:
        """`load` gives the member's network. It is called on a cache miss."""
        self._preprocessing = preprocessing = member.preprocessing
        self._compiled: dict[tuple[Precision, bool], Any] = {}
        self._compiling = Lock()
        self._core = openvino.Core()
        name = fingerprint(member.weights, member.blocks, preprocessing, _VERSIONS)
        self._graph = self._recall(name) or self._stored(name, _convert(load(), preprocessing))

    @property
    def quick_precision(self) -> Precision:
        """Where most weights are in large matrices, 'mixed' is as fast as bfloat16, and closer."""
        nodes = self._graph.get_ops()
        weights = sum(np.prod(n.shape) for n in nodes if n.get_type_name() == "Constant")
        large = sum(np.prod(n.input_value(1).shape) for n in filter(_is_large_product, nodes))
        return "mixed" if 2 * large > weights else "bfloat16"

    def __call__(self, canvases: NDArray, precision: Precision) -> NDArray:
        # A few images each get all the cores. Of many, each core takes its own.
        model = self._compile(precision, many=len(canvases) > 3)
        pixels, batch = _given(canvases, self._preprocessing), model.input().shape[0]
        starts = range(0, len(pixels), batch)
        features = np.empty((len(starts), *model.output().shape), np.float32)
        # Not an AsyncInferQueue: its callbacks need the GIL in OpenVINO's threads, and freeing a
        # model waits for those threads while holding it.
        count = min(len(starts), 2 * model.get_property("OPTIMAL_NUMBER_OF_INFER_REQUESTS"))
        requests = [model.create_infer_request() for _ in range(count)]
        for turn in range(len(starts) + count):
            request = requests[turn % count]
            if turn >= count:
                request.wait()
                features[turn - count] = request.get_output_tensor().data
            if turn < len(starts):
                own = pixels[starts[turn] : starts[turn] + batch]
                request.start_async(
                    own if len(own) == batch else np.resize(own, model.input().shape)
                )
        return features.reshape(-1, features.shape[2])[: len(pixels)]

    def _compile(self, precision: Precision, many: bool) -> Any:
        with self._compiling:
            if (precision, many) not in self._compiled:
                graph, threads = self._graph.clone(), torch.get_num_threads()
                batch = max(1, _PIXELS_PER_REQUEST // math.prod(self._preprocessing.input_size))
                graph.reshape([batch if many else 1, *list(graph.input().partial_shape)[1:]])
                settings: dict[str, object] = {
                    "INFERENCE_NUM_THREADS": threads,
                    "NUM_STREAMS": threads if many else 1,
                    # Unpinned, one image takes half as long again. Pinned to some of the
                    # cores, every process would choose the same ones.
                    "ENABLE_CPU_PINNING": not many and threads == os.cpu_count(),
                }
                if precision == "mixed":
                    _narrow_large_products(graph)
                    settings["EXECUTION_MODE_HINT"] = "ACCURACY"  # each operation keeps its type
                else:
                    kind = "bf16" if precision == "bfloat16" else "f32"
                    settings["INFERENCE_PRECISION_HINT"] = kind
                self._compiled[precision, many] = self._core.compile_model(graph, "CPU", settings)
            return self._compiled[precision, many]

    def _recall(self, name: str) -> Any:
        """None if it is not in the cache, fails its checksum, or the cache cannot be read."""
        with suppress(zipfile.BadZipFile, OSError):
            if path := _cache().find(name):
                return self._read(path)
        return None

    def _stored(self, name: str, graph: Any) -> Any:
        """The graph as it is read back, since storing changes its rounding and all must agree.

        It is cached if the home allows. A fault of the disk costs time only.
        """
        for scratch in (_scratch_in_home(), None):
            # OpenVINO reports a failed write as a RuntimeError.
            with suppress(OSError, RuntimeError), TemporaryDirectory(dir=scratch) as folder:
                stored = self._read(file := _save(graph, Path(folder)))
                if scratch:
                    with suppress(OSError):
                        _cache().add(name, file)
                return stored
        return graph

    def _read(self, path: Path) -> Any:
        with zipfile.ZipFile(path) as file:
            # The graph points into these bytes.
            self._weights = np.frombuffer(bytearray(file.read("graph.bin")), np.uint8)
            weights = openvino.Tensor(self._weights, shared_memory=True)
            return self._core.read_model(file.read("graph.xml"), weights)


def engines_folder() -> Path:
    return read_settings().home / "engines"


def _cache() -> Cache:
    return Cache(engines_folder(), _CACHE_BYTES)


def _scratch_in_home() -> Path | None:
    """None if the home is absent or cannot be written. An exported bundle does not make one."""
    with suppress(OSError):
        (scratch := read_settings().home / "scratch").mkdir(exist_ok=True)
        return scratch
    return None


def _save(graph: Any, folder: Path) -> Path:
    openvino.save_model(graph, folder / "graph.xml", compress_to_fp16=False)
    with zipfile.ZipFile(path := folder / "graph.zip", "w") as file:
        for part in ("graph.xml", "graph.bin"):
            file.write(folder / part, part)
    return path


def _given(canvases: NDArray, preprocessing: Preprocessing) -> NDArray:
    """The graph takes bytes and does the rest, unless there is a stain to normalise first."""
    if preprocessing.stain:
        return preprocessing(canvases, _CPU).permute(0, 2, 3, 1).contiguous().numpy()
    return canvases


class _Features(nn.Module):
    def __init__(self, network: Any, preprocessing: Preprocessing) -> None:
        super().__init__()
        self.network, self.preprocessing = network, preprocessing

    def forward(self, given: Tensor) -> Tensor:
        steps = self.preprocessing
        return self.network.features(
            given.permute(0, 3, 1, 2) if steps.stain else steps(given, _CPU)
        )


def _convert(network: nn.Module, preprocessing: Preprocessing) -> Any:
    blank = np.zeros((2, preprocessing.canvas.height, preprocessing.canvas.width, 3), np.uint8)
    example = torch.from_numpy(_given(blank, preprocessing))
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")  # of tracing, which holds for one size as it should
        try:
            module = _Features(network, preprocessing).eval()
            traced = torch.jit.trace(module, example, check_trace=False)
            shape = [-1, *example.shape[1:]]
            return openvino.convert_model(traced, example_input=example, input=[shape])
        except Exception as error:  # the tracer and the converter share no base class
            raise Unconvertible from error


def _is_large_product(operation: Any) -> bool:
    if operation.get_type_name() != "MatMul":
        return False
    weights = operation.input_value(1).get_node()
    return weights.get_type_name() == "Constant" and np.prod(weights.shape) >= _LARGE_MATRIX


def _narrow_large_products(graph: Any) -> None:
    for product in filter(_is_large_product, graph.get_ordered_ops()):
        for given in product.inputs():
            narrow = opset13.convert(given.get_source_output(), openvino.Type.bf16)
            given.replace_source_output(narrow.output(0))
        readers = product.output(0).get_target_inputs()
        wide = opset13.convert(product, openvino.Type.f32)
        for reader in readers:
            reader.replace_source_output(wide.output(0))
    graph.validate_nodes_and_infer_types()
