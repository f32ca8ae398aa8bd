"""Where a chart's lines, ticks and marks go. x is in percent, so that a chart fits any width."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple, Protocol

# Samples, and marks of one kind, merge where they would be closer than a share of the width.
POINTS, MARKS = 120, 100
# More events than this would shade the whole chart.
BANDS = 16
# An axis of scores spans at least this, so that noise does not look like a fall.
LEAST_RANGE = 0.1


class Sample(NamedTuple):
    """A value for the positions from `start` to `end`, which rests on `weight` observations."""

    start: float
    end: float
    value: float
    weight: float = 1
    day: str | None = None


class Series(NamedTuple):
    name: str
    style: str
    samples: Sequence[Sample]


class Raised(Protocol):
    """An alarm, as far as a chart shows it."""

    @property
    def position(self) -> int: ...
    @property
    def since(self) -> int: ...
    @property
    def event(self) -> int: ...
    @property
    def kind(self) -> str: ...
    @property
    def summary(self) -> str: ...


class Line(NamedTuple):
    name: str
    style: str
    path: str
    area: str


class Mark(NamedTuple):
    x: float
    event: int
    others: int  # The alarms that it also stands for.
    summary: str


class Probe(NamedTuple):
    """What the pointer shows over a strip of the chart: each line's style, name, value and y."""

    x: float
    width: float
    point: float
    sample: Sample
    readings: list[tuple[str, str, str, float]]


@dataclass
class Chart:
    series: Sequence[Series]
    start: float
    end: float
    alarms: Sequence[Raised] = ()
    height: int = 240
    form: str = ".3f"  # Of a value.
    steps: bool = False  # Whether a value holds over its whole sample, from a floor of zero.
    frozen: float | None = None  # The position at which learning stopped.

    def __post_init__(self) -> None:
        self.end = max(self.end, self.start + 1)
        least = (self.end - self.start) / POINTS
        self.series = [s._replace(samples=thinned(s.samples, least)) for s in self.series]
        self.series = [series for series in self.series if series.samples]
        values = [sample.value for series in self.series for sample in series.samples] or [0]
        low, high = 0 if self.steps else min(values), max(values)
        if not self.steps and (short := LEAST_RANGE - (high - low)) > 0:
            low, high = max(low - short / 2, 0), min(high + short / 2, 1)
        high = high or 1
        self._ticks = ticks(low, high, self.height // 50, whole=self.form == ",.0f")

    def x(self, position: float) -> float:
        return round(100 * min(max((position - self.start) / (self.end - self.start), 0), 1), 2)

    def y(self, value: float) -> float:
        low, high = self._ticks[0], self._ticks[-1]
        return round(self.height * (high - value) / (high - low), 1)

    def y_ticks(self) -> list[tuple[float, str]]:
        scale, unit = (100, "%") if self.form.endswith("%") else (1, "")
        step = scale * (self._ticks[1] - self._ticks[0])
        digits = max(0, -math.floor(math.log10(step) + 1e-9))
        return [(self.y(tick), f"{scale * tick:,.{digits}f}{unit}") for tick in self._ticks]

    def x_ticks(self) -> list[tuple[float, str]]:
        marked = ticks(self.start, self.end, 8, whole=True)
        return [(self.x(at), f"{at:,.0f}") for at in marked if self.start <= at <= self.end]

    def lines(self) -> list[Line]:
        lines = []
        for name, style, samples in self.series:
            points = [
                (self.x(at), self.y(sample.value))
                for sample in samples
                for at in (sample[:2] if self.steps or len(samples) == 1 else (sample.end,))
            ]
            path = " ".join(f"{x},{y}" for x, y in points)
            area = f"{points[0][0]},{self.height} {path} {points[-1][0]},{self.height}"
            lines.append(Line(name, style, path, area))
        return lines

    def lanes(self) -> dict[str, list[Mark]]:
        """The alarms of each kind."""
        near = defaultdict[tuple[str, int], list[Raised]](list)
        for alarm in self.alarms:
            near[alarm.kind, round(self.x(alarm.position) * MARKS / 100)].append(alarm)
        lanes: dict[str, list[Mark]] = {"input": [], "quality": [], "label": []}
        for (kind, _), (first, *rest) in near.items():
            lanes[kind].append(Mark(self.x(first.position), first.event, len(rest), first.summary))
        return {kind: marks for kind, marks in lanes.items() if marks}

    def bands(self) -> list[tuple[float, float]]:
        """Each event's x and width: from its likely start to its last alarm."""
        events = [list(alarms) for _, alarms in groupby(self.alarms, lambda alarm: alarm.event)]
        ends = [(self.x(event[0].since), self.x(event[-1].position)) for event in events]
        return [(a, round(b - a, 2)) for a, b in ends] if len(events) <= BANDS else []

    def probes(self) -> list[Probe]:
        probes = []
        for sample in self.series[0].samples if self.series else ():
            readings = []
            for name, style, samples in self.series:
                at = bisect_left(samples, sample.end, key=lambda other: other.end)
                if at < len(samples) and samples[at].start <= sample.end:
                    value = samples[at].value
                    readings.append((style, name, format(value, self.form), self.y(value)))
            left, right = self.x(sample.start), self.x(sample.end)
            width = round(right - left, 2)
            point = round(left + width / 2, 2) if self.steps else right
            probes.append(Probe(round(point - width / 2, 2), width, point, sample, readings))
        return probes


def thinned(samples: Iterable[Sample], least: float) -> list[Sample]:
    """Merges neighbours into weighted means, until each is at least so wide."""
    merged: list[Sample] = []
    for sample in samples:
        if merged and (merged[-1].end - merged[-1].start < least or merged[-1].end == sample.end):
            last = merged.pop()
            sample = Sample(
                last.start, sample.end, mean([last, sample]), last[3] + sample[3], sample.day
            )
        merged.append(sample)
    return merged


def mean(samples: Sequence[Sample]) -> float:
    return sum(s.value * s.weight for s in samples) / sum(s.weight for s in samples)


def ticks(low: float, high: float, wanted: int, *, whole: bool = False) -> list[float]:
    """Round numbers that span a range, in about so many steps."""
    rough = max((high - low) / wanted, 1 if whole else 0)
    power = 10 ** math.floor(math.log10(rough))
    step = next(power * k for k in (1, 2, 5, 10) if power * k >= 0.8 * rough)
    first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
    return [k * step for k in range(first, max(last, first + 1) + 1)]
