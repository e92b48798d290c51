import pytest
import safetensors.torch
import timm
import torch
from torch.nn import functional as F

from fce_core.encoders.factory import build, describe
from fce_core.encoders.sizing import fitting_size
from fce_core.models.network import intermediate_maps

GIVEN = [(512, 779), (256, 390), (224, 224), (96, 96)]
BY_14 = [(518, 784), (252, 392), (224, 224), (98, 98)]
BY_16 = [(512, 784), (256, 384), (224, 224), (96, 96)]
BY_32 = [(512, 768), (256, 384), (224, 224), (96, 96)]
BY_224 = [(448, 672), (224, 448), (224, 224), (224, 224)]
SMALL_SWIN = {"depths": [2, 1, 1, 1], "embed_dim": 24}


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("test_efficientnet", {}, GIVEN),
        ("vit_tiny_patch16_224", {"depth": 1}, BY_16),
        ("vit_small_patch14_dinov2", {"depth": 1}, BY_14),
        ("vit_small_patch16_dinov3", {"depth": 1}, BY_16),
        ("eva02_tiny_patch14_224", {"depth": 1}, BY_14),
        ("beit_base_patch16_224", {"depth": 1, "embed_dim": 48}, BY_16),
        ("maxvit_tiny_tf_224", {"depths": [1, 1, 1, 1], "embed_dim": [32] * 4}, BY_32),
        ("swin_tiny_patch4_window7_224", SMALL_SWIN, BY_224),
        ("mixer_s16_224", {}, [(224, 224)] * 4),
    ],
)
@torch.no_grad()
def test_a_backbone_loads_its_weights_and_runs_at_the_fitting_size(
    tmp_path, name, arguments, expected
):
    architecture = describe(name, 0, arguments=arguments)
    assert [fitting_size(architecture, *size) for size in GIVEN] == expected
    state = timm.create_model(name, **arguments).state_dict()
    safetensors.torch.save_file(state, tmp_path / "model.safetensors")
    architecture.multi_layer = True
    for size in set(expected):
        network = build(architecture.sized(*size), weights=tmp_path).eval()
        assert network.embed(torch.randn(1, 3, *size)).isfinite().all()


def test_a_hybrid_that_declares_no_size_still_gets_one_that_fits():
    assert fitting_size(describe("naflexvit_base_patch16_gap", 0), 460, 700) == (464, 704)


def test_sizing_again_starts_from_the_pretrained_size():
    architecture = describe("swin_tiny_patch4_window7_224", 0, arguments=SMALL_SWIN).sized(96, 96)
    assert fitting_size(architecture, 460, 700) == (448, 672)


def with_second(name, arguments, size):
    architecture = describe("test_efficientnet", 0)
    architecture.second_encoder = describe(name, 0, arguments=arguments)
    return build(architecture.sized(*size)).eval()


@pytest.mark.parametrize("size", [(230, 350), (20, 20)])
@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("dinov3", {"depth": 1}),
        ("test_resnet", {}),
        ("maxvit_tiny_tf_224", {"depths": [1, 1, 1, 1], "embed_dim": [32] * 4}),
        ("mixer_s16_224", {}),
    ],
)
@torch.no_grad()
def test_a_second_encoder_takes_any_size(name, arguments, size):
    network = with_second(name, arguments, size)
    maps = network.second_maps(torch.randn(1, 3, *size))
    assert maps and all(each.isfinite().all() for each in maps)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [("vit_small_patch14_dinov2", {"depth": 2}), ("swin_tiny_patch4_window7_224", SMALL_SWIN)],
)
@torch.no_grad()
def test_a_second_encoder_that_needed_no_crop_gives_what_it_gave_without(name, arguments):
    second = with_second(name, arguments, (256, 390)).second_encoder
    uncropped = timm.create_model(name, img_size=(128, 195), num_classes=0, **arguments).eval()
    uncropped.load_state_dict(second.backbone.state_dict())
    images = torch.randn(1, 3, 256, 390)
    halved = F.avg_pool2d(images, 2) * second.gain + second.offset
    torch.testing.assert_close(second(images), intermediate_maps(uncropped, halved)[0])
