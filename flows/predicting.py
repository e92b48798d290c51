"""Predicting a folder or a bucket prefix."""

from collections import Counter

from prefect import flow

from fce_core.inference.answers import brief_table
from fce_core.phrases import listing
from fce_core.recipes.recipe import Head
from fce_core.storage.store import open_store
from flows.showing import show_text

_ROWS_SHOWN = 200


@flow(name="predict-batch")
def predict_batch(
    data: str | None = None,
    model: str | None = None,
    head: Head | None = None,
    sensitivity: float | None = None,
) -> str:
    """Classify every image under a path. Returns the address of the CSV file of answers.

    Args:
        data: An image, a folder, an archive or an s3:// prefix. By default, the source of the
            dataset that was prepared last.
        model: A run's id or model@alias. By default, the champion.
        head: A head in place of the one that the model serves.
        sensitivity: For two classes: move the threshold to aim at this, such as 0.95.
    """
    from fce_core.pipeline.predict import predict_batch

    batch = predict_batch(open_store(), data, model, head, sensitivity)
    counts = Counter(answer.status for answer in batch.answers)
    show_text(
        f"Answers of run {batch.run}",
        f"{listing(f'{n:,} {status}' for status, n in counts.items())}. All are in {batch.address}",
        table=brief_table(batch.answers[:_ROWS_SHOWN]),
    )
    return batch.address
