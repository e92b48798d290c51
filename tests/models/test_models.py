import os
import subprocess
import sys
from pathlib import Path

import pytest
import safetensors.torch
import timm
import torch
from huggingface_hub import hf_hub_download
from timm.layers.cbam import CbamModule

from fce_core import FceError, create_model
from fce_core.encoders.architecture import Architecture
from fce_core.encoders.factory import build, describe
from fce_core.models.complexity import count_multiply_adds, count_parameters
from fce_core.models.multiscale_ela import MultiscaleELA


def test_fce_has_the_papers_size():
    model = create_model("fce_efficientnet_b0", num_classes=8, pretrained=False)
    assert count_parameters(model) == 49_960_376
    assert sum(isinstance(layer, MultiscaleELA) for layer in model.modules()) == 16
    assert count_multiply_adds(model, (224, 224)) / 1e9 == pytest.approx(0.79, abs=0.01)


def test_with_se_kept_a_new_network_is_the_pretrained_one_and_can_learn():
    images = torch.randn(2, 3, 64, 64)
    model = create_model("fce_efficientnet_b0", keep_se=True).eval()
    features = model.forward_head(model.forward_features(images), pre_logits=True)
    plain = timm.create_model("efficientnet_b0.ra_in1k", pretrained=True, num_classes=0).eval()
    torch.testing.assert_close(features, plain(images))
    features.sum().backward()
    assert model.backbone.blocks[0][0].se[1].rows.mix.weight.grad.any()


def test_ecsanet_has_cbam_before_the_last_convolution_and_two_more_layers():
    model = create_model("ecsanet", num_classes=8, pretrained=False)
    assert isinstance(model.backbone.blocks[-1], CbamModule)
    linear = [m for m in model.modules() if isinstance(m, torch.nn.Linear)]
    assert [(m.in_features, m.out_features) for m in linear] == [
        (1280, 1024),
        (1024, 1024),
        (1024, 8),
    ]
    assert describe("ecsanet", 8).config["mean"] == (0.5, 0.5, 0.5)


@pytest.mark.parametrize(
    ("name", "attention"),
    [
        *(("fce_efficientnet_b0", attention) for attention in ("cbam", "coordinate", "eca", "se")),
        *((name, "se") for name in ("ecsanet", "resnet18", "mobilenetv3_small_050", "test_vit")),
        *((name, "se") for name in ("test_convnext", "hf-hub:timm/resnet18.a1_in1k")),
    ],
)
def test_every_model_has_the_seam_and_is_rebuilt_from_json(name, attention):
    architecture = describe(name, 3, attention).sized(64, 96)
    model, images = build(architecture).eval(), torch.randn(2, 3, 64, 96)
    features = model.forward_head(model.forward_features(images), pre_logits=True)
    torch.testing.assert_close(model.classifier(features), logits := model(images))
    assert logits.shape == (2, 3)
    again = build(Architecture.model_validate_json(architecture.model_dump_json())).eval()
    again.load_state_dict(model.state_dict())
    torch.testing.assert_close(again(images), logits)


def test_a_mistyped_model_gets_the_nearest_name():
    with pytest.raises(FceError, match="Did you mean 'ecsanet'"):
        create_model("ecsnet")


def test_weights_that_cannot_be_fetched_stop_with_the_way_out(tmp_path):
    code = "import fce_core; fce_core.create_model('fce_efficientnet_b0')"
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", code], env=offline, capture_output=True, text=True)
    assert done.returncode and "--set weights=PATH" in done.stderr


def test_local_weights_are_loaded_and_partial_ones_refused(tmp_path):
    state = timm.create_model("test_efficientnet").state_dict()
    safetensors.torch.save_file(state, file := tmp_path / "model.safetensors")
    model = create_model("test_efficientnet", weights=file)
    assert model.backbone.conv_stem.weight.equal(state["conv_stem.weight"])
    del state["conv_head.weight"]
    safetensors.torch.save_file(state, file)
    with pytest.raises(FceError, match=r"it has no 'conv_head\.weight'"):
        create_model("test_efficientnet", weights=file)
    with pytest.raises(FceError, match="does not hold the weights of resnet18"):
        create_model("resnet18", weights=file)


def test_light_ela_fits_in_six_million_parameters_and_starts_as_plain_b0():
    plain = create_model("efficientnet_b0.ra_in1k").eval()
    light = create_model("fce_efficientnet_b0", attention="light_ela", keep_se=True).eval()
    assert sum(p.numel() for p in light.parameters()) < 6e6
    images = torch.randn(2, 3, 64, 64)
    torch.testing.assert_close(light.embed(images), plain.embed(images))


def saved(state, folder):
    safetensors.torch.save_file(state, file := folder / "model.safetensors")
    return file


def test_a_hub_model_takes_a_local_file_as_backbone_and_as_second_encoder(tmp_path):
    state = timm.create_model("resnet18", num_classes=5).state_dict()
    architecture = describe("hf-hub:timm/resnet18.a1_in1k", 0)
    architecture.second_encoder = describe("hf-hub:timm/resnet18.a1_in1k", 0)
    file = saved(state, tmp_path)
    network = build(architecture, True, file, file)
    for backbone in (network.backbone, network.second_encoder.backbone):
        assert all(value.equal(state[key]) for key, value in backbone.state_dict().items())


@pytest.mark.parametrize("name", ["resnet18", "hf-hub:timm/resnet18.a1_in1k"])
def test_a_file_with_more_or_fewer_layers_is_refused(tmp_path, name):
    deeper = saved(timm.create_model("resnet34").state_dict(), tmp_path)
    with pytest.raises(FceError, match=r"resnet18, which has no 'layer1\.2\."):
        create_model(name, weights=deeper)
    state = timm.create_model("resnet18").state_dict()
    del state["bn1.running_var"]
    with pytest.raises(FceError, match=r"it has no 'bn1\.running_var'"):
        create_model(name, weights=saved(state, tmp_path))
    with pytest.raises(FceError, match="it has no tensors"):
        create_model(name, weights=saved({}, tmp_path))


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("levit_128s", {}),
        ("inception_v3.tv_in1k", {"aux_logits": True}),
        ("vit_tiny_patch16_224.augreg_in21k", {"num_classes": 3}),  # timm expects an .npz file
        ("vit_small_patch14_dinov2.lvd142m", {"num_classes": 3}),  # and here no classifier
    ],
)
def test_a_checkpoints_classifier_is_dropped(tmp_path, name, arguments):
    state = timm.create_model(name, **arguments).state_dict()
    torch.save({"state_dict": state}, file := tmp_path / "checkpoint.pt")
    backbone = create_model(name, weights=file).backbone
    assert all(value.equal(state[key]) for key, value in backbone.state_dict().items())


@pytest.mark.parametrize("name", ["efficientnet_b0.ra_in1k", "vit_small_patch14_dinov2.lvd142m"])
def test_the_hubs_own_file_gives_the_hubs_network_at_another_size(name):
    # A recipe resolves the link, to a file with no suffix.
    file = Path(hf_hub_download(f"timm/{name}", "model.safetensors")).resolve()
    architecture = describe(name, 0).sized(112, 168)
    local, hub = build(architecture, weights=file), build(architecture, pretrained=True)
    torch.testing.assert_close(local.state_dict(), hub.state_dict(), rtol=0, atol=0)


def test_a_hub_name_without_its_prefix_gets_the_way_out():
    with pytest.raises(FceError, match="Use 'hf-hub:timm/resnet18'"):
        create_model("timm/resnet18")


@pytest.mark.parametrize("content", [b"", b"<html>Sign in</html>"])
def test_a_failed_download_is_no_weights_file(tmp_path, content):
    (file := tmp_path / "model.pt").write_bytes(content)
    with pytest.raises(FceError, match="not a whole safetensors file, or a PyTorch checkpoint"):
        create_model("resnet18", weights=file)
