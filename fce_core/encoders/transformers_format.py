"""Checkpoints of the Transformers library's ViT and DINOv2, as timm's VisionTransformer."""

import math
import re
from typing import Any

import torch
from timm.layers import resample_abs_pos_embed, to_2tuple
from torch import Tensor

from fce_core.encoders.architecture import Architecture
from fce_core.runtime.errors import FceError
from fce_core.text.phrases import listing

BACKBONE = "vit_base_patch16_224"  # any VisionTransformer would do, as every size is overridden

# What Transformers assumes for the keys that a config.json leaves out.
_COMMON = {
    "image_size": 224,
    "hidden_size": 768,
    "num_hidden_layers": 12,
    "num_attention_heads": 12,
    "hidden_act": "gelu",
    "qkv_bias": True,
}
_DINOV2 = _COMMON | {"layer_norm_eps": 1e-6, "mlp_ratio": 4, "use_swiglu_ffn": False}
_DEFAULTS: dict[str, dict[str, Any]] = {
    "vit": _COMMON | {"patch_size": 16, "layer_norm_eps": 1e-12, "intermediate_size": 3072},
    "dinov2": _DINOV2 | {"patch_size": 14},
    "dinov2_with_registers": _DINOV2 | {"patch_size": 16, "num_register_tokens": 4},
}
_ACTIVATIONS = {
    "gelu": "gelu",
    "gelu_new": "gelu_tanh",
    "gelu_pytorch_tanh": "gelu_tanh",
    "quick_gelu": "quick_gelu",
    "relu": "relu",
    "silu": "silu",
    "swish": "silu",
}

# Heads, and the token that stands for a hidden patch during pretraining.
_UNUSED = ("classifier.", "pooler.", "embeddings.mask_token")
# Applied in order. A key that none of them matches stays, and is reported as one too many.
_RENAMES = {
    r"^embeddings\.cls_token": "cls_token",
    r"^embeddings\.register_tokens": "reg_token",
    r"^embeddings\.position_embeddings": "pos_embed",
    r"^embeddings\.patch_embeddings\.projection": "patch_embed.proj",
    r"^encoder\.layer\.": "blocks.",
    r"^layernorm\.": "norm.",
    r"\.layernorm_before\.": ".norm1.",
    r"\.layernorm_after\.": ".norm2.",
    r"\.layer_scale(\d)\.lambda1": r".ls\1.gamma",
    r"\.attention\.attention\.": ".attn.",
    r"\.attention\.output\.dense\.": ".attn.proj.",
    r"\.(intermediate\.dense|mlp\.weights_in)\.": ".mlp.fc1.",
    r"\.(output\.dense|mlp\.weights_out)\.": ".mlp.fc2.",
}


def image_size(config: dict[str, Any]) -> tuple[int, int]:
    return to_2tuple(config.get("image_size", _COMMON["image_size"]))


def timm_arguments(config: dict[str, Any], name: str) -> dict[str, Any]:
    """The arguments that make `BACKBONE` the network of this config.json."""
    model_type = config["model_type"]
    if model_type not in _DEFAULTS:
        raise FceError(
            f"{name} is a Transformers model of type '{model_type}', and only these types can be "
            f"loaded: {listing(_DEFAULTS)}. Look for its timm version at https://huggingface.co/timm."
        )
    config = _DEFAULTS[model_type] | config
    if config["hidden_act"] not in _ACTIVATIONS:
        raise FceError(
            f"{name} has the activation '{config['hidden_act']}', and only these can be loaded: "
            f"{listing(_ACTIVATIONS)}."
        )
    width = config["hidden_size"]
    arguments = {
        "patch_size": config["patch_size"],
        "embed_dim": width,
        "depth": config["num_hidden_layers"],
        "num_heads": config["num_attention_heads"],
        "qkv_bias": config["qkv_bias"],
        "act_layer": _ACTIVATIONS[config["hidden_act"]],
        "norm_layer": {"name": "LayerNorm", "eps": config["layer_norm_eps"]},
    }
    if model_type == "vit":
        return arguments | {"mlp_ratio": _mlp_ratio(config["intermediate_size"], width)}

    arguments |= {"mlp_ratio": config["mlp_ratio"], "init_values": 1.0}
    if config["use_swiglu_ffn"]:
        # Two thirds of the plain MLP's width, up to a multiple of 8. timm packs two such halves.
        half = math.ceil(int(width * config["mlp_ratio"]) * 2 // 3 / 8) * 8
        ratio = _mlp_ratio(2 * half, width)
        arguments |= {"mlp_ratio": ratio, "mlp_layer": "SwiGLUPacked", "act_layer": "silu"}
    if model_type == "dinov2_with_registers":
        arguments |= {"reg_tokens": config["num_register_tokens"], "no_embed_class": True}
    return arguments


def timm_state_dict(state: dict[str, Tensor], architecture: Architecture) -> dict[str, Tensor]:
    """The same weights under timm's names, for the architecture's input size."""
    converted = {}
    for key, tensor in state.items():
        key = key.removeprefix(f"{architecture.transformers_type}.")  # if saved with a head
        if key.startswith(_UNUSED) or not tensor.numel():  # zero registers are an empty tensor
            continue
        for pattern, replacement in _RENAMES.items():
            key = re.sub(pattern, replacement, key)
        converted[key] = tensor

    for query in [key for key in converted if ".attn.query." in key]:
        parts = [query.replace("query", part) for part in ("query", "key", "value")]
        if all(part in converted for part in parts):
            fused = torch.cat([converted.pop(part) for part in parts])
            converted[query.replace("query", "qkv")] = fused

    if "pos_embed" in converted and "cls_token" in converted:
        positions = _resized_positions(converted["pos_embed"].float(), architecture)
        if architecture.arguments.get("no_embed_class"):
            # Registers have no position, which in timm means that the class token has none either.
            converted["cls_token"] = converted["cls_token"] + positions[:, :1]
            positions = positions[:, 1:]
        converted["pos_embed"] = positions
    return converted


def _patch_grid(size: tuple[int, int], architecture: Architecture) -> list[int]:
    patch = to_2tuple(architecture.arguments["patch_size"])
    return [size[0] // patch[0], size[1] // patch[1]]


def _resized_positions(positions: Tensor, architecture: Architecture) -> Tensor:
    """As Transformers interpolates them. timm always antialiases, which gives other values."""
    grid = _patch_grid(architecture.config["input_size"][1:], architecture)
    is_described = grid[0] * grid[1] + 1 == positions.shape[1]
    return resample_abs_pos_embed(
        positions,
        new_size=_patch_grid(architecture.input_size, architecture),
        old_size=grid if is_described else None,  # None stands for a square
        antialias=architecture.transformers_type == "dinov2_with_registers",
    )


def _mlp_ratio(hidden: int, width: int) -> float:
    """timm rounds `width × ratio` down, so a quotient a hair too low would lose a unit."""
    ratio = hidden / width
    return ratio if int(width * ratio) == hidden else math.nextafter(ratio, math.inf)
