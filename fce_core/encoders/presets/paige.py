"""Virchow2, from https://huggingface.co/paige-ai/Virchow2."""

from fce_core.encoders.presets.preset import IMAGENET_MEAN, IMAGENET_STD, Preset

PRESETS = (
    Preset(
        name="virchow2",
        aliases=("virchow-2",),
        repo="paige-ai/Virchow2",
        licence="CC-BY-NC-ND-4.0",
        gated=True,
        backbone="vit_huge_patch14_224",
        arguments={
            "mlp_ratio": 5.3375,
            "mlp_layer": "SwiGLUPacked",
            "act_layer": "SiLU",
            "init_values": 1e-5,
            "reg_tokens": 4,
        },
        mpp=0.5,
        pooling="class+mean",
        mean=IMAGENET_MEAN,
        std=IMAGENET_STD,
    ),
)
