"""Predicting a batch of images with a stored model, into a stored CSV file."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from fce_core.data.archives import is_archive
from fce_core.data.sources import opened
from fce_core.inference.decisions import Prediction, prediction_rows
from fce_core.pipeline.loading import bundle_folder, load_model
from fce_core.pipeline.sources import is_source, local_copy
from fce_core.runtime.device_locks import reserved
from fce_core.runtime.errors import FceError
from fce_core.storage.batches import batch_address, save_batch
from fce_core.storage.datasets import find_preparation
from fce_core.storage.runs import default_run, find_run
from fce_core.storage.store import Store
from fce_core.text.csv_text import to_csv


@dataclass(frozen=True)
class Batch:
    id: str
    run: str
    predictions: list[Prediction]
    address: str  # of the CSV file


def find_model(store: Store, reference: str | None, at: datetime | None) -> str:
    """A run's id, or a bundle's folder."""
    if not reference:
        return default_run(store, at).id
    return reference if bundle_folder(reference) else find_run(store, reference, at).id


def find_source(store: Store, data: str | None, at: datetime | None) -> str:
    """A path or a prefix as it is, and for a dataset's name, where that was read from."""
    if data and is_source(data):
        return data
    return find_preparation(store, data or "latest", at).source


def predict_batch(
    store: Store, data: str, model: str, head: str | None, sensitivity: float | None
) -> Batch:
    predictor = load_model(model)
    with local_copy(store, data) as path, ExitStack() as stack:
        if not path.exists():
            raise FceError(f"There is no file or folder {data} on this worker.")
        if is_archive(path):
            path = stack.enter_context(opened(path, store.scratch))
        (predictor.device,) = stack.enter_context(reserved("auto"))
        root = path if path.is_dir() else path.parent
        predictions = [
            replace(prediction, path=Path(prediction.path or "").relative_to(root).as_posix())
            for prediction in predictor.predict(path, head, sensitivity)
        ]
    if not predictions:
        raise FceError(f"There are no images in {data}.")
    batch = save_batch(store, to_csv(prediction_rows(predictions, predictor.classes)))
    return Batch(batch, predictor.bundle.run, predictions, batch_address(store, batch))
