"""The script that Streamlit runs for every page."""

import streamlit as st

from dashboard import run_page, runs_page
from dashboard.access import is_admitted
from fce_core.errors import FceError
from fce_core.markdown import plain

st.set_page_config(page_title="FCE", layout="wide")
page = st.navigation(
    [
        st.Page(runs_page.show, title="Runs", url_path="runs", default=True),
        run_page.page(),
    ],
    position="top",
)
try:
    if is_admitted():
        page.run()
except FceError as error:
    st.error(plain(str(error)))
