"""Requests, runs' owners and progress, lock holders, the default model and external scores."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_evaluations = sa.table("evaluations", sa.column("id"), sa.column("details", sa.JSON()))
_scores = sa.table("scores", *map(sa.column, ("evaluation_id", "metric", "value", "low", "high")))


def upgrade() -> None:
    op.add_column(
        "preparations", sa.Column("named", sa.Boolean(), nullable=False, server_default=sa.true())
    )
    op.add_column("runs", sa.Column("owner", sa.String(), nullable=True))
    op.add_column("runs", sa.Column("networks_from", sa.String(), nullable=True))
    op.add_column("evaluations", sa.Column("coverage", sa.JSON(), nullable=True))
    op.create_table(
        "requests",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("resolved", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_requests")),
    )
    op.create_table(
        "progress",
        sa.Column("run_id", sa.String(), nullable=False),
        sa.Column("fold", sa.Integer(), nullable=False),
        sa.Column("step", sa.String(), nullable=False),
        sa.Column("done", sa.Double(), nullable=False),
        sa.Column("updated_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(
            ["run_id"], ["runs.id"], name=op.f("fk_progress_run_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("run_id", "fold", name=op.f("pk_progress")),
    )
    op.create_table(
        "default_model",
        sa.Column("row", sa.Integer(), nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.PrimaryKeyConstraint("row", name=op.f("pk_default_model")),
    )
    op.create_table(
        "lock_holders",
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("token", sa.String(), nullable=False),
        sa.PrimaryKeyConstraint("name", name=op.f("pk_lock_holders")),
    )
    _clear_means_over_one_class()


def _clear_means_over_one_class() -> None:
    """Schema 0001 gave a site or a test set of one class that class's recall as a macro mean."""
    connection = op.get_bind()
    for key in connection.scalars(sa.select(_evaluations.c.id)).all():
        is_own = _evaluations.c.id == key
        details = connection.execute(sa.select(_evaluations.c.details).where(is_own)).scalar_one()
        has_positive = details["positive_class"] is not None
        slices = [scores for column in details["slices"].values() for scores in column.values()]
        for scores in filter(None, [details["answered"], *details["heads"].values(), *slices]):
            _clear(scores, has_positive)
        cleared = _clear(details["overall"], has_positive)
        connection.execute(sa.update(_evaluations).where(is_own).values(details=details))
        chosen = (_scores.c.evaluation_id == key) & _scores.c.metric.in_(cleared)
        connection.execute(sa.update(_scores).where(chosen).values(value=None, low=None, high=None))


def _clear(scores: dict[str, Any], has_positive: bool) -> list[str]:
    if len(scores["per_class"]) - len(scores["absent_classes"]) > 1:
        return []
    means = [metric for metric in scores["metrics"] if metric.startswith("macro_")]
    if not has_positive:
        means += [metric.removeprefix("macro_") for metric in means]
    means.append("balanced_accuracy")
    for metric in means:
        scores["metrics"][metric] = scores["intervals"][metric] = None
    return means
