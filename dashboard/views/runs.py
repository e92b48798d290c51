"""Every run, with filters."""

from typing import Any

import streamlit as st

from dashboard import widgets
from dashboard.navigation import page
from fce_core.storage.listing import ListedRun, list_runs
from fce_core.storage.progress import active_progress
from fce_core.storage.store import open_store
from fce_core.text.markdown import plain
from fce_core.text.phrases import counted

_FILTERS = {
    "Dataset": "dataset_name",
    "Protocol": "protocol",
    "Status": "status_text",
    "Study": "study",
}
_REFRESH_SECONDS = 3
_MOST_BARS = 6


def show() -> None:
    if not (runs := list_runs(open_store())):
        st.info(widgets.NO_RUNS)
        return
    if active := {run.run for run in runs if run.status in ("queued", "running")}:
        _progress(active)

    search, *columns = st.columns([2, 1, 1, 1, 1])
    words = search.text_input("Search", placeholder="A run, recipe or dataset").lower().split()
    shown = [run for run in runs if all(w in widgets.run_title(run).lower() for w in words)]
    for column, (title, field) in zip(columns, _FILTERS.items(), strict=True):
        values = sorted({getattr(run, field) for run in runs} - {None})
        if wanted := column.selectbox(title, values, None, placeholder="Any", disabled=not values):
            shown = [run for run in shown if getattr(run, field) == wanted]

    actions = st.container(horizontal=True, vertical_alignment="center")
    table = st.dataframe(
        [_row(run) for run in shown],
        hide_index=True,
        on_select="rerun",
        height=min(560, 38 + 35 * max(1, len(shown))),
        placeholder="",
        column_config={
            "Balanced accuracy": st.column_config.NumberColumn(format="%.3f"),
            "Started (UTC)": st.column_config.DatetimeColumn(format="YYYY-MM-DD HH:mm"),
        },
    )
    picked = [shown[row] for row in table["selection"]["rows"] if row < len(shown)]
    ids = [run.run for run in picked]
    if actions.button("Open", disabled=len(ids) != 1):
        st.switch_page(page("run"), query_params={"run": ids[0]})
    if actions.button("Compare", disabled=len(ids) < 2):
        st.switch_page(page("compare"), query_params={"run": ids})
    actions.caption(
        f"{counted(len(shown), 'run')}. Tick one to open it, or several to compare them."
    )
    st.caption(
        "Scores are on the test split, with the weights of the best epoch. Runs under different "
        "protocols or on different data cannot be ranked by them; Compare says when two can."
    )
    for run in [run for run in shown if run.error][:3]:
        st.error(plain(f"{run.run} ({run.recipe}) {run.status}: {run.error}"))


def _row(run: ListedRun) -> dict[str, Any]:
    return {
        "Run": run.run,
        "Status": run.status_text,
        "Recipe": run.recipe,
        "Dataset": run.data_text,
        "Balanced accuracy": run.metrics.get("balanced_accuracy"),
        "95% interval": run.interval_text,
        "Protocol": run.protocol_note,
        "Started (UTC)": run.created_at.replace(tzinfo=None),
    }


@st.fragment(run_every=_REFRESH_SECONDS)
def _progress(active: set[str]) -> None:
    with widgets.messages():
        now = active_progress(open_store())
        if {progress.run for progress in now} != active:
            st.rerun()
        for progress in now[:_MOST_BARS]:
            st.progress(progress.fraction, plain(str(progress)))
        if len(now) > _MOST_BARS:
            st.caption(f"{len(now) - _MOST_BARS} more are running or queued.")
