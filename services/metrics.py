"""What the services tell Prometheus."""

from collections import Counter as Tally
from collections.abc import Mapping
from datetime import UTC, datetime
from time import time
from typing import Any

from prometheus_client import Counter, Gauge, Histogram

ready = Gauge("streamer_ready", "1 while the readiness check passes")
standby = Gauge("streamer_standby", "1 while a learner waits for the lease")
failures = Counter("streamer_failures", "Times that Kafka, the database or NLM failed")
lag = Gauge("streamer_lag_messages", "Offsets that this process has yet to take", ["topic"])
latency = Histogram(
    "streamer_latency_seconds",
    "From a citation's timestamp to the commit of what came of it",
    buckets=(0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60, 600, 3_600),
)
events = Counter("streamer_events", "Events that the learner took", ["verdict"])
alarms = Counter("streamer_alarms", "Drift alarms raised", ["kind"])
dead_letters = Counter("streamer_dead_letters", "Messages refused")
snapshot_seconds = Counter("streamer_snapshot_seconds", "Time spent writing snapshots")
predictions = Counter("streamer_predictions", "Predictions published")
fed = Counter("streamer_feed_records", "Records in NLM's files", ["outcome"])
learnt = Gauge("streamer_model_learnt", "Citations that this process's model has learnt")
model_age = Gauge("streamer_model_age_seconds", "Age of the snapshot last written or loaded")


def show_lag(ends: Mapping[Any, int], positions: Mapping[Any, int]) -> None:
    behind = Tally[str]()
    for partition, end in ends.items():
        behind[partition.topic] += max(0, end - positions.get(partition, end))
    for topic, count in behind.items():
        lag.labels(topic).set(count)


def show_age(taken_at: datetime) -> None:
    moment = taken_at.replace(tzinfo=taken_at.tzinfo or UTC).timestamp()  # SQLite keeps no zone.
    model_age.set_function(lambda: time() - moment)


def show_latency(timestamps_ms: list[int]) -> None:
    """A hundred or so stand for a large batch, which would take long to count one by one."""
    now = time()
    for timestamp in timestamps_ms[:: 1 + len(timestamps_ms) // 100]:
        latency.observe(max(0, now - timestamp / 1000))
