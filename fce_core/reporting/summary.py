"""All that is known of a run, as one record. It is the JSON of `fce run` and `fce show`."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

from pydantic import BaseModel, field_serializer

from fce_core.encoders.presets import find_preset
from fce_core.evaluation.external import ExternalEvaluation
from fce_core.evaluation.intervals import Interval
from fce_core.evaluation.scores import Evaluation
from fce_core.recipes import Recipe
from fce_core.text.phrases import counted, listing, threshold_text
from fce_core.training.history import Epoch, best_epoch


class SubsetCount(BaseModel):
    images: int
    patients: int


class EmbeddingCounts(BaseModel):
    """Of images. Those that a run stored before it was resumed count as reused."""

    computed: int
    reused: int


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
    embeddings: EmbeddingCounts | None
    protocol: str
    protocol_note: str
    patients_apart: bool  # whether no patient can be in both training and test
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

    @field_serializer("recipe")
    def _fields_in_effect(self, recipe: Recipe) -> dict[str, Any]:
        return recipe.in_effect()

    @property
    def status_text(self) -> str:
        return f"{self.status}, cut short" if self.cut_short else self.status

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
            yield f"Training was cut short at max_minutes={self.recipe.training.max_minutes:g}."
        if not self.patients_apart:
            yield "Patients are not kept apart, so a new patient may well score lower."
        if self.evaluation and (absence := self.evaluation.overall.absence_text()):
            yield absence
        yield from self.split_notes

    def split_text(self) -> str:
        unit = self.evaluation.unit if self.evaluation else "patient"
        parts = []
        for subset, count in self.split.items():
            groups = "" if unit == "image" else f" ({counted(count.patients, unit)})"
            parts.append(f"{subset} {count.images:,}{groups}")
        return ", ".join(parts) + (" in fold 1" if self.cross_validated else "")

    def facts(self) -> list[tuple[str, str]]:
        names = list(filter(None, [self.recipe.encoder.model, self.recipe.encoder.companion]))
        model = " and ".join(names)
        if self.recipe.frozen:
            model += " (frozen)"
        if self.parameters:
            model += f", {self.parameters / 1e6:.1f} M parameters"
        if self.cross_validated:
            model += f", ensemble of {self.recipe.split.folds}"
        facts = [("Model", model)]
        if presets := list(filter(None, map(find_preset, names))):
            facts.append(("Licence", "; ".join(f"{p.name}: {p.licence}" for p in presets)))
        if counts := self.embeddings:
            facts.append(("Embeddings", f"{counts.computed:,} computed, {counts.reused:,} reused"))
        if self.history:
            folds = self.histories().values()
            epochs = listing(len(history) for history in folds)
            kept = listing(best_epoch(history).epoch for history in folds)
            facts.append(("Epochs", f"{epochs}; kept the weights of {kept}"))
        if self.head:
            facts.append(("Head", f"{self.head} ({self.head_reason})"))
        if self.threshold is not None:
            rule = threshold_text(
                self.threshold, self.recipe.outcome.positive_class, self.threshold_reason
            )
            facts.append(("Threshold", rule))
        if self.model:
            facts.append(("Registered", f"{self.model}, {self.registry}"))
        device = f" on {self.environment['device']}" if self.environment else ""
        return [*facts, ("Time", f"{timedelta(seconds=round(self.seconds))}{device}")]
