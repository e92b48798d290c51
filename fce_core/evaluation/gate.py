"""Whether a challenger may replace the champion."""

from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from fce_core.data.groups import unit_of
from fce_core.evaluation.intervals import Interval, lower_limit, paired_differences
from fce_core.evaluation.predictions import PredictionTable
from fce_core.evaluation.scores import Scores, score
from fce_core.evaluation.tallies import Tallies
from fce_core.text.phrases import counted, listing

Action = Literal["promoted", "waiting", "refused"]


@dataclass(frozen=True)
class Decision:
    """The scores are there if the gate could read any."""

    action: Action
    reason: str
    champion: Scores | None = None
    challenger: Scores | None = None


class Gate(BaseModel):
    """What a challenger must show, on patients that each model predicted without training on."""

    model_config = ConfigDict(extra="forbid")

    min_patients: int = Field(default=10, ge=1, description="Fewest patients to decide on.")
    sensitivity_margin: float = Field(
        default=0.02, ge=0, le=1, description="How far sensitivity may fall below the champion's."
    )
    confidence: float = Field(
        default=0.9, ge=0.5, lt=1, description="How sure a gain, or a loss, must be."
    )

    def no_looser_than_default(self) -> "Gate":
        default = Gate()
        return Gate(
            min_patients=max(self.min_patients, default.min_patients),
            sensitivity_margin=min(self.sensitivity_margin, default.sensitivity_margin),
            confidence=max(self.confidence, default.confidence),
        )

    def judge(
        self, champion: PredictionTable, challenger: PredictionTable, positive_class: str | None
    ) -> Decision:
        """Both hold predictions for the same images, in the same order and with the same labels."""
        if not len(challenger):
            return Decision(
                "waiting", "there is no patient whom both models can predict without training on"
            )
        unit = unit_of(challenger.samples)
        if len(set(challenger.targets)) < 2:
            return Decision("waiting", f"the held-out {unit}s are all of one class")

        old, new = score(champion, positive_class), score(challenger, positive_class)
        differences = paired_differences(
            Tallies(champion), Tallies(challenger), None, tail=1 - self.confidence
        )
        gain, interval = differences["balanced_accuracy"]
        limits = ""
        if interval:
            level = 2 * self.confidence - 1
            limits = f", {level:.0%} interval {interval[0]:+.2f} to {interval[1]:+.2f}"
        basis = (
            f"balanced accuracy {new.metrics['balanced_accuracy']:.3f} against the champion's "
            f"{old.metrics['balanced_accuracy']:.3f} ({gain:+.3f}{limits}), "
            f"on {counted(new.patients, f'held-out {unit}')}"
        )
        action, finding = self._weigh(old, new, interval, positive_class)
        return Decision(action, f"{finding}: {basis}", old, new)

    def doubt_about_chance(self, predictions: PredictionTable) -> str | None:
        """For a first version, which has no rival but a model that guesses."""
        scores = score(predictions, None)
        if (value := scores.metrics["balanced_accuracy"]) is None:
            return "its test images are all of one class, so it cannot be told from chance"
        chance = 1 / len(set(predictions.targets))
        if lower_limit(Tallies(predictions), "balanced_accuracy", self.confidence) > chance:
            return None
        finding = "is no better than chance" if value <= chance else "cannot be told from chance"
        tested = counted(scores.patients, unit_of(predictions.samples))
        return (
            f"it {finding}: balanced accuracy {value:.3f} on {tested}, "
            f"where guessing gives {chance:.3f}"
        )

    def _weigh(
        self, old: Scores, new: Scores, gain: Interval | None, positive_class: str | None
    ) -> tuple[Action, str]:
        if new.patients < self.min_patients:
            return "waiting", f"too few patients, as the gate needs {self.min_patients}"
        if gain is None:
            return "waiting", "too few patients of one class to tell"
        if gain[1] < 0:
            return "refused", "worse"
        if gain[0] <= 0:
            return "waiting", "the data cannot tell which is better"
        if positive_class in new.absent_classes:
            return "waiting", f"better, but no held-out patient is {positive_class}"
        if falls := self._falls_in_sensitivity(old, new, positive_class):
            margin = f"by more than {self.sensitivity_margin:g}"
            return "waiting", f"better overall, but sensitivity fell {margin} ({listing(falls)})"
        return "promoted", "better"

    def _falls_in_sensitivity(
        self, old: Scores, new: Scores, positive_class: str | None
    ) -> list[str]:
        """Without a positive class, the margin holds for each class."""
        falls = []
        for name in [positive_class] if positive_class else old.per_class:
            before, after = (scores.per_class[name].metrics["sensitivity"] for scores in (old, new))
            if before is None or after is None:
                continue
            if after < before - self.sensitivity_margin - 1e-9:
                falls.append(f"{name} from {before:.3f} to {after:.3f}")
        return falls
