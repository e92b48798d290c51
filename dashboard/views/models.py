"""The registry: versions, promotion, rollback and retraining."""

import streamlit as st

from dashboard import widgets
from fce_core.markdown import plain
from fce_core.phrases import counted
from fce_core.storage import registry
from fce_core.storage.listing import list_runs
from fce_core.storage.store import open_store

_BY_HAND = "by hand, in the dashboard"


def show() -> None:
    store = open_store()
    if not (models := {model.name: model for model in registry.list_models(store)}):
        st.info(widgets.NO_RUNS)
        return
    model = models[widgets.linked_choice("Model", "model", {name: name for name in models})]
    if done := st.session_state.pop("done", None):
        st.success(plain(done))
    widgets.table(registry.version_table([model], list_runs(store)))

    champion = model.aliases.get(registry.CHAMPION)
    promote, back, again = (
        column.container(border=True, height="stretch") for column in st.columns(3)
    )
    with promote, widgets.messages():
        others = [v.version for v in reversed(model.versions) if v.run and v.version != champion]
        st.markdown("**Promote** a version to champion, without the gate.")
        version = st.selectbox(
            "Version", others, None, placeholder="Choose a version", disabled=not others
        )
        reason = st.text_input("Reason", placeholder=_BY_HAND) or _BY_HAND
        if st.button("Promote", disabled=version is None) and version:
            registry.promote(store, model.name, version, reason)
            _done(model.name, version)
    with back, widgets.messages():
        earlier = model.previous()
        st.markdown("**Roll back** to the champion before this one.")
        if st.button(
            f"Roll back to version {earlier}" if earlier else "Roll back", disabled=not earlier
        ):
            _done(model.name, registry.roll_back(store, model.name, _BY_HAND))
    with again, widgets.messages():
        st.markdown("**Retrain** on the source as it is now. The result must pass the gate.")
        if st.button("Retrain"):
            from flows.deployments import start_retraining

            link, workers = start_retraining(model.name)
            st.success("Retraining is scheduled.")
            if not workers:
                st.warning("No worker is online, so it will wait. Run `fce worker`.")
            st.link_button("Follow it in Prefect", link)

    widgets.heading(
        "History", f"The gate has read held-out scores {counted(model.held_out_reads, 'time')}."
    )
    widgets.table(model.history_table())


def _done(name: str, version: int) -> None:
    st.session_state["done"] = f"Version {version} is now the champion of {name}."
    st.rerun()
