"""Writing a run's report to the store."""

from functools import partial

from fce_core.evaluation.predictions import SERVED
from fce_core.pipeline.summaries import summarise
from fce_core.reporting.report import render_report
from fce_core.storage import activity, datasets, runs
from fce_core.storage.evaluations import load_predictions
from fce_core.storage.keys import REPORT, run_key
from fce_core.storage.store import Store


def write_report(store: Store, reference: str) -> str:
    """Returns the report's key."""
    run = runs.find_run(store, reference)
    predictions = load_predictions(store, run)[SERVED]
    audit = datasets.get_preparation(store, run.preparation_id).audit
    locate = partial(datasets.image_paths, store)
    with activity.locked(store, run.id):
        html = render_report(summarise(store, run.id), audit, predictions, locate)
        store.artifacts.write(key := run_key(run.id, REPORT), html.encode())
    return key
