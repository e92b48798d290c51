"""Control characters in names: refused in new ones, and shown as escapes in stored ones."""

import base64
import io
import re
import tarfile
from dataclasses import replace
from xml.etree import ElementTree

import pytest

from fce_core import FceError, Recipe, load_recipe
from fce_core.data.archives import unpack
from fce_core.data.audit import audit
from fce_core.data.names import check_name
from fce_core.data.sources import SourceOptions, annotate
from fce_core.pipeline.prepare import prepare
from fce_core.pipeline.report import write_report
from fce_core.reporting.charts import count_chart, to_svg
from fce_core.runtime.settings import Settings
from fce_core.storage import datasets, runs
from fce_core.storage.backups import back_up, restore
from fce_core.storage.store import Store
from fce_core.storage.tables import PreparationRow
from fce_core.studies.study import load_study
from tests.making import write_images
from tests.running import finished

ESCAPES = {"\0": r"\x00", "\x1b": r"\x1b", "\x9b": r"\x9b", "\uffff": r"\uffff"}


@pytest.mark.parametrize("column", ["label", "patient", "slide", "site", "scanner"])
@pytest.mark.parametrize("character", ["\0", "\x1b"])
def test_a_sheets_cell_is_refused_by_row_and_column(tmp_path, column, character):
    write_images(tmp_path, ["a.png", "b.png"])
    good = {"label": "benign", "patient": "p", "slide": "s", "site": "north", "scanner": "x"}
    rows = [["image", *good], ["a.png", *good.values()]]
    rows.append(["b.png", *(good | {column: f"a{character}b"}).values()])
    (tmp_path / "labels.csv").write_text("\n".join(map(",".join, rows)))
    with pytest.raises(FceError, match=re.escape(f"row 3: the {column} 'a{ESCAPES[character]}b'")):
        annotate(tmp_path, SourceOptions())


def test_a_path_may_hold_a_control_character_unless_a_name_is_read_from_it(tmp_path):
    write_images(tmp_path, ["a/p\x1b1_1.png", "b/p2_1.png"])
    assert [s.label for s in annotate(tmp_path, SourceOptions()).samples] == ["a", "b"]
    with pytest.raises(FceError, match=re.escape(r"a/p\x1b1_1.png: the patient id 'p\x1b1'")):
        annotate(tmp_path, SourceOptions(patient_pattern="^(.+)_"))
    (tmp_path / "b").rename(tmp_path / "b\x1b")
    with pytest.raises(FceError, match=re.escape(r"b\x1b/p2_1.png: the class 'b\x1b'")):
        annotate(tmp_path, SourceOptions())


def test_an_archive_with_nul_in_a_name_is_refused(tmp_path):
    with tarfile.open(archive := tmp_path / "images.tar", "w") as tar:
        tar.addfile(tarfile.TarInfo("é\0.png"), io.BytesIO())
    with pytest.raises(FceError, match=re.escape(r"holds 'é\x00.png'")):
        unpack(archive, tmp_path / "out")


@pytest.mark.parametrize("field", ["name", "positive_class", "test_site", "model", "weights"])
def test_a_new_recipe_is_refused_and_a_stored_one_opens(field):
    with pytest.raises(FceError, match=re.escape(rf"recipe's {field} 'a\x00'")):
        load_recipe(**{field: "a\0"})
    assert getattr(Recipe(**{field: "a\0"}), field) == "a\0"


@pytest.mark.parametrize(
    ("text", "place"),
    [
        (r'name: "a\e"', "name"),
        (r'description: "a\e"', "description"),
        (r'axes: {"a\e": {x: {lr: 1}}}', "axis"),
        (r'axes: {rate: {"a\e": {lr: 1}}}', "axis 'rate', the value"),
    ],
)
def test_a_studys_names_are_checked(tmp_path, text, place):
    (file := tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(FceError, match=re.escape(rf"study's {place} 'a\x1b'")):
        load_study(file)


def test_any_script_makes_a_name_but_a_stray_byte_does_not():
    for name in (None, "", "Tumör 乳腺 🔬", "خوش\u200cخیم", "a\xa0b"):
        check_name(name, "The model name")
    with pytest.raises(FceError, match=re.escape(r"The model name 'caf\udce9'")):
        check_name("caf\udce9", "The model name")


def test_a_chart_shows_control_characters_as_escapes():
    svg = to_svg(count_chart("Classes", {f"a{character}": 1 for character in ESCAPES}))
    texts = set(ElementTree.fromstring(svg).itertext())
    assert texts >= {f"a{escape}" for escape in ESCAPES.values()}


def test_a_store_that_holds_such_names_reports_and_moves_to_postgres(
    store, drawn, servers, tmp_path
):
    """0.1.0 stored any name, so the dataset is recorded here without the checks of `prepare`."""
    names = {"benign": "be\0nign", "malignant": "malig\x1bnant"}
    samples = datasets.load_dataset(store, prepare(store, str(drawn)).dataset_id)
    samples = [replace(sample, label=names[sample.label]) for sample in samples]
    row = PreparationRow(
        dataset_id=datasets.save_dataset(store, samples),
        name="old",
        source="/data/old",
        options={},
        synthetic=True,
        audit=audit(samples, "a sheet", []).model_dump(),
    )
    with store.session() as session:
        session.add(row)
    run = finished(store, "old", epochs=1).run
    runs.update_run(store, run, study="a\0b")
    back_up(store, tmp_path / "backup")
    variables = {name.removeprefix("FCE_").lower(): value for name, value in servers().items()}
    service = Store(Settings(home=tmp_path / "service", **variables))
    restore(service, tmp_path / "backup")
    assert runs.find_run(service, run).study == r"a\x00b"

    for backend in (store, service):
        report = backend.artifacts.path(write_report(backend, run)).read_text()
        confusion = base64.b64decode(re.findall(r"svg\+xml;base64,([\w+/=]+)", report)[0])
        assert {r"be\x00nign", r"malig\x1bnant"} <= set(ElementTree.XML(confusion).itertext())
    service.engine.dispose()
