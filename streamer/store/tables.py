"""The database's tables. `migrations/` creates them."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    DateTime,
    Double,
    Integer,
    LargeBinary,
    MetaData,
    SmallInteger,
    Table,
    Text,
)

metadata = MetaData()
# SQLite stores a row under its key only if that is declared as INTEGER, which has 64 bits there.
Key = BigInteger().with_variant(Integer(), "sqlite")

# One row: which model this is, and its settings as JSON.
model = Table(
    "model",
    metadata,
    Column("id", Text, primary_key=True),
    Column("settings", Text, nullable=False),
)

# The events since the oldest snapshot, in the order that the engine took them.
log = Table(
    "log",
    metadata,
    Column("position", Key, primary_key=True, autoincrement=False),
    Column("verdict", Text, nullable=False),
    Column("serial", BigInteger, nullable=False),
    Column("first", Boolean, nullable=False),
    Column("payload", LargeBinary, nullable=False),
    Column("logged_at", Double, nullable=False),
)

# Every PMID so far. `serial` is null until it is learnt; `labels` is a hash of their set.
pmids = Table(
    "pmids",
    metadata,
    Column("pmid", Key, primary_key=True, autoincrement=False),
    Column("version", SmallInteger, nullable=False),
    Column("serial", BigInteger),
    Column("labels", BigInteger, nullable=False),
)

# What a PMID's row was, before the run of events that ended at `position` changed its labels.
former_pmids = Table(
    "former_pmids",
    metadata,
    Column("position", BigInteger, primary_key=True, autoincrement=False),
    Column("pmid", BigInteger, primary_key=True, autoincrement=False),
    Column("version", SmallInteger, nullable=False),
    Column("serial", BigInteger),
    Column("labels", BigInteger, nullable=False),
    sqlite_with_rowid=False,
)

# The rolling validation buffer: a citation's packed marks, by the count at which it was learnt.
buffer = Table(
    "buffer",
    metadata,
    Column("serial", Key, primary_key=True, autoincrement=False),
    Column("marks", LargeBinary, nullable=False),
)

# A PMID's first published prediction, until its headings come.
published = Table(
    "published",
    metadata,
    Column("pmid", Key, primary_key=True, autoincrement=False),
    Column("seen", BigInteger, nullable=False, index=True),
    Column("labels", LargeBinary, nullable=False),
)

routings = Table(
    "routings",
    metadata,
    Column("learnt", Key, primary_key=True, autoincrement=False),
    Column("baseline", Text, nullable=False),
    Column("moved", Integer, nullable=False),
    Column("routed_at", DateTime(timezone=True), nullable=False),
)

# What changed at a routing. A null member means that the label went back to the baseline.
route_changes = Table(
    "route_changes",
    metadata,
    Column("learnt", BigInteger, primary_key=True, autoincrement=False),
    Column("label", Text, primary_key=True),
    Column("name", Text, nullable=False),
    Column("member", Text),
    Column("gain", Double),
    Column("p_value", Double),
)

# How far each file or partition has been taken.
offsets = Table(
    "offsets",
    metadata,
    Column("source", Text, primary_key=True),
    Column("name", Text, nullable=False),
    Column("taken", BigInteger, nullable=False),
    Column("complete", Boolean, nullable=False),
)

snapshots = Table(
    "snapshots",
    metadata,
    Column("position", Key, primary_key=True, autoincrement=False),
    Column("learnt", BigInteger, nullable=False),
    Column("file", Text, nullable=False),
    Column("checksum", Text, nullable=False),
    Column("taken_at", DateTime(timezone=True), nullable=False),
    Column("keep_until", DateTime(timezone=True)),
)

# One row, which each new writer to Postgres counts up.
lease = Table("lease", metadata, Column("epoch", Key, primary_key=True, autoincrement=False))

# Messages committed with the events that caused them, and not yet known to be in Kafka.
outbox = Table(
    "outbox",
    metadata,
    Column("id", Key, primary_key=True, autoincrement=False),
    Column("topic", Text, nullable=False),
    Column("key", LargeBinary),
    Column("value", LargeBinary, nullable=False),
)
