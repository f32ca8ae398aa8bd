"""Monitoring's tables, and the views that are documented for SQL users."""

import sqlalchemy as sa
from alembic import op

from streamer.migrations.versions.v001_engine import _key, _required

revision = "v002"
down_revision = "v001"

_MICRO = """
    1.0 * hits / NULLIF(predicted, 0) AS {0}precision,
    1.0 * hits / NULLIF(actual, 0) AS {0}recall,
    2.0 * hits / NULLIF(predicted + actual, 0) AS {0}f"""
_VIEWS = {
    "drift_quality": f"""
        SELECT w.scored, w.position, w.day, w.recorded_at, split, part, member, citations,
            hits, predicted, actual, {_MICRO.format("micro_")},
            precision_sum / NULLIF(labels, 0) AS macro_precision,
            recall_sum / NULLIF(labels, 0) AS macro_recall,
            f_sum / NULLIF(labels, 0) AS macro_f
        FROM quality_counts JOIN windows w ON w.number = last_window""",
    "drift_labels": f"""
        SELECT n.id AS label, n.name, w.position, w.day, w.recorded_at,
            w.scored - start AS citations, hits, predicted, actual,
            1.0 * actual / (w.scored - start) AS share, {_MICRO.format("label_")}
        FROM label_counts
        JOIN label_names n ON n.number = label JOIN windows w ON w.number = last_window""",
    "drift_alarms": """
        SELECT number, position, kind, label, name, event, since, day, recorded_at,
            a.before, a.after, summary
        FROM alarms a""",
    "drift_movers": """
        SELECT alarm, a.position, a.kind, a.event, a.day, a.recorded_at,
            m.change, m.label, m.name, m.before, m.after
        FROM movers m JOIN alarms a ON a.number = alarm""",
    "drift_routes": """
        SELECT label, name, member, gain, p_value, learnt
        FROM route_changes
        JOIN (SELECT label, MAX(learnt) AS learnt FROM route_changes GROUP BY label) latest
            USING (label, learnt)
        WHERE member IS NOT NULL""",
}


def upgrade() -> None:
    count, moment = sa.BigInteger, sa.DateTime(timezone=True)
    op.create_table(
        "windows",
        _key("number"),
        *_required(scored=count, position=count, log_position=count),
        sa.Column("day", sa.Text),
        *_required(recorded_at=moment),
    )
    op.create_table(
        "quality_counts",
        *_required(start=count, split=sa.Text, part=sa.Text, member=sa.Text, last_window=count),
        *_required(citations=count, hits=count, predicted=count, actual=count, labels=count),
        *_required(precision_sum=sa.Double, recall_sum=sa.Double, f_sum=sa.Double),
        sa.PrimaryKeyConstraint("start", "split", "part", "member"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "label_counts",
        *_required(start=count, label=sa.Integer, last_window=count),
        *_required(hits=count, predicted=count, actual=count),
        sa.PrimaryKeyConstraint("start", "label"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "label_names",
        _key("number"),
        *_required(id=sa.Text, name=sa.Text),
        sa.Column("former_name", sa.Text),
    )
    op.create_table(
        "alarms",
        _key("number"),
        *_required(position=count, kind=sa.Text),
        sa.Column("label", sa.Text),
        sa.Column("name", sa.Text),
        *_required(event=count, since=count),
        sa.Column("day", sa.Text),
        sa.Column("before", sa.Double),
        sa.Column("after", sa.Double),
        *_required(summary=sa.Text, log_position=count, recorded_at=moment),
    )
    op.create_table(
        "movers",
        *_required(alarm=count, place=sa.Integer, change=sa.Text),
        sa.Column("label", sa.Text),
        *_required(name=sa.Text, before=sa.Double, after=sa.Double),
        sa.PrimaryKeyConstraint("alarm", "place"),
    )
    op.create_table("settled", _key("log_position"), sa.Column("labels", sa.LargeBinary))
    for name, query in _VIEWS.items():
        op.execute(f"CREATE VIEW {name} AS {query}")
