"""How far each run has got, as its workers record it and as every interface shows it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from sqlalchemy import func, select

from fce_core.runtime.errors import FceError
from fce_core.storage import activity
from fce_core.storage.store import Store
from fce_core.storage.tables import EpochRow, ProgressRow, RunRow, now

Step = Literal["loading", "training", "embedding", "heads", "scoring", "gate"]

WHOLE_RUN = 0  # in place of a fold, for the steps that follow the last one

_TITLES = {
    "loading": "loading the network",
    "training": "training",
    "embedding": "embedding",
    "heads": "fitting the heads",
    "scoring": "being scored",
    "gate": "being judged",
}


@dataclass(frozen=True)
class Progress:
    run: str
    recipe: str
    status: str
    step: str | None
    fraction: float  # of the whole run
    epochs: int  # over all folds
    most_epochs: int
    best_loss: float | None

    @property
    def doing(self) -> str:
        """The step of a running run, and otherwise its status."""
        return self.step if self.step and self.status == "running" else self.status

    @property
    def headline(self) -> str:
        return f"{self.run} ({self.recipe}) is {self.doing}"

    def __str__(self) -> str:
        if self.best_loss is None:
            return self.headline
        epochs = f"{self.epochs} of at most {self.most_epochs} epochs"
        return f"{self.headline}; {epochs}, best validation loss {self.best_loss:.3f}"


def save_progress(store: Store, run: str, fold: int, step: Step, done: float) -> None:
    with store.session() as session:
        session.merge(ProgressRow(run_id=run, fold=fold, step=step, done=done, updated_at=now()))


def active_progress(store: Store) -> list[Progress]:
    """The runs that are running, then those that are queued."""
    activity.notice_deaths(store)
    active = select(RunRow).where(RunRow.status.in_(activity.ACTIVE))
    with store.session() as session:
        runs = session.scalars(active.order_by(RunRow.status.desc(), RunRow.created_at)).all()
    return _progress_of(store, runs)


def progress_of(store: Store, run: str) -> Progress:
    with store.session() as session:
        row = session.get(RunRow, run)
    if row is None:
        raise FceError(f"There is no run '{run}'.")
    return _progress_of(store, [row])[0]


def _progress_of(store: Store, runs: Sequence[RunRow]) -> list[Progress]:
    ids = [run.id for run in runs]
    epochs = select(EpochRow.run_id, func.count(), func.min(EpochRow.validation_loss))
    epochs = epochs.where(EpochRow.run_id.in_(ids)).group_by(EpochRow.run_id)
    steps = select(ProgressRow).where(ProgressRow.run_id.in_(ids)).order_by(ProgressRow.updated_at)
    with store.session() as session:
        trained = {run: (count, loss) for run, count, loss in session.execute(epochs)}
        rows = session.scalars(steps).all()
    found = []
    for run in runs:
        reported = [row for row in rows if row.run_id == run.id]
        count, loss = trained.get(run.id, (0, None))
        found.append(
            Progress(
                run=run.id,
                recipe=run.recipe["name"],
                status=run.status,
                step=_title(run, reported),
                fraction=1.0 if run.status == "finished" else _fraction(run, reported),
                epochs=count,
                most_epochs=run.recipe["epochs"] * run.recipe["folds"],
                best_loss=loss,
            )
        )
    return found


def _title(run: RunRow, rows: Sequence[ProgressRow]) -> str | None:
    if not rows:
        return None
    # Folds that are trained side by side take turns at being the latest to report.
    busy = [row for row in rows if row.done < 1]
    row = min(busy, key=lambda busy_row: busy_row.fold) if busy else rows[-1]
    if run.recipe["folds"] == 1 or row.fold == WHOLE_RUN:
        return _TITLES[row.step]
    return f"{_TITLES[row.step]}, fold {row.fold} of {run.recipe['folds']}"


def _fraction(run: RunRow, rows: Sequence[ProgressRow]) -> float:
    reached = {row.fold: row for row in rows}
    done = total = 0.0
    for fold in (*range(1, run.recipe["folds"] + 1), WHOLE_RUN):
        costs = _costs(run, fold)
        total += sum(costs.values())
        if row := reached.get(fold):
            earlier = list(costs)[: list(costs).index(row.step)]
            done += sum(costs[step] for step in earlier) + row.done * costs[row.step]
    return min(done / total, 0.99)


def _costs(run: RunRow, fold: int) -> dict[str, float]:
    """Each step's usual time, in order, in units of one pass of the network over the dataset."""
    if fold == WHOLE_RUN:
        return {"scoring": 0.15, "gate": 0.05}
    recipe = run.recipe
    # An epoch is a forward and a backward pass over some two thirds of the images.
    training = 0 if run.networks_from else 2 * recipe["epochs"] * recipe["repeats"]
    is_shared = fold > 1 and not recipe["epochs"]  # a frozen encoder's folds use the first one's
    return {
        "loading": 0 if is_shared else 0.1,
        "training": training,
        "embedding": 0 if is_shared else 1,
        "heads": 0.15,
    }
