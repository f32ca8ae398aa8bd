"""`llda`: Labeled LDA (Ramage et al., 2009) over a sliding window.

A label is a topic. Collapsed Gibbs sampling assigns each word of a citation to one of that
citation's labels: on arrival, and again whenever the citation is drawn at random. Its counts
are subtracted when it leaves. Inference is a few rounds of EM, as a fast stand-in for sampling.
"""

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
from streamer.models.kernels import Array, kernel, mix, single, step, uniform, wide
from streamer.models.member import Member, Upstream
from streamer.models.rows import (
    FULL,
    Rows,
    append,
    fill,
    find,
    new_rows,
    remove,
    span,
    warm,
)
from streamer.models.selection import best, workspace
from streamer.models.window import Window, new_window, place_of, store, strongest
from streamer.settings import ModelSettings

WIDTH = 32
WORDS = 48
CANDIDATES = 64
UNASSIGNED = 255
# The prior on a label's words, and its sum over 30,000 words.
BETA, BETA_SUM = 0.01, 300.0
# The prior on a citation's labels: this much in all, shared by their use, and a little for each.
ALPHA, ALPHA_EACH = 50.0, 0.02
ROUNDS = 2
# The likelihood left for labels that are no candidates.
REST = 1e-4


class Topics(NamedTuple):
    counts: Rows  # By word: labels, with how often the word is assigned to each.
    totals: Array  # By label: the words assigned to it.
    uses: Array  # By label: the citations in the window that have it.
    sums: Array  # The sum of `uses`, and one more than the highest label so far.
    window: Window
    assigned: Array  # For each word in the window: which of its citation's labels has it.
    cut: Array


class Scratch(NamedTuple):
    slot_of: Array  # By label: its column in `table`, or 0.
    table: Array
    mass: Array
    scale: Array
    top: Array
    order: Array
    mixture: Array
    work: Array


class LabeledLDA(Member):
    evidence = 1

    def __init__(self, settings: ModelSettings) -> None:
        size = settings.window_size
        self.resampled = settings.llda_resampled
        self.memory = Topics(
            # Blocks are at least half full after `evict`, so it never drops a count.
            new_rows(settings.features // 8, 3 * size * WORDS + 2 * MAX_LABELS, 1),
            np.zeros(MAX_LABELS, np.float32),
            np.zeros(MAX_LABELS, np.float32),
            np.zeros(2, np.int64),
            new_window(size, WORDS),
            np.zeros((size, WORDS), np.uint8),
            new_cut(),
        )

    def run(self, batch: Batch, upstream: Upstream) -> Ranking:
        ranking = new_ranking(len(batch), WIDTH, self.evidence)
        run = partial(_run, self.memory, batch.todo, batch.documents, self.resampled, ranking)
        fill(self.memory.counts, len(batch), run)
        apply_cut(self.memory.cut, batch.todo, ranking)
        return ranking


@kernel
def new_scratch() -> Scratch:
    return Scratch(
        np.zeros(MAX_LABELS, np.uint8),
        np.empty((WORDS, CANDIDATES + 1), np.float32),
        np.empty(MAX_LABELS, np.float32),
        np.empty(MAX_LABELS, np.float32),
        np.empty(CANDIDATES, np.int32),
        np.empty(WIDTH, np.int32),
        np.empty((3, CANDIDATES), np.float32),
        workspace(MAX_LABELS),
    )


@step
def _count(topics: Topics, word: int, label: int, change: int) -> bool:
    counts = topics.counts
    entry = find(counts, word, label)
    if entry < 0:
        entry = append(counts, word, label)
        if entry < 0:
            return False
        counts.values[entry, 0] = 0
    counts.values[entry, 0] += change
    topics.totals[label] += change
    if counts.values[entry, 0] == 0:
        remove(counts, word, entry)
    return True


@step
def _tabulate(counts: Rows, word: int, slot_of: Array, out: Array) -> None:
    """A word's counts for the labels that have a slot. The rest fall into `out[0]`."""
    start, end = span(counts, word)
    labels, values = counts.keys[start:end], counts.values[start:end]
    out[:] = 0
    for k in range(len(labels)):
        out[slot_of[labels[k]]] = values[k, 0]


@step
def sample(topics: Topics, place: int, seed: int, scratch: Scratch) -> None:
    """One Gibbs sweep over the citation in a place of the window."""
    window, assigned = topics.window, topics.assigned[place]
    words = window.features[place, : window.sizes[place]]
    labels = window.labels[place, : window.label_counts[place]]
    warm(topics.counts, words)
    counts, own, cumulative = (
        scratch.table[0, : len(labels) + 1],
        scratch.mixture[0],
        scratch.mixture[1],
    )
    for k in range(len(labels)):
        scratch.slot_of[labels[k]], own[k] = k + 1, ALPHA / len(labels)
    for w in range(len(words)):
        if assigned[w] != UNASSIGNED:
            own[assigned[w]] += 1
    for w in range(len(words)):
        word, old, total = wide(words[w]), wide(assigned[w]), 0.0
        _tabulate(topics.counts, word, scratch.slot_of, counts)
        for k in range(len(labels)):
            itself = k == old
            likelihood = (counts[k + 1] - itself + BETA) / (
                topics.totals[labels[k]] - itself + BETA_SUM
            )
            total += likelihood * (own[k] - itself)
            cumulative[k] = total
        draw, new = uniform(seed, w) * total, 0
        for k in range(len(labels) - 1):
            new += cumulative[k] <= draw
        if new != old and _count(topics, word, wide(labels[new]), wide(1)):
            assigned[w] = new
            own[new] += 1
            if old != UNASSIGNED:
                _count(topics, word, wide(labels[old]), wide(-1))
                own[old] -= 1
    for label in labels:
        scratch.slot_of[label] = 0


@step
def _tally(topics: Topics, place: int, change: int) -> None:
    for label in topics.window.labels[place, : topics.window.label_counts[place]]:
        topics.uses[label] += change
        topics.sums[0] += change
        topics.sums[1] = max(topics.sums[1], label + 1)


@step
def _forget(topics: Topics, place: int) -> None:
    window = topics.window
    warm(topics.counts, window.features[place, : window.sizes[place]])
    for w in range(window.sizes[place]):
        k = topics.assigned[place, w]
        if k != UNASSIGNED:
            _count(
                topics,
                wide(window.features[place, w]),
                wide(window.labels[place, k]),
                wide(-1),
            )
    topics.assigned[place, :] = UNASSIGNED
    _tally(topics, place, wide(-1))


@step
def _propose(topics: Topics, words: Array, scratch: Scratch) -> int:
    """The labels that take most of the words under the prior alone, in `scratch.top`."""
    counts, size = topics.counts, topics.sums[1]
    mass, scale = scratch.mass[:size], scratch.scale[:size]
    share, floor, smoothing = single(ALPHA / topics.sums[0]), single(ALPHA_EACH), single(BETA_SUM)
    for label in range(size):
        mass[label] = share * topics.uses[label] * single(0.1)
        scale[label] = (share * topics.uses[label] + floor) / (topics.totals[label] + smoothing)
    for word in words:
        start, end = span(counts, word)
        labels, values = counts.keys[start:end], counts.values[start:end]
        total = single(REST)
        for k in range(len(labels)):
            total += values[k, 0] * scale[labels[k]]
        part = single(1) / total
        for k in range(len(labels)):
            mass[labels[k]] += values[k, 0] * scale[labels[k]] * part
    return best(mass, 0.0, scratch.top, scratch.work)


@step
def infer(topics: Topics, words: Array, scratch: Scratch, out: Ranking, i: int) -> None:
    warm(topics.counts, words)
    size = _propose(topics, words, scratch)
    labels, table = scratch.top[:size], scratch.table
    prior, theta, taken = (
        scratch.mixture[0, :size],
        scratch.mixture[1, :size],
        scratch.mixture[2, :size],
    )
    for k in range(size):
        scratch.slot_of[labels[k]] = k + 1
        prior[k] = ALPHA * topics.uses[labels[k]] / topics.sums[0] + ALPHA_EACH
        theta[k] = prior[k] + scratch.mass[labels[k]]
        taken[k] = 1 / (topics.totals[labels[k]] + BETA_SUM)
    beta = single(BETA)
    for w in range(len(words)):
        _tabulate(topics.counts, wide(words[w]), scratch.slot_of, table[w])
        phi = table[w, 1:]
        for k in range(size):
            phi[k] = (phi[k] + beta) * taken[k]
    for _ in range(ROUNDS):
        taken[:] = 0
        for w in range(len(words)):
            phi, total = table[w, 1:], single(REST)
            for k in range(size):
                total += phi[k] * theta[k]
            for k in range(size):
                taken[k] += phi[k] * theta[k] / total
        for k in range(size):
            theta[k] = prior[k] + taken[k]
    for k in range(size):
        scratch.slot_of[labels[k]] = 0
        # The prior's share is fixed, so that one cut suits titles and abstracts alike.
        theta[k] = taken[k] / (len(words) + ALPHA / 2) + 0.6 * prior[k] / ALPHA
    out.sizes[i] = best(theta, 0.0, scratch.order, scratch.work)
    for rank in range(out.sizes[i]):
        k = scratch.order[rank]
        out.labels[i, rank], out.scores[i, rank] = labels[k], min(np.sqrt(theta[k]), 1)
        out.evidence[i, rank, 0] = np.sqrt(taken[k])


@kernel
def _run(
    topics: Topics, todo: Tasks, documents: Documents, resampled: int, out: Ranking, start: int
) -> int:
    scratch = new_scratch()
    values, picked = np.empty(MAX_FEATURES, np.float32), np.empty(WORDS, np.int32)
    words, window = np.empty(WORDS, np.uint32), topics.window
    for i in range(start, len(todo.tasks)):
        task = todo.tasks[i]
        size = strongest(documents, i, documents.words, picked, values, scratch.work)
        if (task.action == PREDICT or task.action == LEARN) and topics.sums[0]:
            for w in range(size):
                words[w] = documents.features[picked[w]]
            infer(topics, words[:size], scratch, out, i)
        place = place_of(window, task)
        if place >= 0:
            _forget(topics, place)
            store(window, place, documents, picked[:size], truth(todo, i))
            _tally(topics, place, wide(1))
            sample(topics, place, mix(task.learnt, wide(-1)), scratch)
            for turn in range(resampled if task.action == LEARN else 0):
                seed = mix(task.learnt, turn)
                sample(topics, seed % min(task.learnt + 1, len(window.sizes)), seed, scratch)
            if topics.counts.heap[FULL]:
                return i + 1
    return len(todo.tasks)
