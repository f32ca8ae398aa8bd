"""Has F fallen? This watches validation quality, so it waits for headings."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from streamer.models.marks import Marks
from streamer.monitoring.adwin import Adwin
from streamer.monitoring.alarms import Finding

DELTA = 0.002
LONGEST = 8_192
# ADWIN may cut a few times while it finds the start of one fall.
QUIET = 400


class QualityWatch:
    def __init__(self) -> None:
        self.scored = self.raised = 0
        self.adwin = Adwin(DELTA, LONGEST)

    def add(self, marks: Marks) -> Iterator[Finding]:
        """The signal is MULE's F on each citation."""
        counts = marks.counts(0)[:, 0]
        for cut in self.adwin.add(2 * counts[:, 0] / np.maximum(counts[:, 1] + counts[:, 2], 1)):
            at = self.scored + cut.at + 1
            if cut.after < cut.before and at >= self.raised + QUIET:
                self.raised, summary = at, f"F fell from {cut.before:.2f} to {cut.after:.2f}"
                yield Finding("quality", at, at - cut.age, summary, [], cut.before, cut.after)
        self.scored += len(counts)

    def state(self) -> Any:
        return self.scored, self.raised, self.adwin.window

    def restore(self, state: Any) -> None:
        self.scored, self.raised, self.adwin.window = state
