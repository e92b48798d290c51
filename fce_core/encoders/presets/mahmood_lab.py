"""UNI and UNI2-h, from https://github.com/mahmoodlab/UNI."""

from fce_core.encoders.presets.preset import IMAGENET_MEAN, IMAGENET_STD, Preset

PRESETS = (
    Preset(
        name="uni",
        repo="MahmoodLab/UNI",
        licence="CC-BY-NC-ND-4.0",
        gated=True,
        backbone="vit_large_patch16_224",
        arguments={"init_values": 1e-5},
        mpp=0.5,
        pooling="class",
        mean=IMAGENET_MEAN,
        std=IMAGENET_STD,
    ),
    Preset(
        name="uni2",
        aliases=("uni2-h", "uni-2"),
        repo="MahmoodLab/UNI2-h",
        licence="CC-BY-NC-ND-4.0",
        gated=True,
        backbone="vit_giant_patch14_224",
        arguments={
            "embed_dim": 1536,
            "depth": 24,
            "num_heads": 24,
            "mlp_ratio": 5.33334,
            "mlp_layer": "SwiGLUPacked",
            "act_layer": "SiLU",
            "init_values": 1e-5,
            "reg_tokens": 8,
            "no_embed_class": True,
        },
        mpp=0.5,
        pooling="class",
        mean=IMAGENET_MEAN,
        std=IMAGENET_STD,
    ),
)
