"""Notices when indexers use two headings in each other's place.

Unlearning one classifier and relearning it as the other takes thousands of citations. Trading
the two takes none.
"""

import numpy as np

from streamer.models.kernels import Array, mix, record, step, wide

# A CUSUM for each pair of classifiers: up one when one fires in the other's place, down by
# HIT_COST when either is right.
SUSPICION = record(pair=np.uint32, hits=np.uint32, sum=np.int32, ways=(np.int32, 2))
HIT_COST, PROOF, EACH_WAY = 1, 10, 3


def new_suspicions() -> Array:
    return np.zeros(1 << 16, SUSPICION)


@step
def swapped(suspicions: Array, hits: Array, missed: int, fired: int) -> bool:
    """Notes that one column fired where another was missed. Says whether they should trade."""
    pair, both = min(missed, fired) << 16 | max(missed, fired), hits[missed] + hits[fired]
    found = suspicions[mix(pair, 0) % len(suspicions)]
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
