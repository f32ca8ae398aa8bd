"""`neighbours`: the most similar recent citations vote for their headings."""

from functools import partial
from typing import NamedTuple

import numpy as np

from streamer.mesh.vocabulary import MAX_LABELS
from streamer.models.batch import (
    LEARN,
    PREDICT,
    Batch,
    Documents,
    Ranking,
    Tasks,
    new_ranking,
    truth,
)
from streamer.models.cut import apply_cut, new_cut
from streamer.models.features import MAX_FEATURES
from streamer.models.kernels import Array, kernel, prefetch, step, wide
from streamer.models.member import Member, Upstream
from streamer.models.rows import (
    FULL,
    Rows,
    append,
    fetch,
    fill,
    find,
    new_rows,
    prune,
    remove,
    span,
)
from streamer.models.selection import best, workspace
from streamer.models.window import (
    MAX_KEPT_LABELS,
    Window,
    new_window,
    place_of,
    store,
    strongest,
)
from streamer.settings import ModelSettings

WIDTH = 48
NEIGHBOURS = 32
# A citation is indexed, and searched for, by this many of its heaviest features.
INDEXED = 64
# A feature lists only the citations in which it weighs most, which bounds the time of a search.
LONGEST_ROW = 512


class Index(NamedTuple):
    postings: Rows  # By feature: places in the window, with the feature's value there.
    window: Window
    cut: Array
    pmids: Array  # By place in the window, for explanations.


class Neighbours(Member):
    evidence = 4

    def __init__(self, settings: ModelSettings) -> None:
        size = settings.window_size
        postings = new_rows(settings.features // 4, 3 * size * INDEXED, 1)
        pmids = np.zeros(size, np.int64)
        self.memory = Index(postings, new_window(size, INDEXED), new_cut(), pmids)

    def run(self, batch: Batch, upstream: Upstream) -> Ranking:
        ranking = new_ranking(len(batch), WIDTH, self.evidence)
        run = partial(_run, self.memory, batch.todo, batch.documents, ranking)
        fill(self.memory.postings, len(batch), run)
        apply_cut(self.memory.cut, batch.todo, ranking)
        tasks, pmids = batch.todo.tasks, self.memory.pmids
        learnt = np.flatnonzero(tasks["action"] == LEARN)[-len(pmids) :].tolist()
        pmids[tasks["serial"][learnt] % len(pmids)] = [int(batch.events[i].pmid) for i in learnt]
        return ranking


@step
def similarities(postings: Rows, documents: Documents, picked: Array, out: Array) -> None:
    """The dot product of a citation with each one in the window."""
    for k in picked:
        prefetch(postings.headers, documents.features[k])
    out[:] = 0
    for k in picked:
        fetch(postings, documents.features[k])
    for k in picked:
        start, end = span(postings, documents.features[k])
        x, places, values = (
            documents.values[k],
            postings.keys[start:end],
            postings.values[start:end],
        )
        for j in range(len(places)):
            out[places[j]] += x * values[j, 0]


@kernel
def nearest(index: Index, documents: Documents, i: int, learnt: int) -> tuple[Array, Array]:
    """The places of the citations that vote on one, nearest first; and by place, similarities."""
    similar = np.empty(len(index.window.sizes), np.float32)[:learnt]
    values, work = np.empty(MAX_FEATURES, np.float32), workspace(MAX_LABELS + 1)
    picked, near = np.empty(INDEXED, np.int32), np.empty(NEIGHBOURS, np.int32)
    size = strongest(documents, i, len(index.postings.headers), picked, values, work)
    similarities(index.postings, documents, picked[:size], similar)
    return near[: best(similar, 0.0, near, work)], similar


@step
def _vote(window: Window, near: Array, similar: Array, slot_of: Array, votes: Array) -> int:
    """Fills the columns of `votes`: the label, its share, and four pieces of evidence."""
    count, total = 0, 0.0
    for place in near:
        prefetch(window.labels, place * MAX_KEPT_LABELS)
    for rank in range(len(near)):
        similarity = similar[near[rank]]
        weight = similarity * np.sqrt(similarity)
        total += weight
        for label in window.labels[near[rank], : window.label_counts[near[rank]]]:
            if not slot_of[label]:
                votes[0, count], votes[2, count] = label, similarity
                votes[1, count] = votes[3, count] = votes[4, count] = 0
                slot_of[label] = count = count + 1
            votes[1, slot_of[label] - 1] += weight
            votes[3, slot_of[label] - 1] += 1 / (rank + 2)
    for k in range(count):
        slot_of[int(votes[0, k])] = 0
        votes[4, k] = np.sqrt(votes[1, k])
        votes[1, k] /= total
        votes[5, k] = similar[near[0]]
    return count


@step
def _replace(
    index: Index, place: int, documents: Documents, picked: Array, labels: Array, room: Array
) -> None:
    postings, window = index.postings, index.window
    for feature in window.features[place, : window.sizes[place]]:
        entry = find(postings, wide(feature), place)
        if entry >= 0:
            remove(postings, wide(feature), entry)
    store(window, place, documents, picked, labels)
    for k in picked:
        feature = wide(documents.features[k])
        if postings.headers[feature].size >= LONGEST_ROW:
            prune(postings, feature, room)
        entry = append(postings, feature, place)
        if entry >= 0:
            postings.values[entry, 0] = documents.values[k]


@kernel
def _run(index: Index, todo: Tasks, documents: Documents, out: Ranking, start: int) -> int:
    similar = np.empty(len(index.window.sizes), np.float32)
    values, work = np.empty(MAX_FEATURES, np.float32), workspace(MAX_LABELS + 1)
    picked, near = np.empty(INDEXED, np.int32), np.empty(NEIGHBOURS, np.int32)
    order, slot_of = np.empty(WIDTH, np.int32), np.zeros(MAX_LABELS, np.uint16)
    votes = np.empty((6, len(near) * MAX_KEPT_LABELS), np.float32)
    for i in range(start, len(todo.tasks)):
        task = todo.tasks[i]
        size = strongest(documents, i, len(index.postings.headers), picked, values, work)
        if task.action == PREDICT or task.action == LEARN:
            filled = similar[: task.learnt]
            similarities(index.postings, documents, picked[:size], filled)
            found = best(filled, 0.0, near, work)
            count = _vote(index.window, near[:found], similar, slot_of, votes)
            out.sizes[i] = best(votes[1, :count], 0.0, order, work)
            for k in range(out.sizes[i]):
                out.labels[i, k], out.scores[i, k] = votes[0, order[k]], min(votes[1, order[k]], 1)
                for column in range(4):
                    out.evidence[i, k, column] = votes[2 + column, order[k]]
        place = place_of(index.window, task)
        if place >= 0:
            _replace(index, place, documents, picked[:size], truth(todo, i), values)
            if index.postings.heap[FULL]:
                return i + 1
    return len(todo.tasks)
