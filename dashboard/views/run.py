"""One run: its full evaluation, its patients, its mistakes and its report."""

from functools import partial

import streamlit as st
from PIL import Image

from dashboard import pictures, widgets
from fce_core.evaluation.predictions import SERVED, PredictionTable
from fce_core.pipeline.report import write_report
from fce_core.pipeline.summaries import summarise
from fce_core.reporting import wording
from fce_core.reporting.charts import learning_chart
from fce_core.reporting.report import run_charts, worst_mistakes
from fce_core.reporting.summary import RunSummary
from fce_core.storage.activity import ACTIVE
from fce_core.storage.evaluations import load_predictions
from fce_core.storage.listing import list_runs
from fce_core.storage.progress import active_progress
from fce_core.storage.runs import find_run
from fce_core.storage.store import open_store
from fce_core.text.markdown import plain


def show() -> None:
    store = open_store()
    if not (runs := list_runs(store)):
        st.info(widgets.NO_RUNS)
        return
    choice, download = st.columns([4, 1], vertical_alignment="bottom")
    with choice:
        run = summarise(
            store, widgets.linked_choice("Run", "run", {r.run: widgets.run_title(r) for r in runs})
        )
    if run.error:
        st.error(plain(run.error))
    if cautions := list(run.cautions()):
        st.warning("  \n".join(map(plain, cautions)))
    if run.evaluation is None:
        st.info(f"This run has no scores yet. Its status is {run.status}.")
        if run.status in ACTIVE:
            _progress(run.run)
        _about(run)
        widgets.charts(
            learning_chart(run.histories(), m) for m in ("loss", "accuracy") if run.history
        )
        return

    report = partial(_report, run.run)
    download.download_button("Download the report", report, f"{run.run}.html", width="stretch")
    predictions = load_predictions(store, find_run(store, run.run))[SERVED]
    scores, details, patients, mistakes, recipe = st.tabs(
        ["Scores", "By class, head and magnification", "By patient", "Mistakes", "Recipe"],
        on_change="rerun",
    )
    with scores:
        left, right = st.columns([2, 3], gap="large")
        with left:
            st.markdown(
                plain(f"On {wording.test_set_text(run.evaluation)}. Protocol: {run.protocol_note}.")
            )
            widgets.table(wording.headline_table(run.evaluation))
        with right:
            _about(run)
            st.markdown(plain(wording.answered_text(run.evaluation)))
        if run.external_evaluations:
            widgets.heading("On other datasets")
            widgets.table(wording.external_table(run.external_evaluations))
        widgets.charts(run_charts(run, predictions))
    with details:
        for title, table in wording.detail_tables(run.evaluation) if details.open else ():
            widgets.heading(title)
            widgets.table(table)
    with patients:
        if not run.evaluation.votes:
            st.info("This dataset has no patient ids.")
        elif patients.open:
            st.caption("The majority vote over each patient's images, worst first.")
            widgets.table(wording.patient_table(run.evaluation))
    with mistakes:
        if mistakes.open:
            _mistakes(run, predictions)
    with recipe:
        if recipe.open:
            fields = run.recipe.in_effect() | {"dataset version": run.dataset} | run.environment
            widgets.table(
                [["Field", "Value"], *([key, str(value)] for key, value in fields.items())]
            )


@st.fragment(run_every=3)
def _progress(run: str) -> None:
    with widgets.messages():
        if not (found := [each for each in active_progress(open_store()) if each.run == run]):
            st.rerun()
        st.progress(found[0].fraction, plain(str(found[0])))


def _about(run: RunSummary) -> None:
    widgets.table([("Status", run.status_text), ("Images", run.split_text()), *run.facts()])


def _mistakes(run: RunSummary, predictions: PredictionTable) -> None:
    if not (worst := worst_mistakes(predictions, 8)):
        st.success("No test image was misclassified.")
        return
    st.caption("The surest wrong answers. Yellow marks what spoke for the wrong answer.")
    for start in range(0, len(worst), 2):
        for column, mistake in zip(st.columns(2, gap="large"), worst[start:], strict=False):
            sample, (left, right) = mistake.sample, column.columns(2)
            left.image(pictures.thumbnail(sample.digest), width="stretch")
            if heat := _heat(run.run, mistake.fold, sample.digest, mistake.predicted):
                right.image(heat, width="stretch")
            verdict = f"{sample.label}, called {mistake.predicted} at {mistake.confidence:.2f}"
            column.caption(f"**{plain(verdict)}**  \n{plain(sample.file_name)}")


@st.cache_resource(max_entries=64, show_spinner=False)
def _heat(run: str, fold: int, digest: str, predicted: str) -> Image.Image | None:
    """From the fold that made the mistake, not from the ensemble, which trained on the image."""
    explanation = pictures.model(run).only_fold(fold).explain(pictures.stored_image(digest))
    return pictures.small(explanation.overlay()) if explanation.view else None


def _report(run: str) -> bytes:
    store = open_store()
    return store.artifacts.path(write_report(store, run)).read_bytes()
