"""Phikon and Phikon-v2, from https://huggingface.co/owkin."""

from fce_core.encoders.presets.preset import IMAGENET_MEAN, IMAGENET_STD, Preset

PRESETS = (
    Preset(
        name="phikon",
        repo="owkin/phikon",
        licence="Owkin non-commercial",
        transformers_config={
            "model_type": "vit",
            "patch_size": 16,
            "hidden_size": 768,
            "intermediate_size": 3072,
            "num_hidden_layers": 12,
            "num_attention_heads": 12,
            "layer_norm_eps": 1e-6,
        },
        mpp=0.5,
        pooling="class",
        mean=IMAGENET_MEAN,
        std=IMAGENET_STD,
    ),
    Preset(
        name="phikon-v2",
        aliases=("phikon2",),
        repo="owkin/phikon-v2",
        licence="Owkin non-commercial",
        transformers_config={
            "model_type": "dinov2",
            "patch_size": 16,
            "hidden_size": 1024,
            "num_hidden_layers": 24,
            "num_attention_heads": 16,
        },
        mpp=0.5,
        pooling="class",
        mean=IMAGENET_MEAN,
        std=IMAGENET_STD,
    ),
)
