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

from fce_core.encoders.spec import EncoderSpec, Precision
from fce_core.encoders.transform import Transform
from fce_core.runtime.digests import fingerprint
from fce_core.runtime.file_cache import Cache
from fce_core.runtime.settings import read_settings

# Importing OpenVINO sends a usage event, unless this package of its own seems to be absent.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

import openvino  # noqa: E402
from openvino import opset13  # noqa: E402

_CPU = torch.device("cpu")
_VERSIONS = openvino.__version__, version("fce")
_CACHE_BYTES = 8e9  # the largest presets take 4.5 GB
_READ_BYTES = 2**22
_MAX_ERROR = 1e-3  # of a converted network in float32, relative to the embedding
_LARGE_MATRIX = 100_000  # weights; for fewer, the casts cost what bfloat16 saves
_PIXELS_PER_REQUEST = 250_000  # small images share a request, so that weights are read less often


class Unconvertible(Exception):
    """The network has an operation that OpenVINO lacks, or gets wrong."""


class Engine:
    """From fitted images to their embeddings."""

    def __init__(self, spec: EncoderSpec, load: Callable[[], nn.Module]) -> None:
        """`load` gives the encoder's network. It is called on a cache miss."""
        self._transform = spec.transform
        self._compiled: dict[tuple[Precision, bool], Any] = {}
        self._compiling = Lock()
        self._core = openvino.Core()
        name = fingerprint(spec.in_precision("float32").id, _VERSIONS)
        self._graph = self._recall(name)
        if self._graph is None:
            module = _Embedding(load(), spec.transform).eval()
            self._graph = _convert(module)
            self._check_against(module)
            self._compiled.clear()
            self._graph = self._stored(name, self._graph)

    @property
    def gains_from_mixed(self) -> bool:
        """Whether most of its weights are in large matrices, as a transformer's are."""
        nodes = self._graph.get_ops()
        weights = sum(np.prod(n.shape) for n in nodes if n.get_type_name() == "Constant")
        large = sum(np.prod(n.input_value(1).shape) for n in filter(_is_large_product, nodes))
        return bool(2 * large > weights)

    def __call__(self, pixels: NDArray, precision: Precision) -> NDArray:
        # A few images each get all the cores. Of many, each core takes its own.
        model = self._compile(precision, many=len(pixels) > 3)
        given, batch = _given(pixels, self._transform), model.input().shape[0]
        starts = range(0, len(given), batch)
        embeddings = np.empty((len(starts), *model.output().shape), np.float32)
        # Not an AsyncInferQueue: its callbacks need the GIL in OpenVINO's threads, and freeing a
        # model waits for those threads while holding it.
        count = min(len(starts), 2 * model.get_property("OPTIMAL_NUMBER_OF_INFER_REQUESTS"))
        requests = [model.create_infer_request() for _ in range(count)]
        for turn in range(len(starts) + count):
            request = requests[turn % count]
            if turn >= count:
                request.wait()
                embeddings[turn - count] = request.get_output_tensor().data
            if turn < len(starts):
                part = given[starts[turn] : starts[turn] + batch]
                request.start_async(
                    part if len(part) == batch else np.resize(part, model.input().shape)
                )
        return embeddings.reshape(-1, embeddings.shape[2])[: len(given)]

    def _compile(self, precision: Precision, many: bool) -> Any:
        with self._compiling:
            if (precision, many) not in self._compiled:
                # Each compiled form has a copy of the weights, and one precision is used at a time.
                self._compiled = {k: v for k, v in self._compiled.items() if k[0] == precision}
                graph, threads = self._graph.clone(), torch.get_num_threads()
                batch = max(1, _PIXELS_PER_REQUEST // math.prod(self._transform.network_size))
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
                    settings["INFERENCE_PRECISION_HINT"] = "f32"
                self._compiled[precision, many] = self._core.compile_model(graph, "CPU", settings)
            return self._compiled[precision, many]

    def _check_against(self, module: "_Embedding") -> None:
        """The converter can be silently wrong, as with a view of a tensor changed in place."""
        size = self._transform.size
        noise = np.random.default_rng(0).integers(256, size=(1, size.height, size.width, 3))
        pixels = noise.astype(np.uint8)
        with torch.no_grad():
            expected = module(torch.from_numpy(_given(pixels, self._transform))).numpy()
        error = np.linalg.norm(self(pixels, "float32") - expected)
        if not error <= _MAX_ERROR * np.linalg.norm(expected):
            raise Unconvertible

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
            # The graph points into these bytes. They are read in pieces, to need no second copy.
            self._weights = np.empty(file.getinfo("graph.bin").file_size, np.uint8)
            with file.open("graph.bin") as stored:
                for start in range(0, len(self._weights), _READ_BYTES):
                    piece = np.frombuffer(stored.read(_READ_BYTES), np.uint8)
                    self._weights[start : start + _READ_BYTES] = piece
            weights = openvino.Tensor(self._weights, shared_memory=True)
            return self._core.read_model(file.read("graph.xml"), weights)


def _cache() -> Cache:
    return Cache(read_settings().home / "engines", _CACHE_BYTES)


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


def _is_done_first(transform: Transform) -> bool:
    """OpenVINO has no eigendecomposition, which Macenko normalisation needs."""
    return transform.stain is not None and transform.stain.method == "macenko"


def _given(pixels: NDArray, transform: Transform) -> NDArray:
    """The graph takes bytes and does the rest, unless it cannot."""
    if _is_done_first(transform):
        return transform(pixels, _CPU).permute(0, 2, 3, 1).contiguous().numpy()
    return pixels


class _Embedding(nn.Module):
    def __init__(self, network: Any, transform: Transform) -> None:
        super().__init__()
        self.network, self.transform = network, transform

    def forward(self, given: Tensor) -> Tensor:
        if _is_done_first(self.transform):
            return self.network.embed(given.permute(0, 3, 1, 2))
        return self.network.embed(self.transform(given, _CPU))


def _convert(module: _Embedding) -> Any:
    transform = module.transform
    blank = np.zeros((2, transform.size.height, transform.size.width, 3), np.uint8)
    example = torch.from_numpy(_given(blank, transform))
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")  # of tracing, which holds for one size as it should
        try:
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
