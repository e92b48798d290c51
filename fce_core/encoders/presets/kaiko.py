"""Midnight-12k and the ViT-S/16 of kaiko.ai, from https://github.com/kaiko-ai."""

from fce_core.encoders.presets.preset import Preset

PRESETS = (
    Preset(
        name="midnight",
        aliases=("midnight-12k",),
        repo="kaiko-ai/midnight",
        licence="MIT",
        transformers_config={
            "model_type": "dinov2",
            "patch_size": 14,
            "hidden_size": 1536,
            "num_hidden_layers": 40,
            "num_attention_heads": 24,
            "use_swiglu_ffn": True,
        },
        mpp=0.5,
        pooling="class+mean",
        mean=(0.5, 0.5, 0.5),
        std=(0.5, 0.5, 0.5),
    ),
    Preset(
        name="kaiko-vits16",
        aliases=("kaiko",),
        # A third party's copy of the makers' GitHub release.
        repo="1aurent/vit_small_patch16_224.kaiko_ai_towards_large_pathology_fms",
        licence="kaiko non-commercial",
        backbone="vit_small_patch16_224",
        mpp=0.5,
        pooling="class",
        mean=(0.5, 0.5, 0.5),
        std=(0.5, 0.5, 0.5),
    ),
)
