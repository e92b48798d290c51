"""ECSAnet: EfficientNetV2-S with CBAM and two more fully connected layers.

From "Leveraging Attention-Based Deep Learning in Binary Classification for Early-Stage Breast
Cancer Diagnosis", Section 3.1. The paper gives no sizes; docs/papers.md says where these are from.
"""

from timm.layers.cbam import CbamModule
from timm.models import EfficientNet
from torch import nn

from fce_core.models.network import Network

BACKBONE = "tf_efficientnetv2_s.in21k_ft_in1k"
WIDTH = 1024
DROPOUT = 0.2


def ecsanet(backbone: EfficientNet, num_classes: int) -> Network:
    backbone.blocks.append(CbamModule(backbone.conv_head.in_channels))
    neck = nn.Sequential(
        nn.Dropout(DROPOUT),
        nn.Linear(backbone.num_features, WIDTH),
        nn.SiLU(),
        nn.Dropout(DROPOUT),
        nn.Linear(WIDTH, WIDTH),
        nn.SiLU(),
    )
    return Network(backbone, WIDTH, num_classes, neck)
