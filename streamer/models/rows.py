"""Sparse rows that grow and shrink inside a fixed budget.

A row belongs to a feature, and lists 16-bit keys (labels, or places in a window) with a few
numbers each. One pass over a citation's rows therefore scores every key. All rows share one
arena, in blocks whose sizes are powers of two.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from streamer.models.kernels import Array, kernel, prefetch, record, single, step, wide
from streamer.models.selection import count_above

HEADER = record(start=np.uint32, size=np.uint16, order=np.uint16)
MAX_ORDER = 16
# Places in `Rows.heap`, after the heads of the free lists.
TOP, FULL = MAX_ORDER + 1, MAX_ORDER + 2
# After an eviction, blocks take up at most this much of the arena.
KEPT = 0.8


class Rows(NamedTuple):
    headers: Array  # A row's block holds 2**order entries; order 0 means that it has none.
    keys: Array
    values: Array  # (entries, width); the first column says how much an entry matters.
    heap: Array


def new_rows(count: int, entries: int, width: int) -> Rows:
    entries = min(entries, 2**32 - 1)
    heap = np.zeros(FULL + 1, np.int64)
    heap[TOP] = 2  # Block 0 ends a free list.
    keys, values = np.zeros(entries, np.uint16), np.zeros((entries, width), np.float32)
    return Rows(np.zeros(count, HEADER), keys, values, heap)


def used(rows: Rows) -> Rows:
    """The rows without the part of the arena that is still untouched."""
    top = rows.heap[TOP]
    return rows._replace(keys=rows.keys[:top], values=rows.values[:top])


@step
def span(rows: Rows, row: int) -> tuple[int, int]:
    start = wide(rows.headers[row].start)
    return start, start + rows.headers[row].size


@step
def warm(rows: Rows, features: Array) -> None:
    """Asks for the head of each row at once, so that the cache misses overlap."""
    for feature in features:
        prefetch(rows.headers, feature)
    for feature in features:
        start = wide(rows.headers[feature].start)
        prefetch(rows.keys, start)
        prefetch(rows.values, start * rows.values.shape[1])


@step
def fetch(rows: Rows, row: int) -> None:
    """Asks for the whole of a row."""
    (start, end), width = span(rows, row), rows.values.shape[1]
    for entry in range(start, end, 32):
        prefetch(rows.keys, entry)
    for place in range(start * width, end * width, 16):
        prefetch(rows.values, place)


@step
def find(rows: Rows, row: int, key: int) -> int:
    """The entry of a row that holds a key, or -1."""
    start, end = span(rows, row)
    keys, wanted = rows.keys[start:end], np.uint16(key)
    for first in range(0, len(keys), 256):
        part, found = keys[first : first + 256], np.int16(-1)
        for i in range(len(part)):
            found = max(found, np.int16(i) if part[i] == wanted else np.int16(-1))
        if found >= 0:
            return start + first + wide(found)
    return -1


@step
def _move(rows: Rows, source: int, target: int) -> None:
    source, target = max(source, 0), max(target, 0)  # Spares each index a test for wrapping.
    rows.keys[target] = rows.keys[source]
    for column in range(rows.values.shape[1]):
        rows.values[target, column] = rows.values[source, column]


@step
def _release(rows: Rows, row: int) -> None:
    header = rows.headers[row]
    if header.order:
        link = rows.heap[header.order]
        rows.keys[header.start], rows.keys[header.start + 1] = link & 0xFFFF, link >> 16
        rows.heap[header.order] = header.start
        header.order = 0


@step
def append(rows: Rows, row: int, key: int) -> int:
    """Adds a key to a row, and returns its entry; or -1 if the arena is full, until `evict`."""
    header = rows.headers[row]
    order = wide(header.order)
    if order == 0 or header.size == 1 << order:
        block = rows.heap[order + 1]
        if block:
            rows.heap[order + 1] = rows.keys[block] | wide(rows.keys[block + 1]) << 16
        elif rows.heap[TOP] + (2 << order) <= len(rows.keys):
            block = rows.heap[TOP]
            rows.heap[TOP] += 2 << order
        else:
            rows.heap[FULL] = 1
            return -1
        for i in range(header.size):
            _move(rows, wide(header.start) + i, block + i)
        _release(rows, row)
        header.start, header.order = block, order + 1
    entry = wide(header.start) + header.size
    header.size += 1
    rows.keys[entry] = key
    return wide(entry)


@step
def remove(rows: Rows, row: int, entry: int) -> None:
    _move(rows, span(rows, row)[1] - 1, entry)
    rows.headers[row].size -= 1
    if rows.headers[row].size == 0:
        _release(rows, row)


@step
def _keep(rows: Rows, row: int, floor: float, target: int) -> int:
    """Packs a row's entries that are above a floor, from `target` on. Returns how many."""
    start, end = span(rows, row)
    size = 0
    for entry in range(start, end):
        # A branch here would often be mispredicted. The next entry overwrites one not kept.
        _move(rows, entry, target + size)
        size += abs(rows.values[entry, 0]) > floor
    rows.headers[row].start, rows.headers[row].size = target, size
    return size


@step
def _count(rows: Rows, row: int, floor: float) -> int:
    start, end = span(rows, row)
    count = 0
    for entry in range(start, end):
        count += abs(rows.values[entry, 0]) > floor
    return count


@step
def prune(rows: Rows, row: int, room: Array) -> None:
    """Drops about the weakest quarter of a row, which `room` must be able to hold."""
    start, end = span(rows, row)
    sizes, low, high = room[: end - start], single(0), single(0)
    for k in range(len(sizes)):
        sizes[k] = abs(rows.values[start + k, 0])
        high = max(high, sizes[k])
    for _ in range(10):
        middle = (low + high) / single(2)
        if count_above(sizes, middle) * 4 > len(sizes) * 3:
            low = middle
        else:
            high = middle
    _keep(rows, row, high, start)


@step
def _order(size: int) -> int:
    order = 1
    while 1 << order < size:
        order += 1
    return order if size else 0


@step
def _needed(rows: Rows, live: Array, floor: float) -> int:
    total = 0
    for row in live:
        total += 1 << _order(_count(rows, row, floor)) & ~1
    return total


@kernel
def _compact(rows: Rows, live: Array) -> None:
    low, high = -16.0, 16.0  # The floor's logarithm.
    floor = -1.0
    if _needed(rows, live, floor) > KEPT * len(rows.keys):
        for _ in range(10):
            middle = (low + high) / 2
            if _needed(rows, live, 2.0**middle) > KEPT * len(rows.keys):
                low = middle
            else:
                high = middle
        floor = 2.0**high
    top = 2
    for row in live:
        order = _order(_keep(rows, row, floor, top))
        rows.headers[row].order = order
        top += 1 << order & ~1
    rows.heap[:] = 0
    rows.heap[TOP] = top


def evict(rows: Rows) -> None:
    """Makes room in a full arena: closes its gaps, and drops the smallest entries if need be."""
    live = np.flatnonzero(rows.headers["order"])
    _compact(rows, live[np.argsort(rows.headers["start"][live])])


def fill(rows: Rows, count: int, run: Callable[[int], int]) -> None:
    """Has `run` go through `count` tasks. From a given one, it goes on until the arena is full."""
    done = 0
    while done < count:
        done = run(done)
        if rows.heap[FULL]:
            evict(rows)
