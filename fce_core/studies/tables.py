"""A study's result as a table: for the terminal, Markdown, CSV and LaTeX."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from fce_core.data.names import printable
from fce_core.reporting.wording import Table, metric_title
from fce_core.studies.columns import numbered, unused
from fce_core.studies.results import Row, Spread, StudyResult
from fce_core.text.csv_text import to_csv
from fce_core.text.markdown import markdown_table, plain
from fce_core.text.phrases import counted, listing

_SIZES = {"parameters": ("Parameters (M)", 1e6), "multiply_adds": ("Multiply-adds (G)", 1e9)}
_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "[": "{[}",
    "±": r"$\pm$",
    "×": r"$\times$",
    "λ": r"$\lambda$",
}


def caption(result: StudyResult) -> list[str]:
    """What the table shows, on which data and under which protocol."""
    protocols = list(dict.fromkeys(row.protocol for row in result.rows if row.protocol))
    images = counted(result.images, "synthetic image" if result.synthetic else "image")
    seeds = len(result.seeds)
    spread = f"mean ± SD over {seeds} seeds" if seeds > 1 else "from one seed"
    lines = [
        result.description,
        f"Data: {result.dataset_name}, {images}. Percent, {spread}.",
        f"Protocol: {listing(protocols) or 'none'}.",
    ]
    if "image" in protocols:
        lines[-1] += (
            " The image protocol is the papers': one patient's images are in both training and "
            "test, so it overstates how a model does on a new patient."
        )
    if result.settings:
        lines.append(f"Set: {', '.join(f'{k}={v}' for k, v in result.settings.items())}.")
    if result.paper_source:
        lines.append(f"Paper: {result.paper_source}")
    return [_one_line(line) for line in lines if line]


def table(result: StudyResult, rows: Sequence[Row]) -> Table:
    """The rows as text. A column that no row fills is left out."""
    axes = _axes(rows)
    headings = numbered([printable(metric_title(axis)) for axis in axes])
    cells = [dict(_cells(result, row)) for row in rows]
    titles = [
        title for title in _columns(cells) if any(row_cells.get(title) for row_cells in cells)
    ]
    lines = [headings + [unused(title, headings, "Result: ") for title in titles]]
    for row, row_cells in zip(rows, cells, strict=True):
        labels = [row.labels.get(axis, "") for axis in axes]
        lines.append(labels + [row_cells.get(title, "") for title in titles])
    # A result of 0.1.0 may hold control characters, and a failure's reason may span lines.
    return [[_one_line(cell) for cell in line] for line in lines]


def to_markdown(result: StudyResult, rows: Sequence[Row]) -> str:
    return f"{plain(' '.join(caption(result)))}\n\n{markdown_table(table(result, rows))}\n"


def to_latex(result: StudyResult, rows: Sequence[Row]) -> str:
    def escaped(text: str) -> str:
        return "".join(_LATEX.get(character, character) for character in " ".join(text.split()))

    cells = table(result, rows)
    header, *body = (" & ".join(map(escaped, row)) + r" \\" for row in cells)
    return "\n".join(
        [
            r"\begin{table}",
            rf"\caption{{{escaped(' '.join(caption(result)))}}}",
            rf"\begin{{tabular}}{{{'l' * len(cells[0])}}}",
            *(r"\hline", header, r"\hline", *body, r"\hline"),
            r"\end{tabular}",
            r"\end{table}",
            "",
        ]
    )


def to_numbers(result: StudyResult, rows: Sequence[Row]) -> str:
    """CSV for further work, so metrics are fractions with a column for the standard deviation.

    An axis keeps its name, and a result of the same name gets 'result_' before it.
    """
    axes, records = _axes(rows), [_numbers(result, row) for row in rows]
    fields = _columns(records)
    lines: list[Sequence[object]] = [axes + [unused(field, axes, "result_") for field in fields]]
    for row, record in zip(rows, records, strict=True):
        lines.append([*map(row.labels.get, axes), *map(record.get, fields)])
    return to_csv(lines)


FORMATS: dict[str, Callable[[StudyResult, Sequence[Row]], str]] = {
    "md": to_markdown,
    "csv": to_numbers,
    "tex": to_latex,
}


def _axes(rows: Sequence[Row]) -> list[str]:
    return _columns([row.labels for row in rows])


def _columns(records: Sequence[Mapping[str, object]]) -> list[str]:
    """Every key, in the order of the fullest record."""
    fullest_first = sorted(records, key=len, reverse=True)
    return list(dict.fromkeys(key for record in fullest_first for key in record))


def _one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def _numbers(result: StudyResult, row: Row) -> dict[str, object]:
    record: dict[str, object] = {}
    for metric, spread in (row.metrics | ({"gap": row.gap} if row.gap else {})).items():
        record |= {metric: spread.mean, f"{metric}_deviation": spread.deviation}
    record |= {f"paper_{column}": figure for column, figure in row.paper.items()}
    record |= row.model_dump(exclude={"labels", "metrics", "gap", "paper", "interval"})
    record |= dict(zip(("interval_low", "interval_high"), row.interval or (), strict=False))
    record |= {"runs": " ".join(row.runs), "absent_classes": "; ".join(row.absent_classes)}
    return record | {"synthetic": result.synthetic}


def _cells(result: StudyResult, row: Row) -> Iterator[tuple[str, str]]:
    for metric in row.metrics or result.metrics:
        yield metric_title(metric), _percent(row.metrics[metric]) if row.metrics else ""
        if metric == result.metrics[0]:
            limits = (f"{100 * limit:.0f}" for limit in row.interval or ())
            yield "95% interval", " to ".join(limits)
        yield f"Paper: {metric_title(metric)}", row.paper.get(metric, "")
    if result.gap_to:
        yield f"Gap to {result.gap_to}", _percent(row.gap, "+") if row.gap else ""
    for size, (title, scale) in _SIZES.items() if result.sizes else ():
        yield title, f"{count / scale:.2f}" if (count := getattr(row, size)) else ""
        yield f"Paper: {title}", row.paper.get(size, "")
    yield "Minutes", f"{row.minutes:.1f}" if result.sizes and row.minutes else ""
    yield "Test images", "" if row.test_images is None else f"{row.test_images:.0f}"
    yield "Note", "; ".join(_notes(result, row))


def _notes(result: StudyResult, row: Row) -> Iterator[str]:
    if row.status == "partial":
        yield f"{len(row.runs)} of {len(result.seeds)} seeds: {row.reason}"
    elif row.status != "finished":
        yield f"{row.status}: {row.reason}"
    if row.cut_short:
        yield f"cut short in epoch {row.epochs:.0f}"
    if row.absent_classes:
        yield f"no test image of {listing(row.absent_classes, 3)}"


def _percent(spread: Spread, sign: str = "") -> str:
    if spread.mean is None:
        return "n/a"
    std = "" if spread.deviation is None else f" ± {100 * spread.deviation:.1f}"
    return f"{100 * spread.mean:{sign}.1f}{std}"
