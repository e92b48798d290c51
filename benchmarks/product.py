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
from fce_core.data.stain import StainReference
from fce_core.encoders.transform import InputSize, Transform
from fce_core.pipeline.encoders import make_encoders
from fce_core.pipeline.heads import fit_heads
from fce_core.pipeline.prepare import prepare
from fce_core.pipeline.start import plan_run, start_run
from fce_core.runtime.allocator import keep_freed_memory
from fce_core.runtime.devices import choose_device
from fce_core.storage import runs
from fce_core.storage.store import open_store
from fce_core.training.acceleration import lab_conversion


def training_rate(recipe: str, folder: Path, settings: dict[str, Any]) -> tuple[float, str]:
    """Images a second in the last epoch of a real run, and that run."""
    store = open_store()
    plan = plan_run(store, prepare(store, str(folder)), load_recipe(recipe, **settings))
    make_encoders(store, run := start_run(store, plan, owner=uuid.uuid4().hex))
    last = runs.load_epochs(store, run)[-1]
    return last.train_images / last.train_seconds, run


def prediction_rates(run: str, paths: list[Path]) -> tuple[float, float]:
    """Images a second, together and one by one, with the allocator as `fce predict` has it."""
    keep_freed_memory()
    fit_heads(open_store(), run)
    model = load_model(run)
    assert all(prediction.probabilities for prediction in model.predict(paths[:8]))
    each = statistics.median(seconds(partial(model.predict, path)) for path in paths[:31])
    together = min(seconds(partial(model.predict, paths)) for _ in WORKERS)  # as theirs
    return len(paths) / together, 1 / each


def reinhard_rate(paths: list[Path]) -> float:
    """As training does it."""
    keep_freed_memory()
    device, size = choose_device(), InputSize(height=460, width=700)
    images, lab = np.stack([size.fit(decode(path)) for path in paths]), lab_conversion(device)
    stain = StainReference.standard("reinhard")
    transform = Transform(size=size, crop=None, mean=(0, 0, 0), std=(1, 1, 1), stain=stain)
    times = [seconds(lambda: transform.colours(images, device, lab).sum().item()) for _ in range(3)]
    return len(paths) / min(times)
