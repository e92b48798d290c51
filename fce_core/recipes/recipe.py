"""The recipe. The command line, recipe files and Prefect's form all fill this."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

from pydantic import model_validator
from pydantic.fields import FieldInfo

from fce_core.encoders.presets import find_preset
from fce_core.heads.registry import NETWORK, is_smooth
from fce_core.recipes.sections import (
    AugmentationSection,
    DecisionSection,
    EncoderSection,
    HeadsSection,
    OutcomeSection,
    Section,
    SplitSection,
    TrainingSection,
    field,
)

_FCE = "fce_efficientnet_b0"


class Recipe(Section):
    """Unset fields have the values of the `default` recipe."""

    name: str = field("default", "What the run is listed as.")
    seed: int = field(0, "Decides the split and all that is random in training.", ge=0, lt=2**31)
    device: str = field(
        "auto", "auto, cpu, mps, cuda or cuda:N.", pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$"
    )
    outcome: OutcomeSection = OutcomeSection()
    split: SplitSection = SplitSection()
    encoder: EncoderSection = EncoderSection()
    training: TrainingSection = TrainingSection()
    augmentation: AugmentationSection = AugmentationSection()
    heads: HeadsSection = HeadsSection()
    decision: DecisionSection = DecisionSection()

    @property
    def frozen(self) -> bool:
        return self.training.epochs == 0

    def flat(self, exclude_unset: bool = False) -> dict[str, Any]:
        """Every field by its flat name, as `--set` takes it and as a run stores it."""
        return flatten(self.model_dump(exclude_unset=exclude_unset))

    def in_effect(self) -> dict[str, Any]:
        """The flat fields, less those that this recipe never reads."""
        unread = self._unread()
        return {name: value for name, value in self.flat().items() if name not in unread}

    def identity(self) -> dict[str, Any]:
        """Equal for two recipes that give the same run on the same split."""
        return {k: v for k, v in self.in_effect().items() if k not in ("name", "device")}

    def _unread(self) -> set[str]:
        encoder, training = self.encoder, self.training
        is_fce = encoder.model == _FCE
        is_read = {
            "pretrained": not encoder.weights or bool(encoder.companion),
            "attention": is_fce,
            "keep_se": is_fce and encoder.attention != "se",
            "ela_lr_share": is_fce and encoder.attention in ("multiscale_ela", "light_ela"),
            "companion_weights": bool(encoder.companion),
            "gamma": training.loss != "cross_entropy",
            "balance": training.loss == "focal_cosine",
            "plateau_patience": training.scheduler == "plateau",
            "threshold": bool(self.outcome.positive_class),
            "target_sensitivity": bool(self.outcome.positive_class),
        }
        unread = {name for name, read in is_read.items() if not read}
        if self.frozen:
            unread |= {*TrainingSection.model_fields, *AugmentationSection.model_fields}
        return unread - {"epochs"}

    @model_validator(mode="before")
    @classmethod
    def _from_flat_names(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        nested: dict[str, Any] = {}
        for name, value in with_preset_defaults(flatten(given)).items():
            if section := SECTION_OF.get(name):
                if isinstance(fields := nested.setdefault(section, {}), dict):
                    fields[name] = value
            else:
                nested[name] = value
        return nested

    @model_validator(mode="after")
    def _agree(self) -> Self:
        head, model = self.heads.head, self.encoder.model
        if self.decision.target_sensitivity and not is_smooth(head):
            raise ValueError(f"the {head} head has no smooth probabilities to set a threshold on")
        if self.frozen and head == NETWORK:
            raise ValueError("a frozen encoder has no head of its own; set epochs or head=lda")
        if self.frozen and model in (_FCE, "ecsanet"):
            raise ValueError(f"{model} has untrained layers, so set epochs above 0")
        return self

    if not TYPE_CHECKING:  # so that the type checker holds FCE's own code to the sections

        def __getattr__(self, name: str) -> Any:
            """`recipe.lr` is `recipe.training.lr`."""
            if name in SECTION_OF:
                return getattr(getattr(self, SECTION_OF[name]), name)
            return super().__getattr__(name)


SECTIONS: dict[str, type[Section]] = {
    name: type(info.default)
    for name, info in Recipe.model_fields.items()
    if isinstance(info.default, Section)
}
SECTION_OF = {name: title for title, section in SECTIONS.items() for name in section.model_fields}
FIELDS: dict[str, FieldInfo] = {
    **{name: info for name, info in Recipe.model_fields.items() if name not in SECTIONS},
    **{name: info for section in SECTIONS.values() for name, info in section.model_fields.items()},
}


def flatten(given: Mapping[str, Any]) -> dict[str, Any]:
    """By flat names, from any mix of `lr`, `training.lr` and `training: {lr}`."""
    pairs: list[tuple[str, Any]] = []
    for key, value in given.items():
        if key in SECTIONS and isinstance(value, Section):
            value = value.model_dump(exclude_unset=True)
        if key in SECTIONS and isinstance(value, Mapping):
            pairs += [(f"{key}.{name}", inner) for name, inner in value.items()]
        else:
            pairs.append((key, value))

    flat: dict[str, Any] = {}
    for key, value in pairs:
        section, _, name = key.rpartition(".")
        name = name if SECTION_OF.get(name) == section else key
        if name in flat:
            raise ValueError(f"'{name}' is given twice, in its section and by itself")
        flat[name] = value
    return flat


def with_preset_defaults(fields: dict[str, Any]) -> dict[str, Any]:
    """A preset is used as its makers prescribe, except where these same fields say otherwise."""
    model = fields.get("model")
    if not isinstance(model, str) or not (preset := find_preset(model)):
        return fields
    alone = {"stages": False, "companion": None, "image_size": preset.image_size, "crop_share": 1}
    return alone | fields | {"model": preset.name}
