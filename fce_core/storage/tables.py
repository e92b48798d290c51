"""The tables. A change here needs a migration in `migrations/versions`."""

from datetime import UTC, datetime
from typing import Any, ClassVar

from sqlalchemy import (
    JSON,
    BigInteger,
    DateTime,
    Dialect,
    ForeignKey,
    MetaData,
    TypeDecorator,
    true,
)
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship


def now() -> datetime:
    return datetime.now(UTC)


class UtcDateTime(TypeDecorator[datetime]):
    """SQLite drops the time zone, which is always UTC here."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value.replace(tzinfo=UTC) if value and not value.tzinfo else value


class Base(DeclarativeBase):
    metadata = MetaData(
        naming_convention={
            "ix": "ix_%(table_name)s_%(column_0_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "uq": "uq_%(table_name)s_%(column_0_name)s",
            "pk": "pk_%(table_name)s",
        }
    )
    type_annotation_map: ClassVar = {dict[str, Any]: JSON, list[str]: JSON, datetime: UtcDateTime}


class ImageRow(Base):
    """What a file decoded to, so that it is decoded once however often it is prepared."""

    __tablename__ = "images"

    digest: Mapped[str] = mapped_column(primary_key=True)
    pixels: Mapped[str]
    width: Mapped[int]
    height: Mapped[int]
    blank: Mapped[bool]


class DatasetRow(Base):
    """A dataset version. Its id is the address of its content, and it never changes."""

    __tablename__ = "datasets"

    id: Mapped[str] = mapped_column(primary_key=True)
    created_at: Mapped[datetime] = mapped_column(default=now)


class PreparationRow(Base):
    """One reading of a source. A dataset's name means its latest preparation that is `named`."""

    __tablename__ = "preparations"

    id: Mapped[int] = mapped_column(primary_key=True)
    dataset_id: Mapped[str] = mapped_column(ForeignKey("datasets.id"), index=True)
    name: Mapped[str] = mapped_column(index=True)
    source: Mapped[str]
    options: Mapped[dict[str, Any]]
    synthetic: Mapped[bool]
    audit: Mapped[dict[str, Any]]
    signature: Mapped[str | None]  # of the files' sizes and times
    # False while the reading is on trial, as in a retraining that has not finished.
    named: Mapped[bool] = mapped_column(default=True, server_default=true())
    created_at: Mapped[datetime] = mapped_column(default=now)


class SplitRow(Base):
    __tablename__ = "splits"

    id: Mapped[str] = mapped_column(primary_key=True)
    dataset_id: Mapped[str] = mapped_column(ForeignKey("datasets.id"))
    plan_id: Mapped[str] = mapped_column(index=True)
    plan: Mapped[dict[str, Any]]
    notes: Mapped[list[str]]
    artifact: Mapped[str]
    created_at: Mapped[datetime] = mapped_column(default=now)


class RunRow(Base):
    """`status`: queued, running, trained (not scored), finished, failed, interrupted, cancelled."""

    __tablename__ = "runs"

    id: Mapped[str] = mapped_column(primary_key=True)
    status: Mapped[str]
    error: Mapped[str | None]
    cut_short: Mapped[bool] = mapped_column(default=False)
    recipe: Mapped[dict[str, Any]]  # every field, by its flat name
    study: Mapped[str | None]
    model: Mapped[str | None]  # the name to register it under; a study's runs have none
    gate: Mapped[dict[str, Any]] = mapped_column(default=dict)
    owner: Mapped[str | None]  # the request that queued it last
    networks_from: Mapped[str | None]  # a run whose encoders it takes in place of training them
    preparation_id: Mapped[int] = mapped_column(ForeignKey("preparations.id"))
    dataset_id: Mapped[str] = mapped_column(ForeignKey("datasets.id"))
    dataset_name: Mapped[str]
    synthetic: Mapped[bool]
    split_id: Mapped[str] = mapped_column(ForeignKey("splits.id"))
    protocol_note: Mapped[str]
    environment: Mapped[dict[str, Any]] = mapped_column(default=dict)
    parameters: Mapped[int | None] = mapped_column(BigInteger)
    multiply_adds: Mapped[int | None] = mapped_column(BigInteger)
    embedded: Mapped[int | None]  # the images that it computed embeddings for
    parts: Mapped[int | None]  # the workers that its embedding was last spread over
    head: Mapped[str | None]  # set once its bundle is stored
    head_reason: Mapped[str | None]
    threshold: Mapped[float | None]
    threshold_reason: Mapped[str | None]
    seconds: Mapped[float] = mapped_column(default=0)
    created_at: Mapped[datetime] = mapped_column(default=now, index=True)


class RunEncoderRow(Base):
    """A fold's encoder. Weights and embeddings are kept for as long as some run has theirs."""

    __tablename__ = "run_encoders"

    run_id: Mapped[str] = mapped_column(ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True)
    fold: Mapped[int] = mapped_column(primary_key=True)
    encoder_id: Mapped[str]
    weights: Mapped[str]
    spec: Mapped[dict[str, Any]]


class ShardRow(Base):
    __tablename__ = "shards"

    key: Mapped[str] = mapped_column(primary_key=True)
    encoder_id: Mapped[str] = mapped_column(index=True)
    items: Mapped[list[str]]


class RequestRow(Base):
    """What the names in a flow run's parameters meant, so that a retry means the same."""

    __tablename__ = "requests"

    id: Mapped[str] = mapped_column(primary_key=True)
    resolved: Mapped[dict[str, Any]]


class ProgressRow(Base):
    """The step that a fold of a run has reached, and the fraction of that step that is done."""

    __tablename__ = "progress"

    run_id: Mapped[str] = mapped_column(ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True)
    fold: Mapped[int] = mapped_column(primary_key=True)
    step: Mapped[str]
    done: Mapped[float]
    updated_at: Mapped[datetime]


class EpochRow(Base):
    __tablename__ = "epochs"

    run_id: Mapped[str] = mapped_column(ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True)
    fold: Mapped[int] = mapped_column(primary_key=True)
    epoch: Mapped[int] = mapped_column(primary_key=True)
    train_images: Mapped[int]
    train_seconds: Mapped[float]
    train_loss: Mapped[float]
    train_accuracy: Mapped[float]
    train_auc: Mapped[float | None]
    validation_loss: Mapped[float]
    validation_accuracy: Mapped[float]
    validation_auc: Mapped[float | None]
    lr: Mapped[float]
    seconds: Mapped[float]
    cut_short: Mapped[bool]


class EvaluationRow(Base):
    """A run's scores on its own test split or, if `external`, on another dataset."""

    __tablename__ = "evaluations"

    id: Mapped[str] = mapped_column(primary_key=True)
    run_id: Mapped[str] = mapped_column(ForeignKey("runs.id", ondelete="CASCADE"), index=True)
    dataset_id: Mapped[str] = mapped_column(ForeignKey("datasets.id"))
    external: Mapped[bool]
    protocol_note: Mapped[str]
    predictions: Mapped[str]  # the artifact that `details` and `scores` are derived from
    details: Mapped[dict[str, Any]]
    coverage: Mapped[dict[str, Any] | None]  # of another dataset: what was left out, and why
    created_at: Mapped[datetime] = mapped_column(default=now)

    scores: Mapped[list["ScoreRow"]] = relationship(cascade="all, delete-orphan")


class ScoreRow(Base):
    """The served head's metrics, one to a row, for listing and for SQL."""

    __tablename__ = "scores"

    evaluation_id: Mapped[str] = mapped_column(
        ForeignKey("evaluations.id", ondelete="CASCADE"), primary_key=True
    )
    metric: Mapped[str] = mapped_column(primary_key=True)
    value: Mapped[float | None]
    low: Mapped[float | None]
    high: Mapped[float | None]


class StudyRow(Base):
    __tablename__ = "studies"

    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str]
    dataset_id: Mapped[str] = mapped_column(ForeignKey("datasets.id"))
    result: Mapped[dict[str, Any]]
    created_at: Mapped[datetime] = mapped_column(default=now)


class ModelVersionRow(Base):
    __tablename__ = "model_versions"

    name: Mapped[str] = mapped_column(primary_key=True)
    version: Mapped[int] = mapped_column(primary_key=True)
    run_id: Mapped[str | None] = mapped_column(
        ForeignKey("runs.id", ondelete="SET NULL"), unique=True
    )
    created_at: Mapped[datetime] = mapped_column(default=now)


class ModelEventRow(Base):
    """One line of a model's history. Lines are only ever added."""

    __tablename__ = "model_events"

    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(index=True)
    version: Mapped[int]
    action: Mapped[str]
    alias: Mapped[str | None]
    reason: Mapped[str]
    gate: Mapped[dict[str, Any] | None]
    created_at: Mapped[datetime] = mapped_column(default=now)


class DefaultModelRow(Base):
    """The one row names the model that predicts when none is named."""

    __tablename__ = "default_model"

    row: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str]


class LockHolderRow(Base):
    """The fencing token of whoever took a lock in Postgres last."""

    __tablename__ = "lock_holders"

    name: Mapped[str] = mapped_column(primary_key=True)
    token: Mapped[str]


class IdentityRow(Base):
    """The one row names this database, so that artifacts can say which databases refer to them."""

    __tablename__ = "identity"

    row: Mapped[int] = mapped_column(primary_key=True)
    id: Mapped[str]
