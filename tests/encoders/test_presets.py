import json
import subprocess
import sys

import pytest
import timm
import torch

from fce_cli.encoders import encoders
from fce_core import FceError, create_model
from fce_core.encoders.architecture import Architecture
from fce_core.encoders.factory import build, describe
from fce_core.encoders.presets import PRESETS, find_preset, preset_names
from fce_core.encoders.sizing import fitting_size
from fce_core.models.complexity import block_widths, count_parameters

# Millions of parameters, and the embedding's width.
PUBLISHED = {
    "uni": (303, 1024),
    "uni2": (681, 1536),
    "virchow2": (632, 2560),
    "h-optimus-0": (1134, 1536),
    "phikon": (85.8, 768),
    "phikon-v2": (303, 1024),  # a ViT-L/16, as UNI is
    "midnight": (1134, 3072),  # a ViT-g/14, as H-optimus-0 is
    "kaiko-vits16": (22, 384),
    "lunit-vits16": (22, 384),
    "dinov2": (22, 384),
    "dinov3": (22, 384),
}
SWIGLU = {"mlp_layer": timm.layers.SwiGLUPacked, "act_layer": torch.nn.SiLU, "init_values": 1e-5}


@pytest.mark.parametrize("name", PRESETS)
def test_a_preset_has_the_published_size(name):
    millions, width = PUBLISHED[name]
    with torch.device("meta"):
        network = create_model(name, num_classes=0, pretrained=False)
        side = PRESETS[name].image_size
        assert network(torch.zeros(1, 3, side, side)).shape == (1, width)
    assert count_parameters(network) / 1e6 == pytest.approx(millions, abs=1)


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore:.*torch.jit.trace")
@pytest.mark.parametrize("name", PRESETS)
def test_a_preset_runs_from_json_with_one_layer_or_many_and_is_traced(name):
    architecture = describe(name, 3, arguments={"depth": 1})
    size = fitting_size(architecture, 46, 70)
    stored = architecture.sized(*size).model_copy(update={"multi_layer": True}).model_dump_json()
    network = build(Architecture.model_validate_json(stored)).eval().requires_grad_(False)
    images, width = torch.randn(2, 3, *size), PUBLISHED[name][1]
    assert block_widths(network, size) == [network.backbone.num_features] * 2 + [width]
    many = network.embed(images)
    traced = torch.jit.trace_module(network, {"embed": images[:1]}, check_trace=False)
    torch.testing.assert_close(traced.embed(images), many)
    network.multi_layer = False
    torch.testing.assert_close(network.embed(images), many[:, -width:])
    torch.testing.assert_close(network(images), network.classifier(many[:, -width:]))


@pytest.mark.parametrize(
    ("name", "backbone", "arguments", "embedding"),
    [
        (
            "uni2",
            "vit_giant_patch14_224",
            SWIGLU
            | {"embed_dim": 1536, "num_heads": 24, "mlp_ratio": 2.66667 * 2}
            | {"reg_tokens": 8, "no_embed_class": True},
            lambda tokens: tokens[:, 0],
        ),
        (
            "virchow2",
            "vit_huge_patch14_224",
            SWIGLU | {"mlp_ratio": 5.3375, "reg_tokens": 4},
            lambda tokens: torch.cat([tokens[:, 0], tokens[:, 5:].mean(1)], dim=1),
        ),
        ("h-optimus-0", "vit_giant_patch14_reg4_dinov2", {}, lambda tokens: tokens[:, 0]),
    ],
)
@torch.no_grad()
def test_a_folder_of_the_makers_network_gives_its_output(
    tmp_path, name, backbone, arguments, embedding
):
    makers = timm.create_model(
        backbone, img_size=224, depth=1, num_classes=0, dynamic_img_size=True, **arguments
    ).eval()
    makers.blocks[0].ls1.gamma.fill_(1)  # or the block would add next to nothing
    makers.blocks[0].ls2.gamma.fill_(1)
    torch.save(makers.state_dict(), tmp_path / "pytorch_model.bin")
    architecture = describe(name, 0, arguments={"depth": 1}).sized(42, 70)
    ours, images = build(architecture, weights=tmp_path).eval(), torch.randn(1, 3, 42, 70)
    torch.testing.assert_close(ours.embed(images), embedding(makers.forward_features(images)))


@torch.no_grad()
def test_dinov2_with_its_real_weights_is_timms():
    images = torch.randn(1, 3, 224, 224)
    theirs = timm.create_model("vit_small_patch14_dinov2.lvd142m", pretrained=True, img_size=224)
    torch.testing.assert_close(create_model("dinov2").eval().embed(images), theirs.eval()(images))


def test_a_presets_facts_reach_its_architecture():
    architecture = describe("H-Optimus", 2)
    assert (architecture.name, architecture.licence) == ("h-optimus-0", "Apache-2.0")
    assert architecture.mean == (0.707223, 0.578729, 0.703617)
    assert (architecture.pooling, architecture.mpp) == ("class", 0.5)


def test_names_are_unambiguous_and_a_mistyped_one_gets_a_suggestion():
    names = preset_names()
    assert len(set(names)) == len(names) and not any(map(timm.is_model, names))
    assert all(find_preset(name.upper()) for name in names)
    assert find_preset("resnet18") is None
    with pytest.raises(FceError, match="Did you mean 'virchow2'"):
        describe("Virchov2", 2)


def test_presets_and_architectures_are_read_with_no_heavy_import():
    code = (
        "import sys, fce_core.encoders.presets;"
        "print({'torch', 'timm', 'numpy', 'huggingface_hub'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_the_command_shows_each_licence(capsys):
    encoders()
    lines = {line.split()[0]: line for line in capsys.readouterr().out.splitlines() if line}
    assert all(preset.licence in lines[name] for name, preset in PRESETS.items())
    encoders(json=True)
    listed = json.loads(capsys.readouterr().out)["encoders"]
    gated = [entry["name"] for entry in listed if entry["gated"]]
    assert gated == ["uni", "uni2", "virchow2", "h-optimus-0"]
