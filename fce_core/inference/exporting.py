"""Writing a model out: its bundle, and an ONNX file that gives the same probabilities."""

import shutil
from pathlib import Path

import numpy as np
import onnxruntime

from fce_core.data.synthetic import draw_tissue
from fce_core.embeddings.bags import Bags
from fce_core.encoders.encoder import CPU
from fce_core.inference.bundle import Bundle
from fce_core.inference.formats import write_bundle
from fce_core.inference.formats.files import weights_name
from fce_core.inference.onnx_graph import NoOnnxForm, save_graph
from fce_core.inference.predictor import Predictor

TOLERANCE = 1e-3


def export_bundle(bundle: Bundle, folder: Path) -> None:
    """With its weights, and in the present format whichever it was read from."""
    folder.mkdir(parents=True, exist_ok=True)
    for encoder in bundle.encoders:
        shutil.copyfile(encoder.weights_file(), folder / weights_name(encoder.spec.weights))
    write_bundle(bundle, lambda name, data: (folder / name).write_bytes(data))


def write_onnx(model: Predictor, file: Path) -> float:
    """Fitted images (N, H, W, 3) of bytes in, the served probabilities out.

    Returns the largest difference from the bundle on some drawn images, having checked it.
    """
    bundle = model.bundle
    size, rng = bundle.encoders[0].spec.transform.size, np.random.default_rng(0)
    pixels = np.array(
        [
            draw_tissue(rng, (size.width, size.height), atypia, np.ones(2), size.height / 128)
            for atypia in (0, 0.5, 1)
        ]
    )
    save_graph(bundle, pixels[:2], file)

    exact = {e: e.in_precision("float32").embed(pixels, CPU) for e in bundle.encoders}
    expected = model.probabilities([Bags.of_one(exact[fold.encoder]) for fold in bundle.folds])
    onnxruntime.disable_telemetry_events()
    (actual,) = onnxruntime.InferenceSession(file).run(None, {"images": pixels})
    if not (difference := float(np.abs(actual - expected).max())) <= TOLERANCE:
        file.unlink()
        raise NoOnnxForm(f"its probabilities would differ from the bundle's by {difference:.2g}")
    return difference
