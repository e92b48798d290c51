"""Trying one model or several on images. Uploads stay in memory, and go with the browser's tab."""

import io
from dataclasses import dataclass, replace

import streamlit as st

from dashboard import pictures, widgets
from fce_core.data.sampling import evenly
from fce_core.evaluation.predictions import SERVED
from fce_core.inference.decisions import Prediction, brief_table, prediction_rows
from fce_core.reporting.charts import probability_chart
from fce_core.runtime.errors import FceError
from fce_core.storage import registry
from fce_core.storage.datasets import image_path
from fce_core.storage.evaluations import load_predictions
from fce_core.storage.listing import ListedRun, list_runs
from fce_core.storage.runs import default_run, find_run
from fce_core.storage.store import Store, open_store
from fce_core.text.csv_text import to_csv
from fce_core.text.markdown import plain

_MOST_MODELS = 3
_MOST_IMAGES = 500
_NOTICES = {"ok": st.info, "uncertain": st.warning, "rejected": st.error, "error": st.error}


@dataclass(frozen=True)
class _Given:
    key: str
    name: str
    data: bytes


def show() -> None:
    store = open_store()
    if not (runs := {run.run: run for run in list_runs(store) if run.status == "finished"}):
        st.info(widgets.NO_RUNS)
        return
    names = {
        version.run: f"{model.name}@{version.aliases[0] if version.aliases else version.version}"
        for model in registry.list_models(store)
        for version in model.versions
    }
    try:
        champion = [run for run in [default_run(store).id] if run in runs]
    except FceError:  # there is no model, or there are several and no default
        champion = []
    left, right = st.columns([3, 2], gap="large")
    with right:
        chosen = st.multiselect(
            "Models",
            runs,
            champion,
            format_func=lambda run: f"{names.get(run, run)} · {runs[run].recipe}",
            max_selections=_MOST_MODELS,
        )
        if not chosen:
            st.info("Choose a model. The Models page can make one the default.")
        examples = _examples(store, chosen[0]) if chosen else {}
        example = st.selectbox(
            "Or an example from its test split", examples, None, placeholder="Pick one"
        )
        options = st.container(horizontal=True, vertical_alignment="bottom")
        sensitivity = options.number_input(
            "Target sensitivity", 0.5, 1.0, None, 0.01, placeholder="The model's own threshold"
        )
        one_patient = options.checkbox("All from one patient")
    with left:
        uploads = st.file_uploader(
            "H&E images: PNG, JPEG, TIFF, BMP or WebP", accept_multiple_files=True
        )
        st.caption("FCE is research software, not a medical device. Uploads are not kept.")

    given = [_Given(upload.file_id, upload.name, upload.getvalue()) for upload in uploads]
    if example and not given:
        given = [
            _Given(examples[example], example, image_path(store, examples[example]).read_bytes())
        ]
    if len(given) > _MOST_IMAGES:
        st.error(f"This page takes {_MOST_IMAGES} images at once. For more, use `fce predict`.")
    elif given and chosen:
        shown = given[0]
        if len(given) > 1:
            shown = given[
                st.selectbox(
                    "Look closely at", range(len(given)), format_func=lambda i: given[i].name
                )
            ]
        for column, run in zip(st.columns(len(chosen), gap="large"), chosen, strict=True):
            with column, widgets.messages():
                _about(names.get(run, run), runs[run])
                predictions = [_closely(run, shown, sensitivity, wide=len(chosen) == 1)]
                if len(given) > 1:
                    predictions = _together(run, given, sensitivity, one_patient)
                table = to_csv(prediction_rows(predictions, pictures.model(run).classes))
                name = f"predictions-{run}.csv"
                st.download_button("Download as CSV", table.encode("utf-8-sig"), name, key=name)
    elif chosen:
        st.session_state.pop("predictions", None)
        pictures.model(chosen[0]).warm_up()


def _examples(store: Store, run: str) -> dict[str, str]:
    """A digest for one image of each of a few test patients."""
    samples = load_predictions(store, find_run(store, run))[SERVED].samples
    each = list({sample.group: sample for sample in samples}.values())
    return {f"{s.file_name} ({s.label})": s.digest for s in each[evenly(each, 12)]}


def _about(name: str, run: ListedRun) -> None:
    widgets.heading(
        name, f"Balanced accuracy {run.score_text} on {run.data_text}; {run.protocol_note}."
    )


def _closely(run: str, image: _Given, sensitivity: float | None, wide: bool) -> Prediction:
    model = pictures.model(run)
    explanation = model.explain(io.BytesIO(image.data), sensitivity=sensitivity)
    _notice(prediction := replace(explanation.prediction, path=image.name))
    if explanation.view and prediction.probabilities:
        seen, heat, odds = st.columns(3) if wide else [*st.columns(2), st.container()]
        seen.image(pictures.small(explanation.view), "What the model saw", width="stretch")
        overlay = pictures.small(explanation.overlay())
        heat.image(overlay, "Yellow spoke for the prediction", width="stretch")
        odds.vega_lite_chart(spec=probability_chart(prediction.probabilities), width="stretch")
        if threshold := model.decision_rule(sensitivity=sensitivity).threshold_text():
            odds.caption(plain(f"Threshold: {threshold}."))
        st.markdown("**The most similar training images**")
        for column, similar in zip(st.columns(6 if wide else 4), explanation.similar, strict=False):
            column.image(pictures.thumbnail(similar.digest), plain(similar.label), width="stretch")
    return prediction


def _together(
    run: str, given: list[_Given], sensitivity: float | None, one_patient: bool
) -> list[Prediction]:
    # Remembered for this tab only, so that picking another image does not classify all again.
    known, model = st.session_state.setdefault("predictions", {}), pictures.model(run)
    if new := [image for image in given if (run, sensitivity, image.key) not in known]:
        with st.spinner("Classifying"):
            found = model.predict([io.BytesIO(image.data) for image in new], None, sensitivity)
        for image, prediction in zip(new, found, strict=True):
            known[run, sensitivity, image.key] = replace(prediction, path=image.name)
    predictions = [known[run, sensitivity, image.key] for image in given]
    st.markdown("**All the images**")
    if one_patient:
        _notice(model.decision_rule(sensitivity=sensitivity).combine(predictions, "The patient"))
    widgets.table(brief_table(predictions))
    return predictions


def _notice(prediction: Prediction) -> None:
    verdict = {"rejected": "rejected", "error": "cannot be read"}.get(prediction.status)
    if prediction.label and prediction.probabilities:
        lean = "uncertain, leaning to " if prediction.status == "uncertain" else ""
        verdict = f"{lean}{prediction.label} ({prediction.probabilities[prediction.label]:.0%})"
    reason = prediction.reason or ""
    second_line = f"  \n{plain(reason[0].upper() + reason[1:])}." if reason else ""
    notice = _NOTICES[prediction.status]
    notice(f"{plain(prediction.path or '')}: **{plain(verdict or '')}**{second_line}")
