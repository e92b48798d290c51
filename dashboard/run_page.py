"""One run: its scores, curves and report."""

from functools import partial

import streamlit as st
from streamlit.navigation.page import StreamlitPage

from fce_core.evaluation import wording
from fce_core.evaluation.predictions import SERVED
from fce_core.markdown import markdown_table, plain
from fce_core.pipeline.report import write_report
from fce_core.pipeline.summaries import summarise
from fce_core.reporting.report import run_charts
from fce_core.storage.evaluations import load_predictions
from fce_core.storage.runs import find_run
from fce_core.storage.store import Store, open_store


def show() -> None:
    store = open_store()
    run = summarise(store, st.query_params.get("run", "latest"))
    st.title(plain(f"{run.recipe.name} on {run.dataset_name}"), anchor=False)
    for caution in run.cautions():
        st.warning(plain(caution))
    if run.error:
        st.error(plain(run.error))
    scores, about = st.columns([2, 3], gap="large")
    facts = [("Status", run.status), ("Images", run.split_text()), *run.facts()]
    about.markdown(markdown_table([("Run", run.run), *facts]))
    if run.evaluation is None:
        scores.info("This run has no scores yet.")
        return

    scores.markdown(
        plain(f"{wording.test_set_text(run.evaluation)}. Protocol: {run.protocol_note}.")
    )
    scores.markdown(markdown_table(wording.headline_table(run.evaluation)))
    about.download_button(
        "Download the report", partial(_report, store, run.run), f"{run.run}.html"
    )
    with st.container(horizontal=True):
        for chart in run_charts(run, load_predictions(store, find_run(store, run.run))[SERVED]):
            st.vega_lite_chart(spec=chart | {"width": 280, "height": 320}, width=280)
    for title, table in wording.detail_tables(run.evaluation):
        st.subheader(title, anchor=False)
        st.markdown(markdown_table(table))


def _report(store: Store, run: str) -> bytes:
    return store.artifacts.path(write_report(store, run)).read_bytes()


def page() -> StreamlitPage:
    return st.Page(show, title="Run", url_path="run")
