"""How scores are written for people, in the terminal, in reports and in tables."""

from collections.abc import Iterator, Sequence

from fce_core.evaluation.comparison import Pairing
from fce_core.evaluation.external import ExternalEvaluation
from fce_core.evaluation.metrics import CLASS_METRICS, HEADLINE_METRICS, PATIENT_METRICS
from fce_core.evaluation.scores import Evaluation, Scores
from fce_core.text.phrases import counted, interval_text, listing

_ACRONYMS = {"auc": "AUC", "mcc": "MCC", "f1": "F1", "jaccard": "Jaccard"}

# A header, then the rows.
Table = list[list[str]]


def metric_title(metric: str) -> str:
    words = " ".join(_ACRONYMS.get(word, word) for word in metric.split("_"))
    return words[0].upper() + words[1:]


def number(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.3f}"


def with_interval(scores: Scores, metric: str, unit: str) -> str:
    value = scores.metrics[metric]
    if value is None or metric not in scores.intervals:
        return number(value)
    return f"{number(value)} ({interval_text(scores.intervals[metric], unit)})"


def test_set_text(evaluation: Evaluation) -> str:
    overall, unit = evaluation.overall, evaluation.unit
    owners = f" of {counted(overall.patients, unit)}" if unit != "image" else ""
    return counted(overall.images, "test image") + owners


def answered_text(evaluation: Evaluation) -> str:
    if (answered := evaluation.answered) is None:
        return "Every test image is a close call, so the model would answer none with confidence."
    fraction = answered.images / evaluation.overall.images
    accuracy = with_interval(answered, "accuracy", evaluation.unit)
    return f"On the {fraction:.0%} of images that are not close calls, accuracy is {accuracy}."


def headline_table(evaluation: Evaluation, metrics: tuple[str, ...] = HEADLINE_METRICS) -> Table:
    table = [["Metric", "Score (95% interval)"]]
    for metric in metrics:
        if metric not in PATIENT_METRICS or evaluation.votes:
            of = f" ({evaluation.positive_class or 'macro'})" if metric in CLASS_METRICS else ""
            value = with_interval(evaluation.overall, metric, evaluation.unit)
            table.append([metric_title(metric) + of, value])
    return table


def detail_tables(evaluation: Evaluation) -> Iterator[tuple[str, Table]]:
    """Scores by class, head, magnification, site and scanner, and the confusion matrix."""
    overall, unit = evaluation.overall, evaluation.unit
    by_class = [["Class", "Images", f"{unit.title()}s", *map(metric_title, CLASS_METRICS)]]
    for name, class_scores in overall.per_class.items():
        values = (number(class_scores.metrics[metric]) for metric in CLASS_METRICS)
        by_class.append([name, str(class_scores.images), str(class_scores.patients), *values])
    for mean in ("macro", "weighted"):
        values = (number(overall.metrics[f"{mean}_{metric}"]) for metric in CLASS_METRICS)
        by_class.append([f"{mean} mean", "", "", *values])
    yield "By class", by_class

    rows = zip(evaluation.classes, overall.confusion, strict=True)
    confusion = [[name, *map(str, counts)] for name, counts in rows]
    yield "Confusion matrix", [["True \\ predicted", *evaluation.classes], *confusion]

    shown = ("balanced_accuracy", "accuracy", "auc", "calibration_error")
    for column, parts in {"head": evaluation.heads, **evaluation.slices}.items():
        table = [[column.title(), "Images", *map(metric_title, shown), "Absent classes"]]
        for name, scores in parts.items():
            values = (with_interval(scores, metric, unit) for metric in shown)
            table.append([name, str(scores.images), *values, listing(scores.absent_classes, 3)])
        any_absent = any(scores.absent_classes for scores in parts.values())
        yield f"By {column}", table if any_absent else [row[:-1] for row in table]


def external_table(results: Sequence[ExternalEvaluation]) -> Table:
    shown = ("balanced_accuracy", "sensitivity", "specificity")
    table = [["Protocol", "Scored on", *map(metric_title, shown), "Unfamiliar images"]]
    for result in results:
        if evaluation := result.evaluation:
            values = (
                with_interval(evaluation.overall, metric, evaluation.unit) for metric in shown
            )
            unfamiliar = "n/a" if result.unfamiliar is None else f"{result.unfamiliar:.0%}"
            table.append([result.protocol_note, test_set_text(evaluation), *values, unfamiliar])
    return table


def difference_table(pairing: Pairing) -> Table:
    rows = [
        [metric_title(metric), f"{difference.value:+.3f} ({interval_text(difference.interval)})"]
        for metric, difference in pairing.differences.items()
        if difference.value is not None
    ]
    return [["Metric", f"{pairing.second} minus {pairing.first} (95% interval)"], *rows]


def patient_table(evaluation: Evaluation) -> Table:
    votes = sorted(evaluation.votes, key=lambda vote: vote.correct / vote.images)
    rows = [[v.patient, v.label, v.predicted, f"{v.correct} of {v.images}"] for v in votes]
    return [["Patient", "Class", "Vote", "Images right"], *rows]
