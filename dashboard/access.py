"""The password that guards every page."""

import secrets
import time

import streamlit as st

from fce_core.errors import FceError
from fce_core.settings import read_settings


def require_password_beyond_loopback(host: str | None) -> None:
    if host not in ("127.0.0.1", "localhost", "::1") and not read_settings().dashboard_password:
        raise FceError(
            "Beyond loopback the dashboard needs a password. Set FCE_DASHBOARD_PASSWORD."
        )


def is_admitted() -> bool:
    """Whether this browser session may see a page. If not, it is shown the sign-in form."""
    require_password_beyond_loopback(st.get_option("server.address"))
    password = read_settings().dashboard_password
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
