"""Lunit's DINO ViT-S/16, from https://github.com/lunit-io/benchmark-ssl-pathology."""

from fce_core.encoders.presets.preset import Preset

PRESETS = (
    Preset(
        name="lunit-vits16",
        aliases=("lunit",),
        # A third party's copy of the makers' GitHub release.
        repo="1aurent/vit_small_patch16_224.lunit_dino",
        licence="Lunit non-commercial",
        backbone="vit_small_patch16_224",
        mpp=0.5,
        pooling="class",
        mean=(0.70322989, 0.53606487, 0.66096631),
        std=(0.21716536, 0.26081574, 0.20723464),
    ),
)
