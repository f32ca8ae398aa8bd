"""The writer's lease, the learner's outbox, and what a rollback needs of the PMID table."""

import sqlalchemy as sa
from alembic import op

from streamer.migrations.versions.v001_engine import _key, _required

revision = "v003"
down_revision = "v002"


def upgrade() -> None:
    op.bulk_insert(op.create_table("lease", _key("epoch")), [{"epoch": 0}])
    op.create_table(
        "outbox",
        _key("id"),
        *_required(topic=sa.Text),
        sa.Column("key", sa.LargeBinary),
        *_required(value=sa.LargeBinary),
    )
    op.create_table(
        "former_pmids",
        *_required(position=sa.BigInteger, pmid=sa.BigInteger, version=sa.SmallInteger),
        sa.Column("serial", sa.BigInteger),
        *_required(labels=sa.BigInteger),
        sa.PrimaryKeyConstraint("position", "pmid"),
        sqlite_with_rowid=False,
    )
