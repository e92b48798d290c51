"""Networks: attention layers, the two papers' models, and any timm backbone."""
