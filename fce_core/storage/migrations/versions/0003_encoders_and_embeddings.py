"""Runs' encoders and the shards of embeddings. A run no longer stores a digest of its recipe."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

_runs = sa.table("runs", *map(sa.column, ("status", "head", "head_reason")))
_progress = sa.table("progress", sa.column("step"))


def upgrade() -> None:
    op.create_table(
        "run_encoders",
        sa.Column("run_id", sa.String(), nullable=False),
        sa.Column("fold", sa.Integer(), nullable=False),
        sa.Column("encoder_id", sa.String(), nullable=False),
        sa.Column("weights", sa.String(), nullable=False),
        sa.Column("spec", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(
            ["run_id"], ["runs.id"], name=op.f("fk_run_encoders_run_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("run_id", "fold", name=op.f("pk_run_encoders")),
    )
    op.create_table(
        "shards",
        sa.Column("key", sa.String(), nullable=False),
        sa.Column("encoder_id", sa.String(), nullable=False),
        sa.Column("items", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("key", name=op.f("pk_shards")),
    )
    op.create_index(op.f("ix_shards_encoder_id"), "shards", ["encoder_id"])
    op.add_column("runs", sa.Column("embedded", sa.Integer(), nullable=True))
    op.add_column("runs", sa.Column("parts", sa.Integer(), nullable=True))
    op.drop_index("ix_runs_fingerprint", "runs")
    op.drop_column("runs", "fingerprint")
    op.execute(sa.update(_progress).where(_progress.c.step == "features").values(step="embedding"))

    # A run has a head once it has its bundle. These were given one before any was fitted.
    is_placeholder = _runs.c.head_reason == "no hybrid head is fitted yet"
    op.execute(
        sa.update(_runs)
        .where(is_placeholder, _runs.c.status != "finished")
        .values(head=None, head_reason=None)
    )
