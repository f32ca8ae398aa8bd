"""The highest of many scores. Heaps and sorts stall on branches, so this compares in bulk."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from streamer.models.kernels import Array, broadcast, kernel, ones, single, step, wide

BLOCK = 32


def _higher(_: Any, values: Any, start: Any, bound: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        ir, data = cgutils.ir, context.make_array(values)(context, builder, arguments[0]).data
        vector = ir.VectorType(ir.FloatType(), BLOCK)
        place = builder.bitcast(builder.gep(data, [arguments[1]]), vector.as_pointer())
        bounds = broadcast(builder, arguments[2], vector)
        bits = builder.fcmp_ordered(">", builder.load(place, align=4), bounds)
        return builder.zext(builder.bitcast(bits, ir.IntType(BLOCK)), ir.IntType(64))

    if values.layout == "C" and values.dtype == types.float32:
        return types.int64(values, types.intp, types.float32), generate
    return None


# A bit for each of the BLOCK values from `start` on: whether it is above a bound.
higher: Callable[[Array, int, float], int] = intrinsic(_higher)


@step
def count_above(values: Array, value: float) -> int:
    count = 0
    for block in range(len(values) // BLOCK):
        count += ones(higher(values, block * BLOCK, value))
    for rest in values[len(values) - len(values) % BLOCK :]:
        count += rest > value
    return count


@step
def _bound(scores: Array, floor: float, wanted: int, room: Array) -> float:
    """A score that `wanted` others reach but few more pass, from the maxima of some lanes."""
    tops, bound = room[: (2 * wanted + BLOCK - 1) // BLOCK * BLOCK], floor
    if len(scores) <= 2 * len(tops):
        return floor
    tops[:] = floor
    for start in range(0, len(scores), len(tops)):
        part = scores[start : start + len(tops)]
        for i in range(len(part)):
            tops[i] = part[i] if part[i] > tops[i] else tops[i]
    for top in tops:
        bound = max(bound, top if count_above(tops, top) >= wanted else floor)
    if bound == floor and count_above(tops, bound) > wanted:
        bound = single(np.inf)  # Ties hide the bound: take the lowest lane that counts.
        for top in tops:
            if floor < top < bound:
                bound = top
    return bound


@step
def best(scores: Array, floor: float, out: Array, work: Array) -> int:
    """Fills `out` with the places of the highest scores above `floor`, and returns how many.

    Best first; of equal scores, the earlier. `work` comes from `workspace`.
    """
    wanted, total = len(out), len(scores)
    values, places = work[0], work[1]
    bound, count = _bound(scores, single(floor), wanted, values), 0
    for block in range(total // BLOCK):
        bits = higher(scores, block * BLOCK, bound)
        while bits:
            i = block * BLOCK + ones((bits & -bits) - 1)
            values[count], places[count] = scores[i], i
            count, bits = count + 1, bits & bits - 1
    for i in range(total - total % BLOCK, total):
        values[count], places[count] = scores[i], i
        count += scores[i] > bound
    if count < wanted and bound > single(floor):
        for i in range(total):
            if scores[i] == bound and count < wanted:
                values[count], places[count] = bound, i
                count += 1
    padded = values[: (count + BLOCK - 1) // BLOCK * BLOCK]
    padded[count:] = -np.inf
    out[:] = -1
    for i in range(count):
        rank = count_above(padded, values[i])
        while rank < wanted and out[rank] >= 0:
            rank += 1
        if rank < wanted:
            out[rank] = places[i]
    return wide(min(count, wanted))


@kernel
def workspace(size: int) -> Array:
    """Room for `best` to rank up to `size` scores."""
    return np.empty((2, size + 640), np.float32)
