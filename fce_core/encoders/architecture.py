"""The description of a network that a bundle stores. Reading it needs no timm."""

from typing import Any

from pydantic import BaseModel


class Architecture(BaseModel):
    """All that it takes to build a network again, with no model hub."""

    name: str
    num_classes: int
    attention: str = "multiscale_ela"
    keep_se: bool = False
    backbone: str  # timm's name for the architecture
    config: dict[str, Any]  # timm's description of the pretrained weights
    arguments: dict[str, Any]
    stages: bool = False
    companion: "Architecture | None" = None

    @property
    def has_fixed_size(self) -> bool:
        return bool(self.config.get("fixed_input_size"))

    def sized(self, height: int, width: int) -> "Architecture":
        """For inputs of this size, which a vision transformer must know in advance."""
        size = {"img_size": [height, width]} if self.has_fixed_size else {}
        companion = self.companion and self.companion.sized(height // 2, width // 2)
        return self.model_copy(update={"arguments": self.arguments | size, "companion": companion})
