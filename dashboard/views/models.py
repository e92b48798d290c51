"""The registry: versions, promotion, rollback and retraining."""

import streamlit as st

from dashboard import widgets
from fce_core.pipeline.promoting import promote_by_hand
from fce_core.pipeline.retrain import find_champion, intention
from fce_core.storage import registry
from fce_core.storage.listing import list_runs, version_table
from fce_core.storage.store import Store, open_store
from fce_core.text.markdown import plain
from fce_core.text.phrases import counted

_BY_HAND = "by hand, in the dashboard"
_MOST_SHOWN = 3  # of the versions that are waiting


def show() -> None:
    store = open_store()
    if not (models := {model.name: model for model in registry.list_models(store)}):
        st.info(widgets.NO_RUNS)
        return
    model = models[widgets.linked_choice("Model", "model", {name: name for name in models})]
    if done := st.session_state.pop("done", None):
        st.success(plain(done))
    widgets.table(version_table([model], list_runs(store)))

    if len(models) > 1:
        _default(store, model)
    undecided = [entry.version for entry in reversed(model.versions) if entry.waiting]
    for waiting in undecided[:_MOST_SHOWN]:
        _decide(store, model, waiting)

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
            promote_by_hand(store, model.run(str(version)), reason)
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
        if champion:
            st.caption(plain(intention(store, find_champion(store, model.name))))
        if st.button("Retrain", disabled=not champion):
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


def _default(store: Store, model: registry.Model) -> None:
    if model.is_chosen_default:
        st.caption("This is the default model, which predicts when none is named.")
    elif st.button("Make this the default model", disabled=registry.CHAMPION not in model.aliases):
        registry.choose_default(store, model.name)
        st.rerun()


def _decide(store: Store, model: registry.Model, version: int) -> None:
    decision = model.decision(version)
    assert decision
    with st.container(border=True), widgets.messages():
        st.markdown(f"**Version {version} is waiting for your decision.**")
        st.markdown(plain(f"{decision.reason[0].upper()}{decision.reason[1:]}."))
        buttons = st.container(horizontal=True)
        if buttons.button(f"Make version {version} the champion"):
            promote_by_hand(store, model.run(str(version)), _BY_HAND)
            _done(model.name, version)
        if buttons.button(f"Refuse version {version}"):
            registry.refuse(store, model.name, version, _BY_HAND)
            st.rerun()


def _done(name: str, version: int) -> None:
    st.session_state["done"] = f"Version {version} is now the champion of {name}."
    st.rerun()
