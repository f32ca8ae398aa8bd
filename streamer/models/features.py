"""Citations to hashed tf-idf vectors and matched descriptors."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from xxhash import xxh32_intdigest

from streamer.citation import Citation, Event
from streamer.mesh.vocabulary import fold
from streamer.models.batch import CONTEXT, FORGET, LEARN, Documents, Tasks
from streamer.models.kernels import Array, Record, kernel, mix, prefetch, single, step, wide
from streamer.models.lexicon import MATCH, MAX_MATCHES, PARENTS, Lexicon, match, new_scratch
from streamer.models.text import MAX_TOKENS, Texts, new_tokens, pack, tokenise, word_hash

MAX_FEATURES = 3 * MAX_TOKENS
# Counts halve this often, so that idf follows the literature and unused features fade.
HALF_LIFE = 100_000
# Kinds of feature, other than a word or a pair of them.
_JOURNAL, _LENGTH, _DESCRIPTOR, _PARENT, _AGE = range(5)
# What features weigh beside a word, and how often a word of the title counts.
NUMBER_WEIGHT, PAIR_WEIGHT, AGE_WEIGHT, DESCRIPTOR_WEIGHT, PARENT_WEIGHT = 0.5, 0.55, 1.5, 0.7, 0.3
TITLE_COUNT = 2.0
# Most pairs of words never come again, so a pair has to recur before it gets weights.
PAIR_CITATIONS = 4
_AGED = tuple(map(word_hash, ("age", "aged", "old", "older")))
_YEARS = tuple(map(word_hash, ("year", "yr", "y")))
_SHORT_UNITS = tuple(map(word_hash, ("month", "week", "day")))
# Where MeSH's age groups begin, in years.
_AGE_GROUPS = np.array([2, 6, 13, 19, 25, 45, 65, 80, 110])
_SLOTS = 4 * MAX_FEATURES


class Bag(NamedTuple):
    """One citation's features, each once, while they are counted."""

    slots: Array
    features: Array
    counts: Array
    weights: Array
    size: Array


class Trace(NamedTuple):
    """Where one citation's features come from. -1 stands for no feature."""

    tokens: Array
    of_tokens: Array  # Each one's features: as a word, with the word before, and as an age.
    hits: Array  # The places where terms were found.
    of_hits: Array  # Each one's features: its descriptor's, and those of the parents.
    journal: int


def documents(
    frequencies: Array, lexicon: Lexicon, events: Sequence[Event], todo: Tasks
) -> Documents:
    """Each vector uses the document `frequencies` so far; a learnt citation then adds to them."""
    citations = [e if isinstance(e, Citation) else Citation(e.pmid) for e in events]
    texts = pack([text for c in citations for text in (c.title, c.abstract)])
    context = np.zeros(len(events), CONTEXT)
    context["journal"] = [
        xxh32_intdigest(fold(c.journal).encode()) if c.journal else 0 for c in citations
    ]
    context["year"] = [c.year or 0 for c in citations]
    # A token takes a byte or more, and gives at most three features.
    room = min(3 * len(texts.data), MAX_FEATURES * len(events)) + 8 * MAX_MATCHES * len(events)
    out = Documents(
        np.zeros(len(events) + 1, np.int64),
        np.empty(room, np.uint32),
        np.empty(room, np.float32),
        np.empty(room, np.bool_),
        context,
        np.zeros((len(events), MAX_MATCHES), MATCH),
        len(frequencies) // 8,
    )
    _vectorise(frequencies, lexicon, texts, todo, out)
    # Most of the room is spare, and the next batch can use it again.
    features, values, in_title = (part[: out.starts[-1]].copy() for part in out[1:4])
    return out._replace(features=features, values=values, in_title=in_title)


@step
def _add(bag: Bag, feature: int, count: float, weight: float) -> None:
    slot = feature % _SLOTS
    while bag.slots[slot] and bag.features[bag.slots[slot] - 1] != feature:
        slot = (slot + 1) % _SLOTS
    if bag.slots[slot]:
        bag.counts[bag.slots[slot] - 1] += count
    elif bag.size[0] < MAX_FEATURES and weight > 0:
        size = bag.size[0]
        bag.features[size], bag.counts[size], bag.weights[size] = feature, count, weight
        bag.slots[slot] = bag.size[0] = size + 1


@step
def _word(words: int, stem: int) -> int:
    return stem & words - 1


@step
def _pair(words: int, first: int, second: int) -> int:
    return 2 * words + (mix(first, second) * 6 * words >> 32)


@step
def _special(words: int, kind: int, value: int) -> int:
    """Features of other kinds get the second eighth of the table, and pairs of words the rest."""
    return words + (mix(kind + 1, value) & words - 1)


@step
def _age(tokens: Array, at: int) -> int:
    """The age group that the number at this token speaks of, or -1."""
    aged, years, unit = False, False, -1
    for near in range(max(at - 5, 0), min(at + 5, len(tokens))):
        word = tokens[near].word
        if tokens[near].sentence == tokens[at].sentence:
            aged |= word in _AGED
            if near > at and unit < 0 and not years:
                years = word in _YEARS
                for k in range(len(_SHORT_UNITS)):
                    unit = k if word == _SHORT_UNITS[k] else unit
    if unit >= 0:
        return 40 + 2 * unit + (tokens[at].number > 23) if aged else -1
    group = 0
    while group < len(_AGE_GROUPS) and tokens[at].number >= _AGE_GROUPS[group]:
        group += 1
    return group + 10 * (aged + 2 * years) if (aged or years) and group < len(_AGE_GROUPS) else -1


@step
def _collect(bag: Bag, lexicon: Lexicon, tokens: Array, out: Documents, i: int) -> int:
    """Counts a citation's features. Returns how many of them, at the front, are in its title."""
    context, words = out.context[i], out.words
    in_title = 0
    for at in range(len(tokens)):
        token = tokens[at]
        count = TITLE_COUNT if at < context.title else 1.0
        _add(bag, _word(words, token.stem), count, 1.0 if token.number < 0 else NUMBER_WEIGHT)
        if at and token.joined:
            pair = _pair(words, tokens[at - 1].stem, token.stem)
            _add(
                bag,
                pair,
                count,
                PAIR_WEIGHT if token.number < 0 or tokens[at - 1].number < 0 else 0.0,
            )
        age = _age(tokens, at) if token.number >= 0 else -1
        if age >= 0:
            _add(bag, _special(words, _AGE, age), 1.0, AGE_WEIGHT)
        if at < context.title:
            in_title = bag.size[0]
    for found in out.matches[i, : context.matches]:
        if found.whole:
            count = found.whole + found.abbreviated + (found.title > 0) * TITLE_COUNT
            _add(bag, _special(words, _DESCRIPTOR, found.label), count, DESCRIPTOR_WEIGHT)
            for k in range(PARENTS):
                parent = lexicon.nodes[found.label].parents[k]
                if parent >= 0:
                    _add(bag, _special(words, _PARENT, parent), count, PARENT_WEIGHT)
    if context.journal:
        _add(bag, _special(words, _JOURNAL, context.journal), 1.0, 1.0)
    _add(bag, _special(words, _LENGTH, context.tokens > context.title), 1.0, 1.0)
    return in_title


@kernel
def _vectorise(
    frequencies: Array, lexicon: Lexicon, texts: Texts, todo: Tasks, out: Documents
) -> None:
    tokens, letters = new_tokens()
    scratch = new_scratch()
    bag = Bag(
        np.zeros(_SLOTS, np.int16),
        np.zeros(MAX_FEATURES, np.uint32),
        np.zeros(MAX_FEATURES, np.float32),
        np.zeros(MAX_FEATURES, np.float32),
        np.zeros(1, np.int64),
    )
    for i in range(len(todo.tasks)):
        task, context = todo.tasks[i], out.context[i]
        out.starts[i + 1] = out.starts[i]
        if task.action == FORGET:
            continue
        for part in range(2 * i, 2 * i + 2):
            text = texts.data[texts.starts[part] : texts.starts[part + 1]]
            context.title = context.tokens
            context.tokens = tokenise(text, tokens, context.tokens, letters)
        own = tokens[: context.tokens]
        context.matches = match(lexicon, own, context.title, task.learnt, scratch, out.matches[i])
        in_title = _collect(bag, lexicon, own, out, i)
        _weigh(frequencies, bag, in_title, task, out, i)
        bag.slots[:] = 0
        bag.size[0] = 0


@kernel
def trace(lexicon: Lexicon, texts: Texts, learnt: int, documents: Documents, i: int) -> Trace:
    """Goes over a citation's title and abstract again, for an explanation."""
    (tokens, letters), scratch, words = new_tokens(), new_scratch(), documents.words
    title = tokenise(texts.data[: texts.starts[1]], tokens, wide(0), letters)
    tokens = tokens[: tokenise(texts.data[texts.starts[1] :], tokens, title, letters)]
    of_tokens = np.full((len(tokens), 3), -1)
    for at, token in enumerate(tokens):
        of_tokens[at, 0] = _word(words, token.stem)
        if at and token.joined:
            of_tokens[at, 1] = _pair(words, tokens[at - 1].stem, token.stem)
        if token.number >= 0 and _age(tokens, at) >= 0:
            of_tokens[at, 2] = _special(words, _AGE, _age(tokens, at))
    for hit in scratch.hits:
        hit.term = 0
    match(lexicon, tokens, title, learnt, scratch, np.zeros(MAX_MATCHES, MATCH))
    count = 0
    while count < len(scratch.hits) and scratch.hits[count].term:
        count += 1
    of_hits = np.full((count, 1 + PARENTS), -1)
    for at in range(count):
        label = lexicon.terms[scratch.hits[at].term].label
        of_hits[at, 0] = _special(words, _DESCRIPTOR, label)
        for k, parent in enumerate(lexicon.nodes[label].parents):
            of_hits[at, 1 + k] = _special(words, _PARENT, parent) if parent >= 0 else -1
    journal = _special(words, _JOURNAL, documents.context[i].journal)
    return Trace(tokens, of_tokens, scratch.hits[:count], of_hits, journal)


@step
def _weigh(
    frequencies: Array, bag: Bag, in_title: int, task: Record, out: Documents, i: int
) -> None:
    start = end = out.starts[i]
    halvings = task.learnt // HALF_LIFE
    total = single(HALF_LIFE * (1 - 0.5**halvings) + task.learnt % HALF_LIFE + 2)
    length, unseen, words = 0.0, 0, 0
    for k in range(bag.size[0]):
        prefetch(frequencies, bag.features[k])
    for k in range(bag.size[0]):
        feature = bag.features[k]
        frequency = frequencies[feature]
        if task.action == LEARN:
            frequencies[feature] += 1
        words += feature < out.words
        unseen += feature < out.words and frequency < 3
        if feature >= 2 * out.words and frequency < PAIR_CITATIONS:
            continue
        idf = np.log(total / (frequency + single(1)))
        value = bag.weights[k] * max(idf, 0.1) * (1 + np.log(bag.counts[k]))
        out.features[end], out.values[end], out.in_title[end] = feature, value, k < in_title
        length += value * value
        end += 1
    for k in range(start, end):
        out.values[k] /= np.sqrt(length)
    out.starts[i + 1] = end
    out.context[i].novelty = unseen / (words + 1)
    if task.action == LEARN and (task.learnt + 1) % HALF_LIFE == 0:
        for feature in range(len(frequencies)):
            frequencies[feature] /= 2
