"""A score stays under its own setting, whatever the axes are called."""

import csv
import io

import pytest

from fce_core.pipeline.prepare import prepare
from fce_core.pipeline.studies import record_study
from fce_core.studies.plot import study_chart
from fce_core.studies.results import Row, Spread, StudyResult
from fce_core.studies.study import Study
from fce_core.studies.tables import table, to_latex, to_markdown, to_numbers
from tests.making import TINY
from tests.running import finished


def result_of(*labels):
    """A row for each set of labels, with accuracies of 10%, 20% and so on."""
    rows = [
        Row(
            labels=own,
            status="finished",
            protocol="patient",
            epochs=3,
            test_images=24,
            metrics={"accuracy": Spread(mean=n / 10, deviation=None, values=[n / 10])},
        )
        for n, own in enumerate(labels, start=1)
    ]
    return StudyResult(
        study="mine",
        description="",
        dataset="0",
        dataset_name="lab",
        images=120,
        synthetic=False,
        seeds=[0],
        settings={},
        metrics=["accuracy"],
        sizes=False,
        gap_to=None,
        paper_source=None,
        rows=rows,
        class_rows=[],
    )


def records(result, rows):
    return list(csv.DictReader(io.StringIO(to_numbers(result, rows))))


@pytest.mark.parametrize(
    ("axis", "value"),
    [("protocol", "patient"), ("epochs", "3.0"), ("accuracy", "0.1"), ("synthetic", "False")],
)
def test_the_csv_keeps_a_label_and_the_result_of_the_same_name(axis, value):
    result = result_of({axis: "a"}, {axis: "b"})
    first, second = records(result, result.rows)
    assert (first[axis], second[axis], first[f"result_{axis}"]) == ("a", "b", value)


def test_the_text_tables_keep_every_label():
    result = result_of({"accuracy": "a", "note": "b", "test_images": "c", "Test images": "d"})
    header, row = table(result, result.rows)
    assert list(zip(header, row, strict=True)) == [
        ("Accuracy", "a"),
        ("Note", "b"),
        ("Test images", "c"),
        ("Test images (2)", "d"),
        ("Result: Accuracy", "10.0"),
        ("Result: Test images", "24"),
    ]
    assert "| a | b | c | d | 10.0 | 24 |" in to_markdown(result, result.rows)
    assert "a & b & c & d & 10.0 & 24" in to_latex(result, result.rows)


def test_a_stored_label_with_a_control_character_is_escaped():
    result = result_of({"rate": "a\x1b"})
    assert table(result, result.rows)[1][0] == r"a\x1b"


def test_the_plot_keeps_rows_apart_whose_labels_join_alike():
    result = result_of({"x": "a / b", "y": "c"}, {"x": "a", "y": "b / c"})
    means = study_chart(result)["layer"][0]["data"]["values"]
    assert {own["row"]: own["value"] for own in means} == {"a / b / c": 0.1, "a / b / c (2)": 0.2}


def test_axes_named_head_and_class_survive_each_head_and_each_class(store, drawn):
    heads = ["network", "lda"]
    made = {head: finished(store, drawn, epochs=1, head=head) for head in heads}
    study = Study(
        name="mine",
        set=TINY | {"epochs": 1},
        axes={"class": {"all": {}}, "head": heads},
        seeds=[0],
        metrics=["auc"],
        each_head=True,
        each_class=True,
        gap_to="lda",
    )
    result = record_study(store, study, prepare(store, str(drawn)))
    found = {(r["head"], r["scored_head"]): float(r["auc"]) for r in records(result, result.rows)}
    assert found == {
        (head, scored): scores.metrics["auc"]
        for head, run in made.items()
        for scored, scores in run.evaluation.heads.items()
    }
    by_class = records(result, result.class_rows)
    assert {(r["class"], r["scored_class"]) for r in by_class} == {
        ("all", "benign"),
        ("all", "malignant"),
    }
    assert result.rows[0].gap and "gap" not in by_class[0]
