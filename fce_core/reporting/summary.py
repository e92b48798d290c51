"""All that is known of a run, as one record. It is the JSON of `fce run` and `fce show`."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from pydantic import BaseModel

from fce_core.evaluation.external import ExternalEvaluation
from fce_core.evaluation.intervals import Interval
from fce_core.evaluation.scores import Evaluation
from fce_core.recipes import Recipe
from fce_core.text.phrases import counted, listing, threshold_text
from fce_core.training.history import Epoch, best_epoch


class SubsetCount(BaseModel):
    images: int
    patients: int


class RunSummary(BaseModel):
    run: str
    status: str
    cut_short: bool
    error: str | None
    created_at: datetime
    seconds: float
    dataset: str
    dataset_name: str
    synthetic: bool
    images: int
    protocol: str
    protocol_note: str
    cross_validated: bool
    split: dict[str, SubsetCount]  # of the first fold
    split_notes: list[str]
    head: str | None
    head_reason: str | None
    threshold: float | None
    threshold_reason: str | None
    metrics: dict[str, float | None]
    intervals: dict[str, Interval | None]
    history: list[Epoch]
    parameters: int | None
    multiply_adds: int | None
    model: str | None  # name@version
    registry: str | None  # whether it is the champion, and why
    decision: str | None  # the last on it: promoted, waiting, refused or rolled back
    bundle: str | None
    report: str | None
    recipe: Recipe
    environment: dict[str, str]
    evaluation: Evaluation | None
    external_evaluations: list[ExternalEvaluation]

    def histories(self) -> dict[str, list[Epoch]]:
        folds: dict[str, list[Epoch]] = {}
        for epoch in self.history:
            folds.setdefault(f"fold {epoch.fold}", []).append(epoch)
        return folds

    def cautions(self) -> Iterator[str]:
        """What a reader must know before trusting the score."""
        if self.synthetic:
            yield "The images and patients are synthetic. The scores say nothing of real tissue."
        if self.cut_short:
            yield f"Training was cut short at max_minutes={self.recipe.max_minutes:g}."
        if "both training and test" in self.protocol_note:
            yield "Patients are not kept apart, so a new patient may well score lower."
        if self.evaluation and (absence := self.evaluation.overall.absence_text()):
            yield absence
        yield from (
            note for note in self.split_notes if not note.startswith("Not in the test split:")
        )

    def split_text(self) -> str:
        unit = self.evaluation.unit if self.evaluation else "patient"
        sides = (
            f"{side} {count.images:,}" + f" ({counted(count.patients, unit)})" * (unit != "image")
            for side, count in self.split.items()
        )
        return ", ".join(sides) + " in fold 1" * self.cross_validated

    def facts(self) -> list[tuple[str, str]]:
        size = f", {self.parameters / 1e6:.1f} M parameters" if self.parameters else ""
        model = " and ".join(filter(None, [self.recipe.model, self.recipe.companion]))
        model += " (frozen)" * self.recipe.frozen + size
        facts = [("Model", model + f", ensemble of {self.recipe.folds}" * self.cross_validated)]
        if self.history:
            folds = self.histories().values()
            epochs = listing(len(history) for history in folds)
            kept = listing(best_epoch(history).epoch for history in folds)
            facts.append(("Epochs", f"{epochs}; kept the weights of {kept}"))
        if self.head:
            facts.append(("Head", f"{self.head} ({self.head_reason})"))
        if self.threshold is not None:
            rule = threshold_text(self.threshold, self.recipe.positive_class, self.threshold_reason)
            facts.append(("Threshold", rule))
        if self.model:
            facts.append(("Registered", f"{self.model}, {self.registry}"))
        device = f" on {self.environment['device']}" if self.environment else ""
        return [*facts, ("Time", f"{timedelta(seconds=round(self.seconds))}{device}")]
