"""How indexing differed in the years that a citation is from.

The networks follow the latest habits, so left alone they would index a citation of 1995 as one
of today: with fewer headings and, since indexing became automatic, far fewer check tags.
"""

from typing import NamedTuple

import numpy as np

from streamer.models.kernels import Array, mix, record, step, wide

ERAS = 128  # Of two years each.
# "Lately" is about this many citations.
LATELY = 400
# An era's count of citations, their mean number of headings, and how many came lately.
ERA = record(count=np.float64, headings=np.float64, lately=np.float64)
# More headings raise the odds this steeply; more so for an era that the networks no longer see.
SLOPE, PAST_SLOPE = 2.0, 1.0
# Rates of use are compared as odds, with this much added, so that rare labels hardly move.
FLOOR = 0.01


class Eras(NamedTuple):
    eras: Array  # The last stands for all.
    uses: Array  # Counts, hashed by era and label.
    lately: Array  # By label: its count lately, and when that was last brought up to date.


def new_eras(labels: int) -> Eras:
    return Eras(np.zeros(ERAS + 1, ERA), np.zeros(1 << 19, np.float32), np.zeros((labels, 2)))


@step
def _use(eras: Eras, year: int, label: int) -> int:
    return mix(year // 2 % ERAS + 1, label) % len(eras.uses)


@step
def _lately(eras: Eras, label: int) -> float:
    idle = eras.eras[ERAS].count - eras.lately[label, 1]
    return float(eras.lately[label, 0] * np.exp(-idle / LATELY))


@step
def generosity(eras: Eras, year: int) -> float:
    """The log of how many more headings citations of that year had than the latest ones have."""
    era, latest = eras.eras[year // 2 % ERAS], eras.eras[ERAS].headings
    count = min(era.count, LATELY)
    return np.log((count * era.headings / latest + 20) / (count + 20)) if year and latest else 0.0


@step
def backdate(eras: Eras, year: int, labels: Array, chances: Array) -> None:
    """Moves chances to the habits of a year, as far as the stream has left that year behind."""
    era, now = eras.eras[year // 2 % ERAS], eras.eras[ERAS]
    past = 1 / (1 + era.lately) ** 2
    if not year or not era.count or past < 0.01:
        return
    general = PAST_SLOPE * generosity(eras, year)
    for r in range(len(labels)):
        rate = min(_lately(eras, wide(labels[r])) / now.lately, 1)
        count = min(eras.uses[_use(eras, year, wide(labels[r]))], era.count)
        then = (count + 50 * rate) / (era.count + 50)
        ratio = (then + FLOOR) * (1 - rate + FLOOR) / ((1 - then + FLOOR) * (rate + FLOOR))
        moved = chances[r] * np.exp(past * (np.log(ratio) + general))
        chances[r] = moved / (moved + 1 - chances[r])


@step
def learn_era(eras: Eras, year: int, true: Array) -> None:
    for era in eras.eras:
        era.lately = era.lately * np.exp(-1 / LATELY) if era.lately > 1e-3 else 0
    for place in year // 2 % ERAS, ERAS:
        era = eras.eras[place]
        era.count, era.lately = era.count + 1, era.lately + 1
        era.headings += (len(true) - era.headings) / min(era.count, LATELY)
    for label in true:
        eras.uses[_use(eras, year, wide(label))] += 1
        eras.lately[label, 0] = _lately(eras, wide(label)) + 1
        eras.lately[label, 1] = eras.eras[ERAS].count
