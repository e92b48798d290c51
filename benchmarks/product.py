"""FCE's side of each row, through the functions that its flows and its users call."""

import statistics
import uuid
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.plain import WORKERS, seconds
from fce_core import load_model, load_recipe
from fce_core.data.decoding import decode
from fce_core.data.preprocessing import Canvas, Preprocessing
from fce_core.data.stain import StainReference
from fce_core.pipeline.hybrids import fit_hybrids
from fce_core.pipeline.prepare import prepare
from fce_core.pipeline.start import plan_run, start_run
from fce_core.pipeline.train import train
from fce_core.runtime.devices import choose_device
from fce_core.storage import runs
from fce_core.storage.store import open_store


def training_rate(recipe: str, folder: Path, settings: dict[str, Any]) -> tuple[float, str]:
    """Images a second in the last epoch of a real run, and that run."""
    store = open_store()
    plan = plan_run(store, prepare(store, str(folder)), load_recipe(recipe, **settings))
    train(store, run := start_run(store, plan, owner=uuid.uuid4().hex))
    last = runs.load_epochs(store, run)[-1]
    return last.train_images / last.train_seconds, run


def prediction_rates(run: str, paths: list[Path]) -> dict[str, tuple[float, float]]:
    """Images a second, together and one by one: at the run's precision, and at float32."""
    fit_hybrids(open_store(), run)
    model, rates = load_model(run), {}
    for precision in dict.fromkeys([model.precision(), "float32"]):
        model.bundle.precision = precision
        assert all(answer.probabilities for answer in model.predict(paths[:8]))
        each = statistics.median(seconds(partial(model.predict, path)) for path in paths[:31])
        together = min(seconds(partial(model.predict, paths)) for _ in WORKERS)  # as theirs
        rates[precision] = len(paths) / together, 1 / each
    return rates


def reinhard_rate(paths: list[Path]) -> float:
    device, canvas = choose_device(), Canvas(height=460, width=700)
    images = np.stack([canvas.fit(decode(path)) for path in paths])
    steps = Preprocessing(canvas=canvas, crop=None, mean=(0, 0, 0), std=(1, 1, 1))
    steps.stain = StainReference.fit("reinhard", [steps.colours(images[:1], device)])
    times = [seconds(lambda: steps.colours(images, device).sum().item()) for _ in range(3)]
    return len(paths) / min(times)
