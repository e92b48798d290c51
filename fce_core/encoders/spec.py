"""All that decides an encoder's output. Frozen and fine-tuned encoders have the same record."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

from fce_core.encoders.architecture import Architecture
from fce_core.encoders.transform import Transform
from fce_core.runtime.digests import fingerprint

# 'mixed' has the large matrix products in bfloat16. `precision.py` has the rule.
Precision = Literal["float32", "mixed"]


class EncoderSpec(BaseModel, frozen=True):
    architecture: Architecture
    transform: Transform
    weights: Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]  # the SHA-256 of a safetensors file
    blocks: list[int]  # the width of each part of an embedding; the network's last layer is last
    precision: Precision = "float32"

    @property
    def id(self) -> str:
        """It changes exactly when the output would, so embeddings are stored under it."""
        # Without the defaults, an id survives the addition of a field.
        transform = self.transform.model_dump(exclude_defaults=True)
        return fingerprint(self.architecture.identity(), transform, self.weights, self.precision)

    @property
    def is_fine_tuned(self) -> bool:
        """If so, it has seen labels, and its weights hold the linear layer that it learnt with."""
        return self.architecture.num_classes > 0

    def in_precision(self, precision: Precision) -> "EncoderSpec":
        return self.model_copy(update={"precision": precision})
