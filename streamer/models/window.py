"""The most recent citations, each by its most telling features and its labels."""

from typing import NamedTuple

import numpy as np

from streamer.models.batch import CORRECT, FORGET, LEARN, Documents
from streamer.models.kernels import Array, Record, step, wide
from streamer.models.selection import best

# MEDLINE citations have a dozen headings, and fewer than one in a thousand has more than this.
MAX_KEPT_LABELS = 40


class Window(NamedTuple):
    """A ring: the citation learnt as number n is in place n modulo the size."""

    features: Array
    sizes: Array
    labels: Array
    label_counts: Array  # Zero where a place is empty.


def new_window(size: int, features: int) -> Window:
    return Window(
        np.zeros((size, features), np.uint32),
        np.zeros(size, np.uint8),
        np.zeros((size, MAX_KEPT_LABELS), np.uint16),
        np.zeros(size, np.uint8),
    )


@step
def place_of(window: Window, task: Record) -> int:
    """The place that a task empties and, unless it is a deletion, fills again; or -1."""
    size = len(window.sizes)
    place = wide(task.serial % size)
    if task.action == LEARN:
        return place
    changes = task.action == CORRECT or task.action == FORGET
    return (
        place
        if changes and task.serial >= task.learnt - size and window.label_counts[place]
        else -1
    )


@step
def strongest(
    documents: Documents, i: int, below: int, out: Array, values: Array, work: Array
) -> int:
    """Fills `out` with where in `documents` a citation's heaviest features `below` some are."""
    start, end = documents.starts[i], documents.starts[i + 1]
    for k in range(start, end):
        values[k - start] = documents.values[k] if documents.features[k] < below else 0
    size = best(values[: end - start], 0.0, out, work)
    for k in range(size):
        out[k] += start
    return size


@step
def store(window: Window, place: int, documents: Documents, picked: Array, labels: Array) -> None:
    window.sizes[place] = len(picked)
    window.label_counts[place] = min(len(labels), MAX_KEPT_LABELS)
    for k in range(len(picked)):
        window.features[place, k] = documents.features[picked[k]]
    for k in range(window.label_counts[place]):
        window.labels[place, k] = labels[k]
