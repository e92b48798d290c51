"""Predicting a batch of images with a stored model, into a stored CSV file."""

import uuid
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from fce_core.csv_text import to_csv
from fce_core.data.archives import is_archive
from fce_core.data.sources import opened
from fce_core.device_locks import reserved
from fce_core.errors import FceError
from fce_core.inference.answers import Prediction, answer_table
from fce_core.loading import load_model
from fce_core.pipeline.sources import local_copy
from fce_core.storage.datasets import find_preparation
from fce_core.storage.store import Store


@dataclass(frozen=True)
class Batch:
    run: str
    answers: list[Prediction]
    address: str  # of the CSV file


def predict_batch(
    store: Store, data: str | None, model: str | None, head: str | None, sensitivity: float | None
) -> Batch:
    predictor = load_model(model)
    data = data or find_preparation(store, "latest").source
    with local_copy(store, data) as path, ExitStack() as stack:
        if not path.exists():
            raise FceError(f"There is no file or folder {data} on this worker.")
        if is_archive(path):
            path = stack.enter_context(opened(path, store.scratch))
        (predictor.device,) = stack.enter_context(reserved("auto"))
        root = path if path.is_dir() else path.parent
        answers = [
            replace(answer, path=Path(answer.path or "").relative_to(root).as_posix())
            for answer in predictor.predict(path, head, sensitivity)
        ]
    if not answers:
        raise FceError(f"There are no images in {data}.")
    key = f"batches/{uuid.uuid4().hex[:12]}.csv"
    store.artifacts.write(key, to_csv(answer_table(answers, predictor.classes)).encode("utf-8-sig"))
    return Batch(predictor.bundle.run, answers, store.artifacts.address(key))
