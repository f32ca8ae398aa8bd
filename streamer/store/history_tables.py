"""Monitoring's tables. Every measure in them is a sum, so that old rows can be merged."""

from typing import Any

from sqlalchemy import BigInteger, Column, DateTime, Double, Integer, LargeBinary, Table, Text

from streamer.store.tables import Key, metadata


def _key(name: str, kind: Any = Key) -> Column[Any]:
    return Column(name, kind, primary_key=True, autoincrement=False)


def _required(kind: Any, *names: str) -> list[Column[Any]]:
    return [Column(name, kind, nullable=False) for name in names]


# Where each window of scored citations ends, by every clock.
windows = Table(
    "windows",
    metadata,
    _key("number"),
    *_required(BigInteger, "scored", "position", "log_position"),
    Column("day", Text),
    *_required(DateTime(timezone=True), "recorded_at"),
)

# A row covers the citations from the `start`th scored to the end of `last_window`. The sums of
# precision, recall and F are over `labels` pairs of a label and a window.
quality_counts = Table(
    "quality_counts",
    metadata,
    _key("start", BigInteger),
    *(_key(name, Text) for name in ("split", "part", "member")),
    *_required(BigInteger, "last_window", "citations", "hits", "predicted", "actual", "labels"),
    *_required(Double, "precision_sum", "recall_sum", "f_sum"),
    sqlite_with_rowid=False,
)

label_counts = Table(
    "label_counts",
    metadata,
    _key("start", BigInteger),
    _key("label", Integer),
    *_required(BigInteger, "last_window", "hits", "predicted", "actual"),
    sqlite_with_rowid=False,
)

# What the numbers in `label_counts` stand for today.
label_names = Table(
    "label_names",
    metadata,
    _key("number"),
    *_required(Text, "id", "name"),
    Column("former_name", Text),
)

alarms = Table(
    "alarms",
    metadata,
    _key("number"),
    *_required(BigInteger, "position"),
    *_required(Text, "kind"),
    Column("label", Text),
    Column("name", Text),
    *_required(BigInteger, "event", "since"),
    Column("day", Text),
    Column("before", Double),
    Column("after", Double),
    *_required(Text, "summary"),
    *_required(BigInteger, "log_position"),
    *_required(DateTime(timezone=True), "recorded_at"),
)

movers = Table(
    "movers",
    metadata,
    _key("alarm", BigInteger),
    _key("place", Integer),
    *_required(Text, "change"),
    Column("label", Text),
    *_required(Text, "name"),
    *_required(Double, "before", "after"),
)

# What had been published for a logged citation, which relearning cannot work out again. Null
# labels mean nothing; no row means what MULE said when the headings came.
settled = Table("settled", metadata, _key("log_position"), Column("labels", LargeBinary))
