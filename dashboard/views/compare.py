"""Two runs or more, side by side."""

from dataclasses import replace

import streamlit as st

from dashboard import pictures, widgets
from fce_core.data.sampling import evenly
from fce_core.evaluation.comparison import Pairing
from fce_core.evaluation.curves import curves
from fce_core.evaluation.predictions import PredictionTable
from fce_core.evaluation.scores import Evaluation, Scores
from fce_core.pipeline.comparing import Comparison, compare
from fce_core.reporting import charts, wording
from fce_core.reporting.summary import RunSummary
from fce_core.storage.listing import list_runs
from fce_core.storage.store import open_store
from fce_core.text.markdown import plain
from fce_core.text.phrases import counted

_MOST_RUNS = 6
_MOST_PICTURES = 12


def show() -> None:
    store = open_store()
    titles = {run.run: widgets.run_title(run) for run in list_runs(store) if run.metrics}
    if len(titles) < 2:
        st.info("Comparing takes two finished runs. Make one with `fce run DATA --recipe probe`.")
        return
    linked = st.query_params.get_all("run")
    if gone := [run for run in linked if run not in titles]:
        st.warning(plain(f"The link names {', '.join(gone)}, which has no scores in this store."))
    first = list(dict.fromkeys(run for run in linked if run in titles)) or list(titles)[1::-1]
    chosen = st.multiselect(
        "Runs. Each is set against the first, and this page's address reopens the view",
        titles,
        first[:_MOST_RUNS],
        format_func=titles.__getitem__,
        max_selections=_MOST_RUNS,
        key="compared",
    )
    st.query_params["run"] = chosen
    if len(chosen) < 2:
        st.info("Choose at least two runs.")
        return

    comparison = compare(store, chosen)
    evaluations = {run.run: run.evaluation for run in comparison.runs if run.evaluation}
    served = comparison.served
    if note := comparison.label_note():
        st.warning(plain(note))
    for pairing in comparison.pairs:
        notice = {"cannot_tell": st.info, "not_comparable": st.warning}.get(
            pairing.verdict, st.success
        )
        notice(plain(pairing.summary))
    overview, plots, parts, images = st.tabs(
        ["Scores and recipes", "Curves", "By magnification, class and head", "Where they disagree"],
        on_change="rerun",
    )
    with overview:
        _overview(comparison, evaluations)
    with plots:
        if plots.open:
            _plots(comparison, evaluations, served)
    with parts:
        if parts.open:
            _parts(evaluations)
    with images:
        for pairing in comparison.pairs if images.open else ():
            _disagreements(pairing, served)


def _overview(comparison: Comparison, evaluations: dict[str, Evaluation]) -> None:
    runs = comparison.runs
    rows = [
        ["", *evaluations],
        ["Protocol", *map(_protocol, runs)],
        ["Status", *(run.status_text for run in runs)],
        ["Scored on", *map(wording.test_set_text, evaluations.values())],
    ]
    for metric in (
        "balanced_accuracy",
        "accuracy",
        "sensitivity",
        "specificity",
        "auc",
        "calibration_error",
    ):
        values = (wording.with_interval(e.overall, metric, e.unit) for e in evaluations.values())
        rows.append([wording.metric_title(metric), *values])
    left, right = st.columns([3, 2], gap="large")
    with left:
        widgets.heading("Scores, with 95% intervals")
        widgets.table(rows)
        for pairing in (pairing for pairing in comparison.pairs if pairing.differences):
            widgets.heading("Paired difference")
            widgets.table(wording.difference_table(pairing))
    with right:
        widgets.heading("What differs")
        if differences := comparison.recipe_differences:
            widgets.table(
                [["Field", *evaluations], *([k, *map(str, v)] for k, v in differences.items())]
            )
        else:
            st.markdown("The recipes and the data are the same.")


def _protocol(run: RunSummary) -> str:
    return f"{run.protocol_note}, synthetic images" if run.synthetic else run.protocol_note


def _plots(
    comparison: Comparison, evaluations: dict[str, Evaluation], served: dict[str, PredictionTable]
) -> None:
    rocs = [
        replace(curve, name=run if evaluation.positive_class else f"{run}, {curve.name}")
        for run, evaluation in evaluations.items()
        for curve in curves("roc", served[run], evaluation.positive_class)
    ]
    histories = {
        (f"{run.run}, {fold}" if run.cross_validated else run.run): history
        for run in comparison.runs
        for fold, history in run.histories().items()
    }
    learning = [
        charts.learning_chart(histories, m, True) for m in ("loss", "accuracy") if histories
    ]
    if histories.keys() <= evaluations.keys():
        for chart in learning:  # a run keeps its colour though another has no epochs
            chart["encoding"]["color"] = charts.series_colour("name", evaluations)
    widgets.charts([charts.curve_chart("roc", rocs), *learning], 395, 400)
    widgets.charts(
        charts.confusion_chart(e.classes, e.overall.confusion) | {"title": run}
        for run, e in evaluations.items()
    )


def _parts(evaluations: dict[str, Evaluation]) -> None:
    def side_by_side(title: str, cells: dict[str, dict[str, str]]) -> None:
        if names := list(dict.fromkeys(name for by_name in cells.values() for name in by_name)):
            widgets.heading(title)
            rows = (
                [name, *(by_name.get(name, "") for by_name in cells.values())] for name in names
            )
            widgets.table([["", *cells], *rows])

    def balanced(parts: dict[str, Scores], unit: str) -> dict[str, str]:
        return {
            name: wording.with_interval(scores, "balanced_accuracy", unit)
            + (f", no {', '.join(scores.absent_classes)}" if scores.absent_classes else "")
            for name, scores in parts.items()
        }

    for column in ("magnification", "site", "scanner"):
        cells = {run: balanced(e.slices.get(column, {}), e.unit) for run, e in evaluations.items()}
        side_by_side(f"Balanced accuracy by {column}", cells)
    by_class = {
        run: {n: wording.number(c.metrics["sensitivity"]) for n, c in e.overall.per_class.items()}
        for run, e in evaluations.items()
    }
    side_by_side("Sensitivity by class", by_class)
    side_by_side(
        "Balanced accuracy by head", {r: balanced(e.heads, e.unit) for r, e in evaluations.items()}
    )


def _disagreements(pairing: Pairing, served: dict[str, PredictionTable]) -> None:
    count = counted(len(pairing.disagreements), "image")
    if pairing.verdict == "not_comparable":
        st.markdown(plain(pairing.summary))
        return
    widgets.heading(
        f"{pairing.first} and {pairing.second} disagree on {count} of {pairing.images:,}"
    )
    samples = {sample.image: sample for sample in served[pairing.first].samples}
    shown = pairing.disagreements[evenly(pairing.disagreements, _MOST_PICTURES)]
    for start in range(0, len(shown), 4):
        for column, case in zip(st.columns(4), shown[start:], strict=False):
            column.image(pictures.thumbnail(samples[case.image].digest), width="stretch")
            predicted = f"{pairing.first}: {case.first}", f"{pairing.second}: {case.second}"
            column.caption("  \n".join([f"**{plain(case.label)}**", *map(plain, predicted)]))
    if len(shown) < len(pairing.disagreements):
        rows = ([case.image, case.label, case.first, case.second] for case in pairing.disagreements)
        widgets.table([["Image", "Class", pairing.first, pairing.second], *rows])
