"""A bundle as one ONNX graph.

PyTorch writes the encoders, the linear heads and the calibration. In place of an SVM it leaves a
gap, an extra output and an extra input, which skl2onnx's graph of that machine then fills.
"""

import logging
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from onnxscript import ir
from torch import Tensor, nn

from fce_core.encoders.encoder import CPU
from fce_core.evaluation.calibration import FLOOR
from fce_core.heads.classifiers import Estimator, Linear
from fce_core.heads.head import Head
from fce_core.inference.bundle import Bundle
from fce_core.runtime.errors import FceError

_OPSETS = {"": 20, "ai.onnx.ml": 1}


class NoOnnxForm(FceError):
    """A part of the model cannot be written as ONNX."""


def save_graph(bundle: Bundle, example: NDArray, file: Path) -> None:
    _require_a_form(bundle)
    classifiers = [fold.head().classifier for fold in bundle.folds]
    machines = [c.estimator for c in classifiers if isinstance(c, Estimator)]
    gaps = range(len(machines))
    scores = [torch.zeros(len(example), len(bundle.classes)) for _ in gaps]

    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of the exporters' internals, which no user can act on
        batch = {0: torch.export.Dim("batch")}
        torch.onnx.export(
            _Served(bundle).eval(),
            (torch.from_numpy(example), scores),
            file,
            input_names=["images", *(f"svm{gap}_scores" for gap in gaps)],
            output_names=["probabilities", *(f"svm{gap}_features" for gap in gaps)],
            dynamic_shapes=(batch, [batch for _ in gaps]),
            opset_version=_OPSETS[""],
            external_data=False,
            verbose=False,
        )
        if machines:
            _fill_gaps(file, machines)


def _require_a_form(bundle: Bundle) -> None:
    transforms = [encoder.spec.transform for encoder in bundle.encoders]
    if len({transform.size for transform in transforms}) > 1:
        raise NoOnnxForm("its folds take images of different sizes")
    if any(transform.stain and transform.stain.method == "macenko" for transform in transforms):
        raise NoOnnxForm("ONNX has no eigendecomposition, which Macenko normalisation needs")
    for fold in bundle.folds:
        classifier = fold.head().classifier
        if isinstance(classifier, Estimator) and classifier.sharpness is None:
            raise NoOnnxForm(
                f"the {fold.served} head has no ONNX form; network, logistic, lda and svm do"
            )


def _fill_gaps(file: Path, machines: list[Any]) -> None:
    from skl2onnx import to_onnx

    model = onnx.load(file, load_external_data=False)  # a large model's weights stay beside it
    for gap, machine in enumerate(machines):
        example = np.zeros((1, machine.n_features_in_), np.float32)
        options = {"raw_scores": True, "zipmap": False}
        converted = to_onnx(machine, example, options=options, target_opset=_OPSETS)
        graph = onnx.compose.add_prefix_graph(converted.graph, f"svm{gap}/")
        (features,), (_labels, scores) = graph.input, graph.output
        model.graph.initializer.extend(graph.initializer)
        model.graph.node.extend(
            [
                onnx.helper.make_node("Identity", [f"svm{gap}_features"], [features.name]),
                *graph.node,
                onnx.helper.make_node("Identity", [scores.name], [f"svm{gap}_scores"]),
            ]
        )
    del model.graph.input[1:], model.graph.output[1:]
    model.opset_import.append(onnx.helper.make_opsetid("ai.onnx.ml", _OPSETS["ai.onnx.ml"]))
    whole = ir.from_proto(model)
    whole.graph.sort()
    ir.save(whole, file)


class _Served(nn.Module):
    def __init__(self, bundle: Bundle) -> None:
        super().__init__()
        encoders = bundle.encoders
        self.networks: Any = nn.ModuleList(encoder.network_on(CPU) for encoder in encoders)
        self.heads: Any = nn.ModuleList(_Head(fold.head()) for fold in bundle.folds)
        self._transforms = [encoder.spec.transform for encoder in encoders]
        self._encoder_of = [encoders.index(fold.encoder) for fold in bundle.folds]

    def forward(self, images: Tensor, svm_scores: list[Tensor]) -> tuple[Tensor, ...]:
        embeddings = [
            network.embed(transform(images, CPU))
            for network, transform in zip(self.networks, self._transforms, strict=True)
        ]
        by_fold: list[Tensor] = []
        svm_features: list[Tensor] = []
        for head, encoder in zip(self.heads, self._encoder_of, strict=True):
            features = head.scaled(embeddings[encoder])
            if head.sharpness is None:
                logits = features @ head.weight.T + head.bias
            else:
                logits = svm_scores[len(svm_features)].double() * head.sharpness
                svm_features.append(features.float())
            by_fold.append(((logits.softmax(1) + FLOOR).log() / head.temperature).softmax(1))
        return torch.stack(by_fold).mean(0).float(), *svm_features


class _Head(nn.Module):
    """A head's arrays as float64 buffers, or None where it has none."""

    mean: Tensor | None
    scale: Tensor
    components: Tensor | None

    def __init__(self, head: Head) -> None:
        super().__init__()
        classifier, scaler = head.classifier, head.scaler
        self.temperature = head.temperature
        self.sharpness = classifier.sharpness if isinstance(classifier, Estimator) else None
        linear = classifier if isinstance(classifier, Linear) else None
        for owner, names in (
            (scaler, ("mean", "scale", "components")),
            (linear, ("weight", "bias")),
        ):
            for name in names:
                array = getattr(owner, name, None)
                buffer = None if array is None else torch.tensor(array, dtype=torch.float64)
                self.register_buffer(name, buffer)

    def scaled(self, embeddings: Tensor) -> Tensor:
        features = embeddings.double()
        if self.mean is not None:
            features = (features - self.mean) / self.scale
        return features if self.components is None else features @ self.components
