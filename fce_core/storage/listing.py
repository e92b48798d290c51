"""The list of runs. It imports little, so it is quick."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import select

from fce_core.storage.activity import notice_deaths
from fce_core.storage.model_history import Model
from fce_core.storage.store import Store
from fce_core.storage.tables import RunRow, ScoreRow
from fce_core.text.phrases import interval_text


@dataclass(frozen=True)
class ListedRun:
    run: str
    status: str
    cut_short: bool
    error: str | None
    created_at: datetime
    seconds: float
    recipe: str
    study: str | None
    dataset: str
    dataset_name: str
    synthetic: bool
    task: str | None
    magnification: str | None
    protocol: str
    protocol_note: str
    metrics: dict[str, float | None]
    intervals: dict[str, tuple[float, float] | None]

    @property
    def status_text(self) -> str:
        return "cut short" if self.cut_short and self.status == "finished" else self.status

    @property
    def data_text(self) -> str:
        parts = [self.dataset_name]
        if self.synthetic:
            parts.append("synthetic")
        if self.task == "subtype":
            parts.append("subtypes")
        if self.magnification:
            parts.append(f"{self.magnification}×")
        return ", ".join(parts)

    @property
    def interval_text(self) -> str:
        return interval_text(self.intervals["balanced_accuracy"]) if self.metrics else ""

    @property
    def score_text(self) -> str:
        value = self.metrics.get("balanced_accuracy")
        return "" if value is None else f"{value:.3f} ({self.interval_text})"


def list_runs(store: Store, limit: int | None = None) -> list[ListedRun]:
    """Newest first."""
    notice_deaths(store)
    headline = ScoreRow.metric.in_(("accuracy", "balanced_accuracy", "auc"))
    scores: dict[str, list[ScoreRow]] = {}
    with store.session() as session:
        runs = session.scalars(select(RunRow).order_by(RunRow.created_at.desc()).limit(limit)).all()
        for score in session.scalars(select(ScoreRow).where(headline)):
            scores.setdefault(score.evaluation_id, []).append(score)
    return [_listed(run, scores.get(run.id, [])) for run in runs]


def _listed(run: RunRow, scores: list[ScoreRow]) -> ListedRun:
    return ListedRun(
        run=run.id,
        status=run.status,
        cut_short=run.cut_short,
        error=run.error,
        created_at=run.created_at,
        seconds=run.seconds,
        recipe=run.recipe["name"],
        study=run.study,
        dataset=run.dataset_id,
        dataset_name=run.dataset_name,
        synthetic=run.synthetic,
        task=run.recipe["task"],
        magnification=run.recipe["magnification"],
        protocol=run.recipe["protocol"],
        protocol_note=run.protocol_note,
        metrics={score.metric: score.value for score in scores},
        intervals={
            s.metric: None if s.low is None or s.high is None else (s.low, s.high) for s in scores
        },
    )


def version_table(models: Sequence[Model], runs: Sequence[ListedRun]) -> list[list[str]]:
    by_id = {run.run: [run.run, run.recipe, run.score_text, run.protocol_note] for run in runs}
    rows = [["Version", "Alias", "Run", "Recipe", "Balanced accuracy", "Protocol"]]
    for model in models:
        for version in reversed(model.versions):
            about = by_id.get(version.run or "", ["deleted", "", "", ""])
            standing = ", ".join(version.aliases) or ("(waiting)" if version.waiting else "")
            rows.append([f"{model.name}@{version.version}", standing, *about])
    return rows
