"""ADWIN (Bifet and Gavaldà, 2007): has the mean of a bounded signal changed, and where?

River's takes longer to import than monitoring may take to run, and can be saved only as a pickle.
This one has its test and its clock. It keeps the values themselves, so it tries every cut.
"""

from typing import NamedTuple

import numpy as np

from streamer.models.kernels import Array, kernel, step

CLOCK = 32
_SHORTEST = 5


class Cut(NamedTuple):
    """A change, found at the `at`th of the values just added, that is `age` values old."""

    at: int
    age: int
    before: float
    after: float


class Adwin:
    """Watches values between 0 and 1. `delta` bounds the chance of a false cut at each test.

    With `bursty`, the variance is that of the mean of neighbouring values, where that is larger.
    """

    def __init__(self, delta: float, longest: int, *, bursty: bool = True) -> None:
        self.delta, self.longest, self.bursty = delta, longest, bursty
        self.window = np.zeros(0)

    def add(self, values: Array) -> list[Cut]:
        held, cuts = len(self.window), list[Cut]()
        values = np.concatenate([self.window, values])
        start, end = 0, held // CLOCK * CLOCK
        while True:
            start, cut, end = _next_cut(values, start, end, self.delta, self.longest, self.bursty)
            if not cut:
                self.window = values[start:]
                return cuts
            before, after = values[start:cut].mean(), values[cut:end].mean()
            cuts.append(Cut(end - held - 1, end - cut, float(before), float(after)))
            start = cut


@step
def _variance(sums: Array, start: int, end: int, squares: float, bursty: bool) -> float:
    size = end - start
    variance: float = squares / size - ((sums[end] - sums[start]) / size) ** 2
    if not bursty:
        return variance
    # Differences between successive ticks, in which a lasting change shows only once.
    jumps = 0.0
    for at in range(start + CLOCK, end, CLOCK):
        jumps += (sums[at + CLOCK] - 2 * sums[at] + sums[at - CLOCK]) ** 2
    return max(variance, jumps / (2 * max(size - CLOCK, CLOCK)))


@kernel
def _next_cut(
    values: Array, start: int, end: int, delta: float, longest: int, bursty: bool
) -> tuple[int, int, int]:
    """Grows the window `values[start:end]` to the first tick with a cut, or with 0 to the last."""
    # Sums of whole numbers do not depend on where the values were divided into batches.
    unit = 1 << 16
    sums, squares = np.zeros(len(values) + 1, np.int64), np.zeros(len(values) + 1, np.int64)
    for i in range(len(values)):
        value = np.int64(values[i] * unit)
        sums[i + 1], squares[i + 1] = sums[i] + value, squares[i] + value * value
    while end + CLOCK <= len(values):
        end += CLOCK
        start = max(start, end - longest)
        variance = _variance(sums, start, end, float(squares[end] - squares[start]), bursty)
        level, changed, best, surest = np.log(2 * np.log(end - start) / delta), False, 0, 0.0
        for cut in range(start + CLOCK, end, CLOCK):
            old, new = cut - start, end - cut
            gap = abs((sums[cut] - sums[start]) / old - (sums[end] - sums[cut]) / new)
            scale = level * (1 / (old - _SHORTEST + 1) + 1 / (new - _SHORTEST + 1))
            changed |= gap > np.sqrt(2 * scale * max(variance, 0.0)) + 2 / 3 * scale * unit
            # The cut that passes first tends to be too early. This is the likeliest one.
            if gap * gap * old * new > surest:
                best, surest = cut, gap * gap * old * new
        if changed:
            return start, best, end
    return start, 0, end
