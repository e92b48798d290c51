"""The fields of a recipe. The command line, recipe files and Prefect's form all fill these."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from fce_core.data.samples import parse_magnification
from fce_core.data.splits import Protocol
from fce_core.data.tasks import Task

Head = Literal["network", "logistic", "lda", "svm", "knn", "tree", "naive_bayes"]
# The others answer in steps, or with 0 and 1. A temperature would reorder their images by how many
# zeros each has, so they are neither calibrated nor chosen to serve.
SMOOTH_HEADS = ("network", "logistic", "lda", "svm")
Share = Annotated[float, Field(gt=0, lt=1)]


def _field(default: Any, description: str, **limits: Any) -> Any:
    return Field(default=default, description=description, **limits)


class Recipe(BaseModel):
    """Unset fields have the values of the `default` recipe."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        validate_default=True,  # or 180 and 180.0 would give one recipe two fingerprints
    )

    name: str = _field("default", "What the run is listed as.")
    seed: int = _field(0, "Decides the split and all that is random in training.", ge=0, lt=2**31)

    task: Task | None = _field(None, "For BreakHis: binary (if unset) or subtype.")
    magnification: str | None = _field(None, "One magnification, such as 40. All if unset.")
    positive_class: str | None = _field(None, "The class that sensitivity refers to.")
    protocol: Protocol | None = _field(
        None, "How to split. If unset: a given split, else by patient, else by image."
    )
    folds: int = _field(1, "Above 1, cross-validate and serve the folds' ensemble.", ge=1, le=20)
    test_site: str | None = _field(None, "Test on this whole site, and train on the others.")
    validation_share: Share = _field(0.1, "Share of the data for validation.")
    test_share: Share = _field(0.2, "Share of the data for the test.")

    model: str = _field(
        "efficientnet_b0.ra_in1k", "fce_efficientnet_b0, ecsanet, or any timm or hf-hub: model."
    )
    pretrained: bool = _field(True, "Start from the backbone's pretrained weights.")
    weights: str | None = _field(None, "A local file with the backbone's pretrained weights.")
    attention: Literal["multiscale_ela", "light_ela", "cbam", "coordinate", "eca", "se"] = _field(
        "multiscale_ela", "The attention layer of fce_efficientnet_b0."
    )
    keep_se: bool = _field(True, "Add that layer after squeeze-and-excitation, not in its place.")
    stages: bool = _field(True, "The hybrid heads also read each stage's means and deviations.")
    companion: str | None = _field(
        "vit_small_patch14_dinov2.lvd142m",
        "A second, frozen backbone for the hybrid heads. It sees the image at half size.",
    )
    companion_weights: str | None = _field(None, "A local file with its pretrained weights.")

    image_size: int = _field(224, "Subset of a training crop, in pixels.", ge=32, le=2048)
    crop_share: float = _field(0.4375, "image_size over the resized short side.", ge=0.1, le=1)
    whole_field: bool = _field(True, "Score the whole image, not its central crop.")
    stain: Literal["reinhard", "macenko"] | None = _field(None, "Stain normalisation.")

    crop: Literal["centre", "random", "random_resized"] = _field("random", "Where crops are cut.")
    flips: bool = _field(True, "Flip training crops both ways at random.")
    rotation: float = _field(180, "Largest rotation, in degrees.", ge=0, le=180)
    shift: float = _field(0, "Largest shift, as a share of the crop.", ge=0, le=1)
    zoom: float = _field(0.15, "Scale by between 1 − zoom and 1 + zoom.", ge=0, lt=1)
    shear: float = _field(0, "Largest shear, in degrees.", ge=0, le=45)
    stain_jitter: float = _field(0.1, "Largest change in each stain's strength.", ge=0, lt=1)
    sampling: Literal["shuffle", "augmix", "patients"] = _field(
        "patients",
        "Each image once; rare subtypes topped up with AugMix copies; or patients equally often.",
    )
    repeats: int = _field(1, "Passes over the training images in one epoch.", ge=1, le=100)

    loss: Literal["focal_cosine", "focal", "cross_entropy"] = _field("cross_entropy", "The loss.")
    class_weights: bool = _field(True, "Weigh class i by N / (classes × N_i).")
    gamma: float = _field(2, "The focal exponent γ.", ge=0)
    balance: float = _field(0.4, "λ, the focal term's share of the focal cosine loss.", ge=0, le=1)
    optimizer: Literal["adamw", "adam", "sgd"] = _field("adamw", "SGD has a momentum of 0.9.")
    lr: float = _field(5e-4, "Learning rate; its peak under one_cycle.", gt=0)
    ela_lr_share: float = _field(0.02, "Multiscale ELA's learning rate as a share of lr.", gt=0)
    weight_decay: float = _field(0.01, "Weight decay.", ge=0)
    scheduler: Literal["one_cycle", "plateau"] = _field("one_cycle", "The rate's schedule.")
    plateau_patience: int = _field(5, "Epochs with no gain before the rate falls tenfold.", ge=0)
    epochs: int = _field(
        0, "Most epochs. With 0 the backbone is frozen, and only heads are fitted.", ge=0
    )
    batch_size: int = _field(16, "Images in a training batch.", ge=2)
    early_stop: int | None = _field(None, "Stop after so many epochs with no gain.", ge=1)
    max_minutes: float | None = _field(None, "Cap on training time, over all folds.", gt=0)
    device: str = _field(
        "auto", "auto, cpu, mps, cuda or cuda:N.", pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$"
    )
    processes: int = _field(1, "Share each batch among so many GPUs, or CPU processes.", ge=1)
    precision: Literal["auto", "mixed", "float32"] = _field("auto", "Precision in training.")

    head: Head = _field("lda", "The head that is served unless another is chosen.")
    choose_head: bool = _field(True, "Choose the head on held-back patients, if there are enough.")
    threshold: Share = _field(0.5, "For two classes: the probability from which one is positive.")
    target_sensitivity: float | None = _field(
        None, "Set the threshold to reach this on held-back patients.", gt=0, le=1
    )
    close_call: float = _field(0.2, "An answer that leads by less is uncertain.", ge=0, le=1)
    balanced_heads: bool = _field(
        True, "Weigh patients, classes and stages evenly in the heads, and regularise them."
    )
    grid_search: bool = _field(False, "Search each hybrid head's settings on the training data.")

    @property
    def frozen(self) -> bool:
        return self.epochs == 0

    @field_validator("magnification")
    @classmethod
    def _one_spelling(cls, text: str | None) -> str | None:
        if text is None or text.lower() == "all":
            return None
        if magnification := parse_magnification(text):
            return magnification
        raise ValueError("should be a number such as 40, or 'all'")

    @field_validator("weights", "companion_weights")
    @classmethod
    def _anchored(cls, text: str | None) -> str | None:
        """A retraining may start from any working folder."""
        return str(path.resolve()) if text and (path := Path(text).expanduser()).exists() else text

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if self.validation_share + self.test_share > 0.9:
            raise ValueError("validation_share and test_share must leave a tenth for training")
        if self.processes > self.batch_size:
            raise ValueError("each of the processes needs an image, so raise batch_size")
        if self.target_sensitivity and self.head not in SMOOTH_HEADS:
            raise ValueError(
                f"the {self.head} head has no smooth probabilities to set a threshold on"
            )
        if self.frozen and self.head == "network":
            raise ValueError("a frozen backbone has no head of its own; set epochs or head=lda")
        if self.frozen and self.model in ("fce_efficientnet_b0", "ecsanet"):
            raise ValueError(f"{self.model} has untrained layers, so set epochs above 0")
        if self.test_site and (self.folds > 1 or self.protocol not in (None, "patient")):
            raise ValueError("test_site makes its own split, so leave out folds and protocol")
        return self
