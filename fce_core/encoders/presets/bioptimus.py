"""H-optimus-0, from https://huggingface.co/bioptimus/H-optimus-0."""

from fce_core.encoders.presets.preset import Preset

PRESETS = (
    Preset(
        name="h-optimus-0",
        aliases=("h-optimus", "hoptimus", "hoptimus0"),
        repo="bioptimus/H-optimus-0",
        licence="Apache-2.0",
        gated=True,
        backbone="vit_giant_patch14_reg4_dinov2",
        mpp=0.5,
        pooling="class",
        mean=(0.707223, 0.578729, 0.703617),
        std=(0.211883, 0.230117, 0.177517),
    ),
)
