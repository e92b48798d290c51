"""The sections of a recipe. A field's name is unique across them, so `--set` needs no prefix.

A stored run lacks the fields that were added since, and reads them at their defaults. So a new
field's default must be what happened before it existed.
"""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, field_validator, model_validator

from fce_core.data.samples import parse_magnification
from fce_core.data.splits import Protocol
from fce_core.data.tasks import Task
from fce_core.encoders.architecture import Pooling
from fce_core.heads.registry import head_names
from fce_core.recipes.values import parse_arguments, split_numbers
from fce_core.text.phrases import suggest


def _known_head(name: str) -> str:
    if name not in head_names():
        raise ValueError(f"there is no such head. {suggest(name, head_names())}".rstrip("."))
    return name


HeadName = Annotated[
    str, AfterValidator(_known_head), Field(json_schema_extra={"enum": [*head_names()]})
]
Fraction = Annotated[float, Field(gt=0, lt=1)]
Channels = Annotated[list[float], Field(min_length=3, max_length=3)]


def field(default: Any, description: str, **limits: Any) -> Any:
    return Field(default=default, description=description, **limits)


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        validate_default=True,  # or 180 and 180.0 would be written differently
    )


class OutcomeSection(Section):
    """What is predicted."""

    task: Task | None = field(None, "For BreakHis: binary (if unset) or subtype.")
    magnification: str | None = field(None, "One magnification, such as 40. All if unset.")
    positive_class: str | None = field(None, "The class that sensitivity refers to.")

    @field_validator("magnification")
    @classmethod
    def _one_spelling(cls, text: str | None) -> str | None:
        if text is None or text.lower() == "all":
            return None
        if magnification := parse_magnification(text):
            return magnification
        raise ValueError("should be a number such as 40, or 'all'")


class SplitSection(Section):
    """What is held out."""

    protocol: Protocol | None = field(
        None, "How to split. If unset: a given split, else by patient, else by image."
    )
    folds: int = field(1, "Above 1, cross-validate and serve the folds' ensemble.", ge=1, le=20)
    test_site: str | None = field(None, "Test on this whole site, and train on the others.")
    validation_share: Fraction = field(0.1, "Fraction of the data for validation.")
    test_share: Fraction = field(0.2, "Fraction of the data for the test.")

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if self.validation_share + self.test_share > 0.9:
            raise ValueError("validation_share and test_share must leave a tenth for training")
        if self.test_site and (self.folds > 1 or self.protocol not in (None, "patient")):
            raise ValueError("test_site makes its own split, so leave out folds and protocol")
        return self


class EncoderSection(Section):
    """From an image to its embedding."""

    model: str = field(
        "efficientnet_b0.ra_in1k",
        "A preset such as uni, fce_efficientnet_b0, ecsanet, or any timm or hf-hub: model.",
    )
    pretrained: bool = field(True, "Start from the backbone's pretrained weights.")
    weights: str | None = field(None, "A local file or folder with those weights.")
    model_arguments: str | None = field(
        None, "timm's construction arguments, as in init_values=1e-5 reg_tokens=4."
    )
    pooling: Pooling | None = field(None, "Of a transformer's tokens. The model's own if unset.")
    mean: Channels | None = field(None, "Subtracted from RGB in [0, 1]. The model's own if unset.")
    std: Channels | None = field(None, "What RGB is then divided by. The model's own if unset.")
    attention: Literal["multiscale_ela", "light_ela", "cbam", "coordinate", "eca", "se"] = field(
        "multiscale_ela", "The attention layer of fce_efficientnet_b0."
    )
    keep_se: bool = field(True, "Add that layer after squeeze-and-excitation, not in its place.")
    stages: bool = field(True, "Multi-layer features: add each stage's mean and std by channel.")
    companion: str | None = field(
        "vit_small_patch14_dinov2.lvd142m",
        "A second encoder, always frozen. It sees the image at half size.",
    )
    companion_weights: str | None = field(None, "A local file or folder with its weights.")
    image_size: int = field(224, "Side of a training crop, in pixels.", ge=32, le=2048)
    crop_share: float = field(0.4375, "image_size over the resized short side.", ge=0.1, le=1)
    whole_field: bool = field(True, "Score the whole image, not its central crop.")
    stain: Literal["reinhard", "macenko"] | None = field(None, "Stain normalisation.")
    precision: Literal["auto", "mixed", "float32"] = field(
        "auto", "Precision in training. float32 holds for embedding too."
    )

    @property
    def arguments(self) -> dict[str, Any]:
        return parse_arguments(self.model_arguments or "")

    @field_validator("model_arguments")
    @classmethod
    def _readable(cls, text: str | None) -> str | None:
        parse_arguments(text or "")
        return text

    @field_validator("mean", "std", mode="before")
    @classmethod
    def _as_typed(cls, value: Any) -> Any:
        return split_numbers(value) if isinstance(value, str) else value

    @field_validator("mean", "std")
    @classmethod
    def _on_the_unit_scale(cls, values: list[float] | None) -> list[float] | None:
        if values and not all(0 <= value <= 1 for value in values):
            raise ValueError("should be from 0 to 1, so divide values for bytes by 255")
        return values

    @field_validator("std")
    @classmethod
    def _positive(cls, values: list[float] | None) -> list[float] | None:
        if values and 0 in values:
            raise ValueError("should be above 0")
        return values

    @field_validator("weights", "companion_weights")
    @classmethod
    def _anchored(cls, text: str | None) -> str | None:
        """A retraining may start from any working folder."""
        return str(path.resolve()) if text and (path := Path(text).expanduser()).exists() else text


class TrainingSection(Section):
    """Fine-tuning the encoder."""

    epochs: int = field(
        0, "Most epochs. With 0 the encoder is frozen, and only heads are fitted.", ge=0
    )
    batch_size: int = field(16, "Images in a training batch.", ge=2)
    sampling: Literal["shuffle", "augmix", "patients"] = field(
        "patients",
        "Each image once; rare subtypes topped up with AugMix copies; or patients equally often.",
    )
    repeats: int = field(1, "Passes over the training images in one epoch.", ge=1, le=100)
    loss: Literal["focal_cosine", "focal", "cross_entropy"] = field("cross_entropy", "The loss.")
    class_weights: bool = field(True, "Weigh class i by N / (classes × N_i).")
    gamma: float = field(2, "The focal exponent γ.", ge=0)
    balance: float = field(0.4, "λ, the focal term's weight in the focal cosine loss.", ge=0, le=1)
    optimizer: Literal["adamw", "adam", "sgd"] = field("adamw", "SGD has a momentum of 0.9.")
    lr: float = field(5e-4, "Learning rate; its peak under one_cycle.", gt=0)
    ela_lr_share: float = field(0.02, "Multiscale ELA's learning rate as a fraction of lr.", gt=0)
    weight_decay: float = field(0.01, "Weight decay.", ge=0)
    scheduler: Literal["one_cycle", "plateau"] = field("one_cycle", "The rate's schedule.")
    plateau_patience: int = field(5, "Epochs with no gain before the rate falls tenfold.", ge=0)
    early_stop: int | None = field(None, "Stop after so many epochs with no gain.", ge=1)
    max_minutes: float | None = field(None, "Cap on training time, over all folds.", gt=0)
    processes: int = field(1, "Share each batch among so many GPUs, or CPU processes.", ge=1)

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if self.processes > self.batch_size:
            raise ValueError("each of the processes needs an image, so raise batch_size")
        return self


class AugmentationSection(Section):
    """Random changes to the images, in fine-tuning only."""

    crop: Literal["centre", "random", "random_resized"] = field("random", "Where crops are cut.")
    flips: bool = field(True, "Flip training crops both ways at random.")
    rotation: float = field(180, "Largest rotation, in degrees.", ge=0, le=180)
    shift: float = field(0, "Largest shift, as a fraction of the crop.", ge=0, le=1)
    zoom: float = field(0.15, "Scale by between 1 − zoom and 1 + zoom.", ge=0, lt=1)
    shear: float = field(0, "Largest shear, in degrees.", ge=0, le=45)
    stain_jitter: float = field(0.1, "Largest change in each stain's strength.", ge=0, lt=1)


class HeadsSection(Section):
    """From embeddings to probabilities."""

    head: HeadName = field("lda", "The head that is served unless another is chosen.")
    choose_head: bool = field(True, "Choose the head on held-out patients, if there are enough.")
    balanced_heads: bool = field(
        True, "Weigh patients, classes and stages evenly in the heads, and regularise them."
    )
    grid_search: bool = field(False, "Search each head's hyperparameters on the training data.")


class DecisionSection(Section):
    """From probabilities to a label."""

    threshold: Fraction = field(0.5, "For two classes: the probability from which one is positive.")
    target_sensitivity: float | None = field(
        None, "Set the threshold to reach this on held-out patients.", gt=0, le=1
    )
    close_call: float = field(
        0.2, "The abstention margin: a label that leads by less is uncertain.", ge=0, le=1
    )
