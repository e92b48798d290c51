from pathlib import Path

import pytest

from fce_core import FceError, Recipe, load_recipe
from fce_core.recipes import parse_settings
from fce_core.recipes.choosing import choose_recipe
from fce_core.recipes.recipe import FIELDS, SECTIONS


def test_the_fce_paper_recipe():
    r = load_recipe("fce-paper")
    assert (r.optimizer, r.lr, r.weight_decay, r.batch_size, r.epochs) == (
        "adam",
        1e-4,
        5e-4,
        64,
        100,
    )
    assert (r.loss, r.gamma, r.balance, r.early_stop) == ("focal_cosine", 2, 0.4, 10)
    assert (r.image_size / r.crop_share, r.rotation, r.keep_se) == (256, 30, False)
    assert (r.validation_share, r.test_share, r.protocol) == (0.1, 0.2, None)


def test_the_ecsanet_paper_recipe():
    r = load_recipe("ecsanet-paper")
    assert (r.optimizer, r.lr, r.weight_decay, r.batch_size, r.epochs) == (
        "sgd",
        1e-3,
        0.01,
        16,
        50,
    )
    assert (r.image_size, r.stain, r.sampling, r.repeats) == (384, "reinhard", "augmix", 3)
    assert (r.loss, r.early_stop, r.validation_share, r.test_share) == (
        "cross_entropy",
        25,
        0.2,
        0.1,
    )


def test_default_is_the_fields_defaults():
    assert load_recipe() == Recipe()


def test_the_docs_give_every_field_with_its_default():
    manual = (Path(__file__).parents[1] / "docs/recipes.md").read_text()
    for name, field in FIELDS.items():
        assert f"| `{name}` | `{str(field.default).lower()}` | {field.description}" in manual


def test_settings_are_read_as_typed():
    typed = ["lr=3e-4", "early-stop = none", "test_site=007", "flips=no", "magnification=40X"]
    r = load_recipe("fce-paper", **parse_settings(typed))
    assert (r.lr, r.early_stop, r.test_site, r.flips, r.magnification) == (
        3e-4,
        None,
        "007",
        False,
        "40",
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_builds_on_its_base(tmp_path, encoding):
    text = "# Mine\r\nbase: fce-paper\r\nlr: 1e-3\r\npositive_class: yes\r\n"
    (file := tmp_path / "mine.yaml").write_bytes(text.encode(encoding))
    r = load_recipe(file, epochs=3)
    assert (r.name, r.lr, r.batch_size, r.epochs, r.positive_class) == ("mine", 1e-3, 64, 3, "yes")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("epoch: 3", "no field 'epoch'. Did you mean 'epochs'"),
        ("epochs: -1", "epochs is '-1': should be greater than or equal to 0"),
        ("lr: 0,001", "lr is '0,001': should be a valid number"),
        ("lr: nan", "should be a finite number"),
        ("loss: focl", "loss is 'focl'. Did you mean 'focal'"),
        ("base: prob", "Did you mean 'probe'"),
        ("base: mine.yaml", "its own base"),
        ("lr: 1\nlr: 2", "'lr' twice.*line 2"),
        ("lr: [", "not valid YAML"),
        ("", "should hold lines of 'key: value'"),
        ("lr=3", "should hold lines of 'key: value'"),
        ("head: svn", "Did you mean 'svm'"),
        ("lr: 1\ntraining: {lr: 2}", "'lr' is given twice"),
        ("split: {lr: 2}", "no field 'split.lr'"),
        ("training: 3", "training is '3'"),
        ("test_share: 0.9", "must leave a tenth"),
        ("mean: 123, 116, 103", "divide values for bytes by 255"),
        ("mean: 0,5 0,5 0,5", "at most 3 items"),
        ("model_arguments: fast", "should be pairs"),
        ("head: network", "no head of its own"),
        ("model: ecsanet", "has untrained layers"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, message):
    (file := tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(FceError, match=message):
        load_recipe(file)


def chained(item, levels):
    """Anchors that each hold `item`, in which * stands for the one before."""
    lines = [f"a{n + 1}: &a{n + 1} {item.replace('*', f'*a{n}')}" for n in range(levels)]
    return "\n".join(["a0: &a0 x", *lines])


OVER_A_LIMIT = {
    "nested": ("name: " + "[" * 5000 + "]" * 5000, "line 1: over the limit of 20 levels"),
    "nested by aliases": (chained("[*]", 2000), "line 20: over the limit of 20 levels"),
    "multiplied": (chained("[*, *, *, *, *, *, *, *, *]", 12), "limit of 50,000 keys and values"),
    "long aliases": (f"a: &a {'x' * 100_000}\nb: [{'*a, ' * 100}]", "limit of 1 MiB of text"),
    "circular": ("name: &a [*a]", "an alias holds itself"),
    "huge": ("#" * 2**21, "limit of 1 MiB for a YAML file"),
    "long name": (f"name: {'x' * 5000}", "name is over the limit of 4,096 characters"),
    "beyond Unicode": (r'name: "\UFFFFFFFF"', "not valid YAML"),
    "list as key": ("[a]: 1", "not valid YAML"),
    "list as base": ("base: [probe]", "should be one recipe's name or file"),
}


@pytest.mark.parametrize("case", OVER_A_LIMIT)
def test_a_file_over_a_limit_is_refused(tmp_path, case):
    text, message = OVER_A_LIMIT[case]
    (file := tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(FceError, match=message):
        load_recipe(file)


def test_an_alias_repeats_its_anchor(tmp_path):
    (file := tmp_path / "mine.yaml").write_text("test_share: &share 0.15\nvalidation_share: *share")
    assert load_recipe(file).validation_share == 0.15


def test_a_chain_of_bases_has_a_limit(tmp_path):
    (tmp_path / "0.yaml").write_text("lr: 0.5\nseed: 0")
    for n in range(1, 102):
        (tmp_path / f"{n}.yaml").write_text(f"base: {n - 1}.yaml\nseed: {n}")
    recipe = load_recipe(tmp_path / "100.yaml")
    assert (recipe.name, recipe.seed, recipe.lr) == ("100", 100, 0.5)
    with pytest.raises(FceError, match="limit of 100 bases"):
        load_recipe(tmp_path / "101.yaml")


@pytest.mark.parametrize("settings", [{}, {"whole_field": False}, {"epochs": 1}])
def test_a_huge_resize_is_refused_but_a_stored_one_opens(settings):
    fields = {"image_size": 2048, "crop_share": 0.1} | settings
    with pytest.raises(FceError, match="20,480 pixels, and the limit is 5,000"):
        load_recipe(**fields)
    assert Recipe(**fields).image_size == 2048


def test_a_field_may_be_given_flat_dotted_or_in_its_section(tmp_path):
    (file := tmp_path / "mine.yaml").write_text("base: fce-paper\ntraining:\n  lr: 0.5\nzoom: 0.3")
    recipe = load_recipe(file, **parse_settings(["training.epochs=3"]))
    assert (recipe.training.lr, recipe.augmentation.zoom, recipe.training.epochs) == (0.5, 0.3, 3)
    assert recipe.training.batch_size == 64  # a section's other fields are still the base's
    assert Recipe(**recipe.flat()) == Recipe(**recipe.model_dump()) == recipe
    assert (
        len(recipe.flat()) == len(FIELDS) == 3 + sum(len(s.model_fields) for s in SECTIONS.values())
    )


def test_only_the_fields_that_a_recipe_reads_are_in_effect():
    frozen, paper = load_recipe().in_effect(), load_recipe("fce-paper").in_effect()
    assert not {"optimizer", "lr", "rotation", "attention", "keep_se"} & frozen.keys()
    assert {"epochs", "model", "companion", "head"} <= frozen.keys()
    assert {"optimizer", "rotation", "attention", "gamma"} <= paper.keys()
    assert not {"gamma", "attention"} & load_recipe("ecsanet-paper").in_effect().keys()
    assert load_recipe(lr=0.1).identity() == load_recipe(name="other").identity()


def test_a_preset_is_used_as_prescribed_unless_the_user_says_otherwise():
    def used(recipe):
        return recipe.model, recipe.image_size, recipe.crop_share, recipe.stages, recipe.companion

    prescribed = "uni", 224, 1, False, None
    assert used(load_recipe("UNI")) == used(load_recipe("probe", model="uni")) == prescribed
    assert used(load_recipe("uni", stages=True, image_size=448)) == ("uni", 448, 1, True, None)
    assert choose_recipe("default", {"model": "uni"}).name == "default (model=uni)"


@pytest.mark.parametrize("mean", ["0.5, 0.4, 0.3", "(0.5 0.4 0.3)", "[0.5,0.4,0.3]"])
@pytest.mark.parametrize(
    "arguments",
    ["eps=1e-5 size=(2, 3) act=SiLU bias=false", "eps = 1e-5, size=[2,3], act='SiLU', bias=False"],
)
def test_an_encoders_arguments_are_read_as_typed(tmp_path, mean, arguments):
    (file := tmp_path / "mine.yaml").write_text(f"mean: {mean}\nmodel_arguments: {arguments}")
    encoder = load_recipe(file).encoder
    assert encoder.mean == [0.5, 0.4, 0.3]
    assert encoder.arguments == {"eps": 1e-5, "size": [2, 3], "act": "SiLU", "bias": False}
