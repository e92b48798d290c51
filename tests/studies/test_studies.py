import csv
import statistics
from pathlib import Path

import pytest

from fce_core import FceError
from fce_core.data.breakhis import SUBTYPES
from fce_core.studies.study import SHIPPED, load_study
from tests.making import TINY, tissue

NAMES = sorted(path.stem for path in SHIPPED.glob("*.yaml"))

# Every label of each study's own axis runs, but for λ's, at one magnification.
NARROW = {
    "ablation": (["task=subtype", "magnification=40,400"], 8),
    "attention": (["task=binary", "magnification=all"], 5),
    "backbones": (["task=binary", "magnification=40"], 6),
    "hybrids": (["magnification=40"], 14),
    "lambda": (["balance=0,0.4"], 2),
    "leakage": (["task=binary"], 3),
    "losses": (["magnification=40"], 3),
    "parts": (["setting=subtypes by image"], 6),
    "recipes": (["setting=subtypes by image", "recipe=default,probe"], 2),
}


@pytest.fixture(scope="module")
def breakhis(tmp_path_factory):
    """Drawn images under BreakHis names: 24 patients at 40×, one image at 400×, and five folds."""
    root, lines = tmp_path_factory.mktemp("breakhis"), []
    for patient in range(24):
        code = list(SUBTYPES)[patient % 8]
        for index in range(3 + (patient == 0)):
            name = f"SOB_{code}-14-{100 + patient}-{400 if index == 3 else 40}-00{index}.png"
            tissue(10 * patient + index, atypia=patient % 8 / 7).save(root / name)
            sides = ("test" if (patient + fold) % 3 == 0 else "train" for fold in range(5))
            lines += [f"{name}|40|{fold}|{side}" for fold, side in enumerate(sides, start=1)]
    (root / "dsfold1.txt").write_text("\n".join(lines))
    return root


@pytest.mark.parametrize("name", NAMES)
def test_every_shipped_study_runs_to_its_table(fce, breakhis, tmp_path, name):
    only, rows = NARROW[name]
    small = ["image_size=80" if name == "backbones" else "image_size=32", "epochs=1", "repeats=1"]
    small = {"parts": [], "recipes": [], "leakage": ["image_size=32"]}.get(name, small)
    options = [f"--set={s}" for s in small] + [f"--only={axis}" for axis in only]
    result = fce(
        "study", name, breakhis, *options, "--seeds", "0", "--out", tmp_path, "--json"
    ).json
    assert len(result["rows"]) == rows
    for row in result["rows"]:
        if row["labels"].get("magnification") == "400":
            assert (row["status"], row["reason"]) == ("skipped", "too few images at 400× (1)")
        else:
            assert row["status"] == "finished", row["reason"]
            assert 0 <= next(iter(row["metrics"].values()))["mean"] <= 1
    table = (tmp_path / "table.md").read_text()
    assert "The image protocol is the papers'" in table
    columns = {"leakage": "Gap to patient", "parts": "Patient", "recipes": "Minutes"}
    assert columns.get(name, "Paper: Accuracy") in table
    assert (tmp_path / "plot.svg").read_text().startswith("<svg")
    assert (tmp_path / "classes.csv").exists() == (name == "hybrids")
    if name == "backbones":
        assert "| 23.51 | 23.51 |" in table  # ResNet-50's parameters, ours and the paper's


@pytest.mark.parametrize("name", sorted(set(NAMES) - {"leakage", "parts", "recipes"}))
def test_the_papers_figures_belong_to_rows_that_exist(name):
    study = load_study(name)
    rows = {" / ".join(cell.labels.values()) for cell in study.cells()}
    assert {cell.recipe.protocol for cell in study.cells()} == {"image"}
    for key, figures in study.paper.figures.items():
        assert (key.rpartition(" / ")[0] if study.each_head else key) in rows
        assert len(figures) <= len(study.paper.columns)


def test_the_ablations_rungs():
    cells = load_study(
        "ablation", seeds=[0], only={"task": ["binary"], "magnification": ["all"]}
    ).cells()
    assert [(c.recipe.attention, c.recipe.loss, c.recipe.pretrained) for c in cells] == [
        ("se", "cross_entropy", False),
        ("multiscale_ela", "cross_entropy", False),
        ("multiscale_ela", "focal_cosine", False),
        ("multiscale_ela", "focal_cosine", True),
    ]


@pytest.fixture
def own_study(tmp_path):
    (tmp_path / "tiny.yaml").write_text("".join(f"{key}: {value}\n" for key, value in TINY.items()))
    (file := tmp_path / "rates.yaml").write_text(
        "recipe: tiny.yaml\n"
        "axes:\n"
        "  rate:\n"
        "    absurd: {lr: 1e30, optimizer: sgd}\n"
        "    =50%_b|c: {lr: 0.01}\n"
        "seeds: [0, 1]\n"
        "metrics: [auc]\n"
    )
    return file


def test_a_users_study_survives_a_failed_cell_and_skips_finished_ones(fce, drawn, own_study):
    def statuses():
        return [
            row["status"]
            for row in fce("study", own_study, drawn, "--dry-run", "--json").json["rows"]
        ]

    assert statuses() == ["to run"] * 4 and fce("runs", "--json").json["runs"] == []
    result = fce("study", own_study, drawn, "--json").json
    failed, good = result["rows"]
    assert failed["status"] == "failed" and "NaN" in failed["reason"]
    values = [fce("show", run, "--json").json["metrics"]["auc"] for run in good["runs"]]
    expected = {
        "mean": statistics.mean(values),
        "deviation": statistics.stdev(values),
        "values": values,
    }
    assert good["metrics"]["auc"] == expected
    assert statuses() == ["failed", "finished"] * 2

    folder = Path(result["folder"])
    assert r"=50\%\_b|c" in (folder / "table.tex").read_text()
    assert r"\|c |" in (folder / "table.md").read_text()
    with (folder / "table.csv").open() as file:
        row = list(csv.DictReader(file))[1]
    assert (row["rate"], float(row["auc"])) == ("'=50%_b|c", expected["mean"])

    seconds = {run["run"]: run["seconds"] for run in fce("runs", "--json").json["runs"]}
    assert "±" in fce("study", own_study, drawn).out
    after = {run["run"]: run["seconds"] for run in fce("runs", "--json").json["runs"]}
    assert after.keys() == seconds.keys() and all(
        after[run] == seconds[run] for run in good["runs"]
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("axis: {}", "Did you mean 'axes'"),
        ("axes: {epoch: [1, 2]}", "Did you mean 'epochs'"),
        ("axes: {epochs: [1, -1]}", "epochs is '-1'"),
        ("axes: {epochs: []}", "an axis has no values"),
        ("axes: {seed: [1, 2]}", "under 'seeds'"),
        ("metrics: [acuracy]", "Did you mean 'accuracy'"),
        ("seeds: [1, 1]", "a seed is given twice"),
        ("axes: {'': {a: {lr: 1}}}", "an axis has no name"),
        ("axes: {lr: [1, 2], size: {big: {lr: 3}}}", "'1 / big' would run with lr=3"),
        ("set: {base: [probe]}", "There is no recipe or file"),
    ],
)
def test_a_mistake_in_a_study_is_refused_before_any_run(tmp_path, text, message):
    (file := tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(FceError, match=message):
        load_study(file)


def test_a_setting_cannot_flatten_an_axis():
    with pytest.raises(FceError, match="varies 'loss' itself"):
        load_study("losses", {"loss": "focal"})


def test_a_vast_grid_is_refused_unless_it_is_narrowed(tmp_path):
    axes = [f"axis{n}" for n in range(100)]
    lines = [f"  {axis}: *pair" for axis in axes[1:]]
    text = "\n".join(["axes:", "  axis0: &pair {a: {lr: 0.5}, b: {}}", *lines])
    (file := tmp_path / "vast.yaml").write_text(text)
    with pytest.raises(FceError, match="over the limit of 10,000 runs"):
        load_study(file)
    cells = load_study(file, seeds=[0], only={axis: ["b"] for axis in axes[:-1]}).cells()
    assert [cell.recipe.lr for cell in cells] == [0.5, 5e-4]
