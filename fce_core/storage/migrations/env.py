"""Alembic's entry point. `storage.database` hands it an open connection."""

from alembic import context

from fce_core.storage.tables import Base

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=Base.metadata,
    render_as_batch=True,
)
with context.begin_transaction():
    context.run_migrations()
