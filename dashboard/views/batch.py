"""The answers of one batch prediction. Its flow run in Prefect links here."""

import csv

import streamlit as st

from dashboard import widgets
from fce_core.storage.batches import batch_file
from fce_core.storage.store import open_store
from fce_core.text.phrases import counted

_ROWS_SHOWN = 1000


def show() -> None:
    batch = st.query_params.get("batch", "")
    file = batch_file(open_store(), batch)
    with file.open(encoding="utf-8-sig", newline="") as text:
        header, *rows = csv.reader(text)
    shown = f", of which the first {_ROWS_SHOWN:,} are shown" if len(rows) > _ROWS_SHOWN else ""
    widgets.heading(f"Batch {batch}", f"{counted(len(rows), 'answer')}{shown}.")
    st.download_button(
        "Download all as CSV",
        lambda: batch_file(open_store(), batch).read_bytes(),
        f"batch-{batch}.csv",
        type="primary",
    )
    widgets.table([header, *rows[:_ROWS_SHOWN]])
