"""Charts as Vega-Lite specifications, which a report renders and a page shows interactively."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from fce_core.data.names import printable
from fce_core.evaluation.curves import Curve, CurveKind
from fce_core.training.history import Epoch

Chart = dict[str, Any]

_AXES = {
    "roc": ("ROC", "1 − specificity", "Sensitivity"),
    "precision_recall": ("Precision and recall", "Recall", "Precision"),
    "reliability": ("Reliability", "Confidence", "Fraction that is right"),
    "answered": ("Accuracy by coverage", "Fraction answered, surest first", "Accuracy"),
}
_SUBSETS = ("train", "validation")
_LEGEND = {"orient": "bottom", "columns": 2, "title": None, "labelLimit": 260}


def encoding(field: str, kind: str = "quantitative", **options: Any) -> dict[str, Any]:
    return {"field": field, "type": kind, **options}


def series_colour(field: str, names: Iterable[str]) -> dict[str, Any]:
    """Colours in the order of `names`, so that charts with the same names agree."""
    domain = list(names)
    legend = None if domain == ["all classes"] else _LEGEND
    scale = {"domain": domain, "scheme": "tableau10" if len(domain) <= 10 else "tableau20"}
    return encoding(field, "nominal", legend=legend, scale=scale)


def curve_chart(kind: CurveKind, curves: Sequence[Curve]) -> Chart:
    title, x_title, y_title = _AXES[kind]
    unit = {"domain": [0, 1]}
    axes = {
        "x": encoding("x", title=x_title, scale=unit),
        "y": encoding("y", title=y_title, scale=unit),
    }
    points = [
        {"name": curve.name, "x": x, "y": y, "order": order}
        for curve in curves
        for order, (x, y) in enumerate(zip(curve.x, curve.y, strict=True))
    ]
    colour = series_colour("name", [curve.name for curve in curves])
    layers = [
        {
            "data": {"values": points},
            "mark": {"type": "line", "point": kind == "reliability", "tooltip": True},
            "encoding": axes | {"color": colour, "order": encoding("order")},
        }
    ]
    if kind in ("roc", "reliability"):
        diagonal = {"values": [{"x": 0, "y": 0}, {"x": 1, "y": 1}]}
        dashed = {"type": "line", "color": "gray", "strokeDash": [3, 3], "strokeWidth": 1}
        layers.insert(0, {"data": diagonal, "mark": dashed, "encoding": axes})
    size = 256 if len(curves) > 3 else 230
    return {"title": title, "layer": layers, "width": size, "height": size}


def learning_chart(
    histories: Mapping[str, Sequence[Epoch]], measure: str, named: bool = False
) -> Chart:
    """`measure` is loss, accuracy or auc. Each history is one line for each subset."""
    points = [
        {
            "name": name,
            "subset": subset,
            "epoch": e.epoch,
            "value": getattr(e, f"{subset}_{measure}"),
        }
        for name, history in histories.items()
        for e in history
        for subset in _SUBSETS
    ]
    title = "AUC" if measure == "auc" else measure.title()
    several = named or len(histories) > 1
    heading = f"{title} by epoch"
    if several:
        heading += " (dashed: training)"
    dashes = {"strokeDash": encoding("subset", "nominal", legend=None, sort="descending")}
    return {
        "title": heading,
        "data": {"values": points},
        "mark": {"type": "line", "point": {"size": 14}, "tooltip": True},
        "encoding": {
            "x": encoding(
                "epoch",
                title="Epoch",
                axis={"tickMinStep": 1, "tickCount": 4},
                scale={"zero": False},
            ),
            "y": encoding("value", title=title, scale={"zero": False}),
            "color": series_colour("name", histories)
            if several
            else series_colour("subset", _SUBSETS),
            **(dashes if several else {}),
        },
        "width": 230,
        "height": 190,
    }


def confusion_chart(classes: Sequence[str], confusion: Sequence[Sequence[int]]) -> Chart:
    cells = [
        {
            "true": true,
            "predicted": predicted,
            "images": count,
            "fraction": count / max(1, sum(row)),
        }
        for true, row in zip(classes, confusion, strict=True)
        for predicted, count in zip(classes, row, strict=True)
    ]
    shade = encoding("fraction", legend=None, scale={"scheme": "purples", "domain": [0, 1]})
    ink = {"condition": {"test": "datum.fraction > 0.6", "value": "white"}, "value": "black"}
    size = max(160, 32 * len(classes))
    return {
        "title": "Confusion matrix",
        "data": {"values": cells},
        "encoding": {
            "x": encoding(
                "predicted",
                "nominal",
                title="Predicted",
                axis={"labelAngle": -35, "labelOverlap": False},
            ),
            "y": encoding("true", "nominal", title="True", axis={"labelLimit": 160}),
        },
        "layer": [
            {"mark": {"type": "rect", "tooltip": True}, "encoding": {"color": shade}},
            {"mark": "text", "encoding": {"text": encoding("images"), "color": ink}},
        ],
        "width": size,
        "height": size,
    }


def count_chart(title: str, counts: Mapping[str, float], axis: str = "Images") -> Chart:
    return {
        "title": title,
        "data": {"values": [{"name": name, "value": value} for name, value in counts.items()]},
        "mark": {"type": "bar", "tooltip": True, "color": "#8468c7"},
        "encoding": {
            "y": encoding(
                "name",
                "nominal",
                title=None,
                sort=None,
                axis={"labelLimit": 160, "labelOverlap": False},
            ),
            "x": encoding("value", title=axis),
        },
    }


def probability_chart(probabilities: Mapping[str, float]) -> Chart:
    chart = count_chart("", probabilities, "Probability")
    chart["encoding"]["x"] |= {"scale": {"domain": [0, 1]}, "axis": {"format": "%", "tickCount": 5}}
    return chart | {"height": 90 + 28 * len(probabilities)}


def to_svg(chart: Chart) -> str:
    import vl_convert  # starts a JavaScript engine, which a page that shows charts does not need

    return vl_convert.vegalite_to_svg(_escaped(chart), allowed_base_urls=[])


def _escaped(part: Any) -> Any:
    """The renderer aborts the whole process at a character that XML does not allow."""
    if isinstance(part, str):
        return printable(part)
    if isinstance(part, dict):
        return {key: _escaped(value) for key, value in part.items()}
    if isinstance(part, list | tuple):
        return [_escaped(value) for value in part]
    return part
