"""The pages, by the name in their address."""

from importlib import import_module

import streamlit as st
from streamlit.navigation.page import StreamlitPage

TITLES = {
    "runs": "Runs",
    "compare": "Compare",
    "run": "Run",
    "studies": "Studies",
    "data": "Data",
    "predict": "Predict",
    "models": "Models",
}
# Reached by a link only.
LINKED_TITLES = {"batch": "Batch"}


def page(name: str) -> StreamlitPage:
    def show() -> None:
        # Imported when opened, since a page may itself link to others.
        import_module(f"dashboard.views.{name}").show()

    if name in LINKED_TITLES:
        return st.Page(show, title=LINKED_TITLES[name], url_path=name, visibility="hidden")
    return st.Page(show, title=TITLES[name], url_path=name, default=name == "runs")
