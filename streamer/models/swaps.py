"""Notices when indexers use two headings in each other's place.

Unlearning one classifier and relearning it as the other takes thousands of citations. Trading
the two takes none.
"""

from typing import NamedTuple

import numpy as np

from streamer.mesh.vocabulary import MAX_LABELS
from streamer.models.kernels import Array, mix, record, step, wide

# A CUSUM for each pair of classifiers: up one when one fires in the other's place, down by
# HIT_COST when either is right.
SUSPICION = record(pair=np.uint32, hits=np.uint32, sum=np.int32, ways=(np.int32, 2))
HIT_COST, PROOF, EACH_WAY = 1, 10, 3


class Suspicions(NamedTuple):
    pairs: Array  # Hashed.
    hits: Array  # By column: how often it has been right.
    recall: Array  # Over about the last 20 citations, and the last 1,000.


def new_suspicions() -> Suspicions:
    return Suspicions(np.zeros(1 << 16, SUSPICION), np.zeros(MAX_LABELS, np.uint32), np.zeros(2))


@step
def steady(suspicions: Suspicions, recall: float) -> bool:
    """Notes a citation's recall. While most labels go wrong, some pairs look swapped by chance."""
    suspicions.recall[0] += (recall - suspicions.recall[0]) / 20
    suspicions.recall[1] += (recall - suspicions.recall[1]) / 1_000
    return bool(suspicions.recall[0] > 0.75 * suspicions.recall[1])


@step
def swapped(suspicions: Suspicions, missed: int, fired: int) -> bool:
    """Notes that one column fired where another was missed. Says whether they should trade."""
    pairs, hits = suspicions.pairs, suspicions.hits
    pair, both = min(missed, fired) << 16 | max(missed, fired), hits[missed] + hits[fired]
    found = pairs[mix(pair, 0) % len(pairs)]
    if found.pair != pair and found.sum > 1:
        found.sum -= 1
        return False
    since = (wide(both) - found.hits) & 0xFFFFFFFF
    found.sum = max(found.sum - HIT_COST * since, 0) if found.pair == pair else 0
    if found.sum == 0:
        found.pair, found.ways[0], found.ways[1] = pair, 0, 0
    found.sum, found.hits = found.sum + 1, both
    found.ways[int(missed < fired)] += 1
    if found.sum < PROOF or min(found.ways[0], found.ways[1]) < EACH_WAY:
        return False
    found.sum = 0
    return True
