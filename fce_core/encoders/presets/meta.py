"""The ViT-S of DINOv2 and of DINOv3, trained on natural images, as timm publishes them."""

from fce_core.encoders.presets.preset import IMAGENET_MEAN, IMAGENET_STD, Preset

PRESETS = (
    Preset(
        name="dinov2",
        repo="timm/vit_small_patch14_dinov2.lvd142m",
        licence="Apache-2.0",
        backbone="vit_small_patch14_dinov2",
        mpp=None,
        pooling="class",
        mean=IMAGENET_MEAN,
        std=IMAGENET_STD,
    ),
    Preset(
        name="dinov3",
        repo="timm/vit_small_patch16_dinov3.lvd1689m",
        licence="DINOv3 License",
        backbone="vit_small_patch16_dinov3",
        image_size=256,
        mpp=None,
        pooling="class",  # as Meta's code has it; timm's default for this model is the mean
        mean=IMAGENET_MEAN,
        std=IMAGENET_STD,
    ),
)
