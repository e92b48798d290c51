"""Whether a challenger may replace the champion."""

from pydantic import BaseModel, ConfigDict, Field

from fce_core.evaluation.scores import Scores
from fce_core.phrases import counted, listing


class Gate(BaseModel):
    """What a challenger must show, on patients that neither model trained or tuned on."""

    model_config = ConfigDict(extra="forbid")

    min_patients: int = Field(default=10, ge=1, description="Fewest patients to judge on.")
    sensitivity_margin: float = Field(
        default=0.02, ge=0, le=1, description="How far sensitivity may fall below the champion's."
    )

    def lacks_patients(self, patients: dict[str, set[str]]) -> str | None:
        """Why these patients, by class, cannot settle it. Asked before any score is read."""
        count = len(set().union(*patients.values()))
        if count < self.min_patients:
            return (
                f"only {counted(count, 'patient')} that neither model trained or tuned on, "
                f"and the gate needs {self.min_patients}"
            )
        if sum(map(bool, patients.values())) < 2:
            return "the patients that neither model has seen are all of one class"
        return None

    def judge(self, champion: Scores, challenger: Scores, positive: str | None) -> tuple[bool, str]:
        """Without a positive class, the margin holds for each class's sensitivity."""
        old, new = (scores.metrics["balanced_accuracy"] or 0 for scores in (champion, challenger))
        basis = (
            f"balanced accuracy {new:.3f} against the champion's {old:.3f}, "
            f"on {counted(challenger.patients, 'patient')} that neither has seen"
        )
        if new <= old:
            return False, f"no better: {basis}"
        falls = []
        for name in [positive] if positive else champion.per_class:
            before, after = (
                s.per_class[name].metrics["sensitivity"] for s in (champion, challenger)
            )
            if before is None or after is None:
                if positive:
                    return False, f"{basis}, but none of them is {positive}"
            elif after < before - self.sensitivity_margin - 1e-9:
                falls.append(f"{name} from {before:.3f} to {after:.3f}")
        if falls:
            margin = f"by more than {self.sensitivity_margin:g}"
            return False, f"{basis}, but sensitivity fell {margin}: {listing(falls)}"
        return True, f"{basis}, with sensitivity within {self.sensitivity_margin:g}"
