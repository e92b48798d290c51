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


def page(name: str) -> StreamlitPage:
    def show() -> None:
        # Imported when opened, since a page may itself link to others.
        import_module(f"dashboard.views.{name}").show()

    return st.Page(show, title=TITLES[name], url_path=name, default=name == "runs")
