"""The password that guards every page."""

import secrets
import time

import streamlit as st

from dashboard.serve import LOOPBACK
from fce_core.runtime.errors import FceError
from fce_core.runtime.settings import read_settings


def is_admitted() -> bool:
    """Whether this browser session may see a page. If not, it is shown the sign-in form."""
    password = read_settings().dashboard_password
    if password is None and st.get_option("server.address") not in LOOPBACK:
        raise FceError(
            "Beyond loopback the dashboard needs a password. Set FCE_DASHBOARD_PASSWORD."
        )
    if password is None or st.session_state.get("admitted"):
        return True
    with st.form("sign in", width=420):
        typed = st.text_input("Password", type="password")
        submitted = st.form_submit_button("Sign in", type="primary")
    if submitted and secrets.compare_digest(typed.encode(), password.get_secret_value().encode()):
        st.session_state["admitted"] = True
        st.rerun()
    if submitted:
        time.sleep(1)
        st.error("That is not the password.")
    return False
