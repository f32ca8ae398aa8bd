"""Alembic's entry point. The caller supplies the connection."""

from alembic import context

from streamer.store.tables import metadata

context.configure(connection=context.config.attributes["connection"], target_metadata=metadata)
with context.begin_transaction():
    context.run_migrations()
