"""The engine's tables."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "v001"
down_revision = None


def _key(name: str) -> sa.Column[int]:
    kind = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
    return sa.Column(name, kind, primary_key=True, autoincrement=False)


def _required(**kinds: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name, kind in kinds.items()]


def upgrade() -> None:
    moment = sa.DateTime(timezone=True)
    op.create_table(
        "model", sa.Column("id", sa.Text, primary_key=True), *_required(settings=sa.Text)
    )
    op.create_table(
        "log",
        _key("position"),
        *_required(verdict=sa.Text, serial=sa.BigInteger, first=sa.Boolean),
        *_required(payload=sa.LargeBinary, logged_at=sa.Double),
    )
    op.create_table(
        "pmids",
        _key("pmid"),
        *_required(version=sa.SmallInteger),
        sa.Column("serial", sa.BigInteger),
        *_required(labels=sa.BigInteger),
    )
    op.create_table("buffer", _key("serial"), *_required(marks=sa.LargeBinary))
    op.create_table(
        "published", _key("pmid"), *_required(seen=sa.BigInteger, labels=sa.LargeBinary)
    )
    op.create_index("ix_published_seen", "published", ["seen"])
    op.create_table(
        "routings", _key("learnt"), *_required(baseline=sa.Text, moved=sa.Integer, routed_at=moment)
    )
    op.create_table(
        "route_changes",
        sa.Column("learnt", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("label", sa.Text, primary_key=True),
        *_required(name=sa.Text),
        sa.Column("member", sa.Text),
        sa.Column("gain", sa.Double),
        sa.Column("p_value", sa.Double),
    )
    op.create_table(
        "offsets",
        sa.Column("source", sa.Text, primary_key=True),
        *_required(name=sa.Text, taken=sa.BigInteger, complete=sa.Boolean),
    )
    op.create_table(
        "snapshots",
        _key("position"),
        *_required(learnt=sa.BigInteger, file=sa.Text, checksum=sa.Text, taken_at=moment),
        sa.Column("keep_until", moment),
    )
