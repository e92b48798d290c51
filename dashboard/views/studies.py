"""A study's table and plot."""

import streamlit as st

from dashboard import widgets
from fce_core.storage.store import open_store
from fce_core.storage.studies import list_studies, load_study_result
from fce_core.studies import tables
from fce_core.studies.plot import study_chart
from fce_core.text.markdown import plain


def show() -> None:
    store = open_store()
    if not (studies := list_studies(store)):
        st.info("There are no studies yet. In a terminal, run `fce study leakage DATA`.")
        return
    titles = {str(number): f"{name} · {when:%Y-%m-%d %H:%M} UTC" for number, name, when in studies}
    result = load_study_result(store, int(widgets.linked_choice("Study", "study", titles)))
    st.markdown(plain(" ".join(tables.caption(result))))
    widgets.table(tables.table(result, result.rows))
    with st.container(horizontal=True):
        for suffix, title in (("csv", "CSV"), ("md", "Markdown"), ("tex", "LaTeX")):
            content = tables.FORMATS[suffix](result, result.rows)
            st.download_button(f"Download as {title}", content, f"study.{suffix}")
    chart = study_chart(result)
    st.vega_lite_chart(spec=chart | {"height": chart["height"] + 170}, width=900)
    if result.class_rows:
        widgets.heading("By class")
        widgets.table(tables.table(result, result.class_rows))
