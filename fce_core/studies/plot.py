"""A study's first metric, row by row, with each seed and the paper's figure."""

import re

from fce_core.reporting.charts import Chart, encoding
from fce_core.reporting.wording import metric_title
from fce_core.studies.columns import numbered
from fce_core.studies.results import Row, StudyResult

_MARKS = {"mean ± SD": "#7a55d6", "one seed": "#a0a0a0", "paper": "#d9730d"}


def study_chart(result: StudyResult) -> Chart:
    metric = result.metrics[0]
    means, points = [], []
    # Rows of one name would be drawn as one, and a label may itself hold ' / '.
    names = numbered([_name(result, row) for row in result.rows])
    for name, row in zip(names, result.rows, strict=True):
        spread = row.metrics.get(metric)
        if spread is None or spread.mean is None:
            continue
        low, high = (spread.mean + sign * (spread.deviation or 0) for sign in (-1, 1))
        means.append({"row": name, "value": low, "high": high})
        points += [{"row": name, "value": value, "mark": "one seed"} for value in spread.values]
        points.append({"row": name, "value": spread.mean, "mark": "mean ± SD"})
        if figure := re.match(r"\d+(\.\d+)?", row.paper.get(metric, "")):
            points.append({"row": name, "value": float(figure[0]) / 100, "mark": "paper"})

    order = [mean["row"] for mean in means]
    axes = {
        "y": encoding("row", "nominal", title=None, sort=order, axis={"labelLimit": 420}),
        "x": encoding(
            "value", title=metric_title(metric), scale={"zero": False}, axis={"format": "%"}
        ),
    }
    marks = {name: ink for name, ink in _MARKS.items() if any(p["mark"] == name for p in points)}
    colours = {"domain": list(marks), "range": list(marks.values())}
    legend = {"title": None, "orient": "bottom"}
    protocols = ", ".join(dict.fromkeys(row.protocol for row in result.rows if row.protocol))
    dataset = f"{result.dataset_name} (synthetic)" if result.synthetic else result.dataset_name
    subtitle = f"{dataset}; protocol: {protocols}"
    return {
        "title": {"text": result.study, "subtitle": subtitle, "subtitleColor": "gray"},
        "layer": [
            {
                "data": {"values": means},
                "mark": {"type": "rule", "color": _MARKS["mean ± SD"]},
                "encoding": axes | {"x2": {"field": "high"}},
            },
            {
                "data": {"values": points},
                "mark": {"type": "circle", "size": 60, "opacity": 1, "tooltip": True},
                "encoding": axes
                | {"color": encoding("mark", "nominal", scale=colours, legend=legend)},
            },
        ],
        "width": 420,
        "height": 22 * max(2, len(means)),
    }


def _name(result: StudyResult, row: Row) -> str:
    name = " / ".join(row.labels.values()) or result.study
    return f"{name} (cut short)" if row.cut_short else name
