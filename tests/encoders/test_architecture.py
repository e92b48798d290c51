import json

import pytest
import timm
import torch

from fce_core import FceError
from fce_core.encoders.architecture import Architecture
from fce_core.encoders.factory import build, describe


def test_a_recipes_arguments_and_colours_override_the_models():
    arguments = {"mlp_layer": "SwiGLUPacked", "act_layer": "SiLU", "mlp_ratio": 2}
    architecture = describe("test_vit", 0, arguments=arguments, mean=[0.1, 0.2, 0.3], std=[1, 2, 3])
    assert (architecture.mean, architecture.std) == ((0.1, 0.2, 0.3), (1, 2, 3))
    mlp = build(architecture).backbone.blocks[0].mlp
    assert isinstance(mlp, timm.layers.GluMlp) and isinstance(mlp.act, torch.nn.SiLU)
    assert describe("test_vit", 0).mean != architecture.mean


@pytest.mark.parametrize("pooling", ["class", "mean", "class+mean"])
def test_pooling_leaves_out_the_registers(pooling):
    architecture = describe("test_vit", 2, pooling=pooling, arguments={"reg_tokens": 3})
    network, images = build(architecture.sized(32, 48)).eval(), torch.randn(2, 3, 32, 48)
    tokens = network.forward_features(images)
    parts = {"class": tokens[:, 0], "mean": tokens[:, -6:].mean(dim=1)}
    expected = torch.cat([parts[part] for part in pooling.split("+")], dim=1)
    torch.testing.assert_close(network.embed(images), expected)
    torch.testing.assert_close(network(images), network.classifier(expected))


def test_mean_pooling_keeps_a_norm_that_comes_after_it():
    network = build(
        describe("test_vit", 0, pooling="mean", arguments={"global_pool": "avg"})
    ).eval()
    images = torch.randn(1, 3, 160, 160)
    torch.testing.assert_close(network.embed(images), network.backbone(images))


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("resnet18", {"pooling": "class"}, "plain vision transformer, which resnet18 is not"),
        ("vit_base_patch16_gap_224", {"pooling": "class"}, "has no class token"),
        ("test_vit", {"pooling": "clas"}, "Did you mean 'class'"),
        ("test_vit", {"arguments": {"registers": 4}}, "cannot build test_vit.*registers"),
        ("test_vit", {"arguments": {"num_heads": 7}}, "cannot build test_vit.*num_heads=7"),
        ("test_vit", {"arguments": {"mlp_layer": "SwiGluPacked"}}, "mean 'SwiGLUPacked'"),
        ("test_vit", {"arguments": {"act_layer": "nonesuch"}}, "cannot build test_vit"),
        ("test_vit", {"arguments": {"act_layer": torch.nn.SiLU}}, "must be JSON"),
        ("test_vit", {"arguments": {"checkpoint_path": "x"}}, "cannot set checkpoint_path"),
        ("test_vit", {"arguments": {"global_pool": ""}}, "does not pool its tokens"),
        ("test_vit", {"mean": [0.5, 0.5]}, "mean needs three numbers"),
        ("test_vit", {"std": [0.5, 0, 0.5]}, "std must be above 0"),
    ],
)
def test_a_mistake_in_a_recipe_gets_its_message(name, settings, message):
    with pytest.raises(FceError, match=message):
        build(describe(name, 2, **settings))


def test_identity_holds_what_decides_the_output_and_no_more():
    assert describe("dinov2", 0, attention="eca").identity() == {
        "backbone": "vit_small_patch14_dinov2",
        "num_classes": 0,
        "mean": [0.485, 0.456, 0.406],
        "std": [0.229, 0.224, 0.225],
        "arguments": {"img_size": [224, 224]},
        "pooling": "class",
    }
    by_timm = describe("vit_small_patch14_dinov2.lvd142m", 0, pooling="class").sized(224, 224)
    assert by_timm.identity() == describe("dinov2", 0).identity()


def test_identity_changes_with_the_network_and_survives_json():
    plain = describe("test_vit", 0)
    architectures = [
        plain,
        plain.sized(32, 32),
        plain.model_copy(update={"multi_layer": True}),
        plain.model_copy(update={"second_encoder": plain}),
        describe("test_vit", 0, pooling="mean"),
        describe("test_vit", 0, mean=[0, 0, 0]),
        describe("test_vit", 0, arguments={"num_heads": 4}),
        describe("efficientnet_b0.ra_in1k", 0),
        describe("fce_efficientnet_b0", 0),
        describe("fce_efficientnet_b0", 0, "eca"),
        describe("fce_efficientnet_b0", 0, keep_se=True),
        describe("phikon", 0),
    ]
    assert len({json.dumps(each.identity()) for each in architectures}) == len(architectures)
    for each in architectures:
        again = Architecture.model_validate_json(each.model_dump_json())
        assert again.identity() == each.identity()


def test_weights_of_format_1_are_loaded_into_the_second_encoder():
    architecture = describe("test_efficientnet", 2)
    architecture.second_encoder = describe("test_resnet", 0)
    state = build(architecture).state_dict()
    old = {key.replace("second_encoder.", "companion."): value for key, value in state.items()}
    network = build(architecture)
    network.load_state_dict(old)
    torch.testing.assert_close(network.state_dict(), state)
    assert "companion.gain" in old
