"""The description of a network that a bundle stores. Reading it needs no timm."""

from typing import Any, Literal

from pydantic import BaseModel

# Of a vision transformer's last tokens: the class token, the patch tokens' mean, or both joined.
Pooling = Literal["class", "mean", "class+mean"]


class Architecture(BaseModel):
    """All that it takes to build a network again, with no model hub."""

    name: str
    num_classes: int
    attention: str = "multiscale_ela"
    keep_se: bool = False
    backbone: str  # timm's name for the architecture
    config: dict[str, Any]  # timm's description of the pretrained weights
    arguments: dict[str, Any]
    multi_layer: bool = False
    second_encoder: "Architecture | None" = None
    pooling: Pooling | None = None  # None leaves it to the backbone
    transformers_type: str | None = None  # the `model_type` of weights in Transformers' format
    mpp: float | None = None  # the µm per pixel that the weights are meant for

    @property
    def mean(self) -> tuple[float, float, float]:
        red, green, blue = self.config["mean"]
        return red, green, blue

    @property
    def std(self) -> tuple[float, float, float]:
        red, green, blue = self.config["std"]
        return red, green, blue

    @property
    def licence(self) -> str | None:
        return self.config.get("license") or None

    @property
    def has_fixed_size(self) -> bool:
        return bool(self.config.get("fixed_input_size"))

    @property
    def input_size(self) -> tuple[int, int]:
        """The height and width given to `sized`, or else those of the pretrained weights."""
        size = self.arguments.get("img_size") or self.config["input_size"][1:]
        height, width = (size, size) if isinstance(size, int) else size
        return height, width

    def sized(self, height: int, width: int) -> "Architecture":
        """For inputs of this size, which a vision transformer must know in advance."""
        size = {"img_size": [height, width]} if self.has_fixed_size else {}
        second = self.second_encoder and self.second_encoder.sized(height // 2, width // 2)
        update = {"arguments": self.arguments | size, "second_encoder": second}
        return self.model_copy(update=update)

    def identity(self) -> dict[str, Any]:
        """The JSON facts that decide the network's output, given its weights.

        Where the weights come from and what they are called is left out. So is whatever has its
        default, so that a new field changes no stored identity.
        """
        stored = self.model_dump(mode="json", exclude_defaults=True)
        arguments = stored["arguments"]
        arguments.pop("pretrained_model_args", None)  # timm's copy of the hub's arguments
        if self.has_fixed_size:
            arguments["img_size"] = list(self.input_size)

        facts = {
            "backbone": self.backbone,
            "num_classes": self.num_classes,
            "mean": [float(value) for value in self.mean],
            "std": [float(value) for value in self.std],
        }
        if arguments:
            facts["arguments"] = arguments
        # The type decides how the position embeddings are interpolated.
        fields = ["multi_layer", "pooling", "transformers_type"]
        if self.name == "fce_efficientnet_b0":
            fields += ["name", "attention", "keep_se"]
        elif self.name == "ecsanet":
            fields += ["name"]
        facts |= {field: stored[field] for field in fields if field in stored}
        if self.second_encoder:
            facts["second_encoder"] = self.second_encoder.identity()
        return facts
