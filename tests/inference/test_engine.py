"""Tuned prediction against PyTorch's float32, on real images."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch

from fce_core import load_model, load_recipe
from fce_core.data.files import is_document, walk
from fce_core.encoders import precision
from fce_core.encoders.encoder import CPU
from fce_core.evaluation.predictions import SERVED
from fce_core.inference import exporting
from fce_core.runtime.devices import has_bfloat16
from fce_core.runtime.settings import Settings
from fce_core.storage.runs import find_run
from fce_core.storage.store import Store
from tests.conftest import FCE
from tests.running import finished, stored

DINO = load_recipe().companion
RECIPES = {
    "probe": ("probe", {"image_size": 160}),
    "default": ("probe", {"companion": DINO, "image_size": 160, "whole_field": False}),
    "fce": (
        "fce-paper",
        {
            "model": "fce_efficientnet_b0",
            "pretrained": True,
            "image_size": 160,
            "batch_size": 16,
            "lr": 1e-4,
            "epochs": 1,
        },
    ),
    "reinhard": ("ecsanet-paper", {"image_size": 160, "repeats": 1, "sampling": "shuffle"}),
}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FCE_HOME", str(home := tmp_path_factory.mktemp("engine") / "home"))
        yield Store(Settings(home=home))


@pytest.fixture(scope="module", params=RECIPES)
def run(request, home, shared_data):
    recipe, settings = RECIPES[request.param]
    return finished(home, shared_data / "breakhis-sample", recipe, magnification=40, **settings).run


@pytest.fixture(scope="module")
def images(shared_data):
    return [path for path in walk(shared_data / "breakhis-sample") if not is_document(path)]


def probabilities(answers):
    return np.array([list(answer.probabilities.values()) for answer in answers])


def test_every_probability_on_the_sample_is_within_two_points_of_float32(run, images):
    tuned, plain = load_model(run, "cpu"), load_model(run, "cpu")
    (encoder,) = tuned.bundle.encoders
    plain.bundle.encoders[0]._converted = None
    assert encoder.engine
    some = images if encoder.spec.precision == "mixed" else images[::8]
    difference = probabilities(tuned.predict(some)) - probabilities(plain.predict(some))
    assert np.abs(difference).max() < (1e-3 if encoder.spec.precision == "float32" else 0.02)


def test_only_a_transformer_under_regularised_heads_is_in_mixed_precision(run, home):
    is_mixed = has_bfloat16() and find_run(home, run).recipe.companion == DINO
    assert load_model(run).bundle.encoders[0].spec.precision == ("mixed" if is_mixed else "float32")


def test_an_answer_is_the_stored_one_alone_or_in_a_folder(run, home, shared_data):
    expected, model = stored(home, run)[SERVED], load_model(run)
    paths = [shared_data / "breakhis-sample" / sample.image for sample in expected.samples[:9]]
    for answers in (model.predict(paths), [model.predict(path)[0] for path in paths]):
        np.testing.assert_allclose(probabilities(answers), expected.probabilities[:9], atol=1e-4)


@pytest.mark.parametrize("run", ["probe"], indirect=True)
def test_a_new_process_needs_no_timm_and_a_damaged_cache_is_made_again(run, home, images):
    expected = probabilities(load_model(run, "cpu").predict(images[0]))
    code = (
        "import sys; sys.modules['timm'] = None\n"
        f"import fce_core; (a,) = fce_core.load_model({run!r}, 'cpu').predict({str(images[0])!r})\n"
        "assert 'stub' in sys.modules['openvino.tools.ovc.telemetry_utils'].tm.__name__\n"
        "print(a.probabilities['benign'])"
    )
    answer = float(subprocess.check_output([sys.executable, "-c", code]))
    assert answer == pytest.approx(expected[0, 0], abs=1e-4)

    for file in (home.home / "engines").iterdir():
        with file.open("r+b") as opened:
            opened.seek(file.stat().st_size * 3 // 4)
            opened.write(b"\xff" * 4096)
    again = probabilities(load_model(run, "cpu").predict(images[0]))
    np.testing.assert_allclose(again, expected, atol=1e-5)


@pytest.mark.parametrize("run", ["default"], indirect=True)
def test_an_encoder_stays_in_float32_if_mixed_would_move_it_or_the_recipe_says(
    run, home, images, shared_data, monkeypatch
):
    (encoder,) = load_model(run, "cpu").bundle.encoders
    assert (
        precision.choose_precision(encoder, images, CPU, heads_are_regularised=False) == "float32"
    )
    settings = RECIPES["default"][1] | {"magnification": 40, "precision": "float32"}
    exact = finished(home, shared_data / "breakhis-sample", "probe", **settings)
    assert load_model(exact.run).bundle.encoders[0].spec.precision == "float32"
    monkeypatch.setattr(precision, "MAX_DRIFT", 1e-4)
    assert precision.choose_precision(encoder, images, CPU, heads_are_regularised=True) == "float32"


@pytest.mark.parametrize("run", ["probe"], indirect=True)
@pytest.mark.parametrize("fault", ["unknown operation", "wrong result"])
def test_a_network_that_cannot_be_converted_runs_in_pytorch(run, home, images, fault):
    def hook(_module, _given, maps):
        if fault == "unknown operation":
            return maps + 0 * torch.lgamma(maps.abs() + 1)
        return maps * 1.1 if torch.jit.is_tracing() else maps

    expected = probabilities(load_model(run, "cpu").predict(images[0]))
    for file in (home.home / "engines").iterdir():
        file.unlink()
    model = load_model(run, "cpu")
    encoder = model.bundle.encoders[0]
    encoder.network.neck.register_forward_hook(hook)
    np.testing.assert_allclose(probabilities(model.predict(images[0])), expected, atol=1e-3)
    assert encoder.engine is None


@pytest.fixture
def exported(run, images, tmp_path):
    """A bundle's folder, and its answer for the first image with the usual, writable home."""
    model = load_model(run, "cpu")
    exporting.export_bundle(model.bundle, folder := tmp_path / "bundle")
    return folder, model.predict(images[0])[0].probabilities


@pytest.mark.parametrize("run", ["probe"], indirect=True)
@pytest.mark.parametrize("place", ["absent/home", "file/home"])
def test_an_exported_bundle_needs_no_home(exported, images, tmp_path, monkeypatch, place):
    folder, expected = exported
    (tmp_path / "file").touch()
    monkeypatch.setenv("FCE_HOME", str(tmp_path / place))
    model = load_model(folder, "cpu")
    explanation = model.explain(images[0])
    assert model.bundle.encoders[0].engine
    assert explanation.prediction.probabilities == expected and explanation.heat.max() > 0
    assert not (tmp_path / "absent").exists()


@pytest.mark.parametrize("run", ["probe"], indirect=True)
@pytest.mark.parametrize("cached", [False, True])
def test_the_command_predicts_with_a_read_only_home(exported, home, images, tmp_path, cached):
    private = ["unshare", "--user", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*private, "true"]).returncode:
        pytest.skip("this system lets no user mount a file system")
    folder, expected = exported
    command = [FCE, "predict", images[0], "--model", folder, "--device", "cpu", "--json"]
    if cached:  # with no timm to convert the network again, the cache must serve
        code = "import sys; sys.modules['timm'] = None; from fce_cli.main import main; main()"
        place, command = home.home, [sys.executable, "-c", code, *command[1:]]
    else:
        (place := tmp_path / "home").mkdir()
        command += ["--heat-maps", tmp_path / "maps"]
    script = 'mount --bind -o ro "$FCE_HOME" "$FCE_HOME" && "$@"'
    output = subprocess.check_output(
        [*private, "sh", "-c", script, "sh", *command], env=os.environ | {"FCE_HOME": str(place)}
    )
    assert json.loads(output)[0]["probabilities"] == pytest.approx(expected, abs=1e-5)
    assert len(list(tmp_path.glob("maps/*.png"))) == (0 if cached else 1)
