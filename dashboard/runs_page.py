"""The list of runs."""

import streamlit as st

from dashboard import run_page
from fce_core.storage.listing import list_runs
from fce_core.storage.store import open_store


def show() -> None:
    st.title("Runs")
    if not (runs := list_runs(open_store())):
        st.info("There are no runs yet. Try `fce demo`, or `fce run DATA`.")
        return
    st.caption("Pick a row to open it. Scores under different protocols cannot be ranked together.")
    rows = [
        {
            "Run": run.run,
            "Started (UTC)": f"{run.created_at:%Y-%m-%d %H:%M}",
            "Status": run.status_text,
            "Recipe": run.recipe,
            "Dataset": run.data_text,
            "Balanced accuracy (95% interval)": run.score_text,
            "Protocol": run.protocol_note,
        }
        for run in runs
    ]
    table = st.dataframe(rows, hide_index=True, on_select="rerun", selection_mode="single-row")
    for row in table["selection"]["rows"]:
        st.switch_page(run_page.page(), query_params={"run": runs[row].run})
