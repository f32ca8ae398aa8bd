"""What the monitor hands to the database."""

from dataclasses import dataclass, field
from typing import Any

from streamer.monitoring.alarms import Alarm

Row = tuple[Any, ...]


@dataclass
class Records:
    """Rows of `windows`, `quality_counts` and `label_counts`. Each replaces any with its key."""

    windows: list[Row] = field(default_factory=list)
    quality: list[Row] = field(default_factory=list)
    labels: list[Row] = field(default_factory=list)
    alarms: list[Alarm] = field(default_factory=list)
    periods: list[int] = field(default_factory=list)  # The counts at which one ended.
