import json

import pytest
import safetensors.torch
import torch
import transformers

from fce_core import FceError
from fce_core.encoders.factory import build, describe
from fce_core.encoders.presets import PRESETS

TINY = {
    "hidden_size": 44,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "patch_size": 8,
    "image_size": 32,
}


def saved(folder, model_type, auto=transformers.AutoModel, **config):
    model = auto.from_config(transformers.AutoConfig.for_model(model_type, **config)).eval()
    with torch.no_grad():
        for parameter in model.parameters():  # so that no bias or layer scale can be mixed up
            parameter.add_(torch.randn_like(parameter) * 0.05)
    model.save_pretrained(folder)
    return model


@torch.no_grad()
def assert_same_tokens(ours, theirs, size):
    images = torch.randn(1, 3, *size)
    options = {"interpolate_pos_encoding": True} if theirs.config.model_type == "vit" else {}
    expected = theirs.base_model(images, **options).last_hidden_state
    torch.testing.assert_close(ours.eval().forward_features(images), expected, atol=2e-4, rtol=1e-4)


@pytest.mark.parametrize("size", [(224, 224), (154, 238)])
def test_the_real_dinov2_small_gives_what_transformers_gives(size):
    architecture = describe("hf-hub:facebook/dinov2-small", 0)
    assert architecture.mean == (0.485, 0.456, 0.406)
    theirs = transformers.AutoModel.from_pretrained("facebook/dinov2-small").eval()
    assert_same_tokens(build(architecture.sized(*size), pretrained=True), theirs, size)


# The last has as many patches as the checkpoint, on another grid.
@pytest.mark.parametrize("size", [(32, 32), (24, 56), (16, 64)])
@pytest.mark.parametrize(
    ("model_type", "config"),
    [
        ("vit", {"intermediate_size": 60}),
        ("vit", {"qkv_bias": False, "hidden_act": "gelu_new", "layer_norm_eps": 1e-2}),
        ("vit", {"auto": transformers.AutoModelForImageClassification}),
        ("dinov2", {"auto": transformers.AutoModelForImageClassification}),
        ("dinov2", {"use_swiglu_ffn": True}),
        ("dinov2_with_registers", {"num_register_tokens": 3}),
        ("dinov2_with_registers", {"use_swiglu_ffn": True, "num_register_tokens": 0}),
    ],
)
def test_a_saved_model_gives_what_transformers_gives(tmp_path, model_type, config, size):
    theirs = saved(tmp_path, model_type, **TINY, **config)
    architecture = describe(f"local-dir:{tmp_path}", 0).sized(*size)
    assert_same_tokens(build(architecture, pretrained=True), theirs, size)


@pytest.mark.parametrize(("name", "side"), [("phikon", 224), ("phikon-v2", 224), ("midnight", 518)])
def test_a_preset_takes_a_folder_that_transformers_saved(tmp_path, name, side):
    config = PRESETS[name].transformers_config | {"num_hidden_layers": 1, "image_size": side}
    theirs = saved(tmp_path, **config)
    architecture = describe(name, 0, arguments={"depth": 1}).sized(112, 112)
    assert_same_tokens(build(architecture, weights=tmp_path), theirs, (112, 112))


def test_colours_come_from_the_preprocessor_and_a_guess_is_told(tmp_path, caplog):
    saved(tmp_path, "vit", **TINY)
    assert describe(f"local-dir:{tmp_path}", 0).mean == (0.5, 0.5, 0.5)
    assert "does not say how to normalise" in caplog.text
    processor = {"image_mean": [0.1, 0.2, 0.3], "image_std": 0.4}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(processor))
    architecture = describe(f"local-dir:{tmp_path}", 0)
    assert (architecture.mean, architecture.std) == ((0.1, 0.2, 0.3), (0.4, 0.4, 0.4))


def test_a_tensor_too_few_or_too_many_is_refused(tmp_path):
    saved(tmp_path, "dinov2", **TINY)
    architecture = describe(f"local-dir:{tmp_path}", 0)
    state = safetensors.torch.load_file(tmp_path / "model.safetensors")
    safetensors.torch.save_file(state | {"adapter.weight": torch.ones(1)}, tmp_path / "more")
    with pytest.raises(FceError, match=r"which has no 'adapter\.weight'"):
        build(architecture, weights=tmp_path / "more")
    del state["encoder.layer.1.attention.attention.key.bias"]
    safetensors.torch.save_file(state, tmp_path / "fewer")
    with pytest.raises(FceError, match=r"it has no 'blocks\.1\.attn\.qkv\.bias'"):
        build(architecture, weights=tmp_path / "fewer")


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ('{"model_type": "swin"}', "type 'swin', and only these types can be loaded: vit, dinov2"),
        ('{"model_type": "vit", "hidden_act": "mish"}', "the activation 'mish'"),
        ('{"architecture": "nonesuch"}', "timm cannot use the config.json"),
        ("{}", "neither timm's 'architecture' nor"),
        ("[]", "not a JSON object"),
        ("<html>", "Cannot read the config.json"),
    ],
)
def test_a_config_that_cannot_be_used_gets_its_message(tmp_path, config, message):
    (tmp_path / "config.json").write_text(config)
    with pytest.raises(FceError, match=message):
        describe(f"local-dir:{tmp_path}", 0)
