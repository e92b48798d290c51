"""Predicting a folder or a bucket prefix."""

from collections import Counter

from prefect import flow

from fce_core.inference.decisions import brief_table
from fce_core.recipes.sections import HeadName
from fce_core.storage.store import open_store
from fce_core.text.phrases import listing
from flows.requests import as_request, current_request
from flows.showing import note, show_link, show_text

_ROWS_SHOWN = 200


@flow(name="predict-batch")
@as_request()
def predict_batch(
    data: str | None = None,
    model: str | None = None,
    head: HeadName | None = None,
    sensitivity: float | None = None,
) -> str:
    """Classify every image under a path. Returns the address of the CSV file of predictions.

    Args:
        data: An image, a folder, an archive, an s3:// prefix, or a dataset's name for its source.
            If unset, the source of the dataset that was prepared last.
        model: A run's id, name@alias or a bundle's folder. If unset, the default model.
        head: A head in place of the one that the model serves.
        sensitivity: For two classes: move the threshold to aim at this, such as 0.95.
    """
    from fce_core.pipeline import predict

    request, store = current_request(), open_store()
    model = request.once("model", lambda: predict.find_model(store, model, request.asked_at))
    source = request.once("data", lambda: predict.find_source(store, data, request.asked_at))
    note(f"Classifying {source} with the model {model}.")
    batch = predict.predict_batch(store, source, str(model), head, sensitivity)

    counts = Counter(found.status for found in batch.predictions)
    paragraphs = [f"{listing(f'{n:,} {status}' for status, n in counts.items())}."]
    if len(batch.predictions) > _ROWS_SHOWN:
        paragraphs.append(f"This table has the first {_ROWS_SHOWN} of {len(batch.predictions):,}.")
    paragraphs.append(f"Download them all from the dashboard, or with: fce batch {batch.id}")
    show_link("Download the answers", "batch", batch=batch.id)
    show_text(
        f"Answers of run {batch.run}",
        *paragraphs,
        table=brief_table(batch.predictions[:_ROWS_SHOWN]),
    )
    return batch.address
