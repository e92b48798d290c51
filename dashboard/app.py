"""The script that Streamlit runs for every page."""

import streamlit as st

from dashboard.access import is_admitted
from dashboard.navigation import LINKED_TITLES, TITLES, page
from dashboard.widgets import messages

st.set_page_config(page_title="FCE", layout="wide")
st.html("<style>.block-container {padding: 4.5rem 3rem 4rem}</style>")
chosen = st.navigation([page(name) for name in TITLES | LINKED_TITLES], position="top")
with messages():
    if is_admitted():
        chosen.run()
