"""The vocabulary as kernels see it: terms to find in a text, and the tree."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamer.mesh.descriptor import Descriptor
from streamer.mesh.vocabulary import MAX_LABELS
from streamer.models.kernels import Array, Record, kernel, mix, prefetch, record, step, wide
from streamer.models.text import MAX_TOKENS, Texts, new_tokens, pack, tokenise

LONGEST_TERM = 6
PARENTS = 4
MAX_MATCHES = 96
BRANCHES = "ABCDEFGHIJKLMNZ"
# A term is a set of stems, which covers inverted names. It is filed under its rarest stem.
TERM = record(
    stems=(np.uint32, LONGEST_TERM),
    words=np.uint32,
    next=np.int32,
    known_at=np.int32,
    label=np.uint16,
    size=np.uint8,
    capitals=np.bool_,
)
NODE = record(
    parents=(np.int32, PARENTS),
    name=np.int32,
    branches=np.uint16,
    depth=np.uint8,
    children=np.uint8,
)
# One descriptor in one text. A phrase has the term's stems side by side; `exact` counts those
# that also have its words, and `whole` those that are no part of a longer phrase.
MATCH = record(
    label=np.int32,
    term=np.int32,
    first=np.int16,
    last=np.int16,
    phrases=np.int16,
    exact=np.int16,
    whole=np.int16,
    abbreviated=np.int16,
    title=np.int16,
    gap=np.int16,
    quality=np.int16,
    sentences=np.int16,
)
HIT = record(term=np.int32, low=np.int16, high=np.int16, exact=np.int32)
_SLOTS = 4 * MAX_TOKENS


class Lexicon(NamedTuple):
    terms: Array  # Term 0 stands for none.
    heads: Array  # By stem: the first term filed under it, and how many terms hold it.
    nodes: Array  # By label.
    size: Array


class Scratch(NamedTuple):
    slots: Array  # The text's stems, hashed: each one's last token, plus one.
    earlier: Array  # By token: the same for the stem's previous token.
    cover: Array  # By token: the longest phrase over it.
    chains: Array  # Stems, each with the next term to try.
    hits: Array
    match_of: Array  # By label: its match, plus one.


def new_lexicon() -> Lexicon:
    nodes = np.zeros(MAX_LABELS, NODE)
    nodes["parents"] = -1
    return Lexicon(np.zeros(1, TERM), np.zeros((1 << 17, 2), np.int32), nodes, np.ones(1, np.int64))


def with_terms(
    lexicon: Lexicon, labels: Sequence[int], terms: Sequence[str], known_at: Sequence[int]
) -> Lexicon:
    """Adds terms, each matched once `known_at` citations are learnt. The first is the name."""
    if (needed := int(lexicon.size[0]) + len(terms)) > len(lexicon.terms):
        room = np.zeros(max(needed, 2 * len(lexicon.terms)), TERM)
        room[: len(lexicon.terms)] = lexicon.terms
        lexicon = lexicon._replace(terms=room)
    _file(lexicon, pack(terms), np.array(labels, np.int64), np.array(known_at, np.int64))
    return lexicon


def plant_tree(lexicon: Lexicon, labels: Sequence[int], release: Sequence[Descriptor]) -> None:
    owners = {place: n for n, d in zip(labels, release, strict=True) for place in d.tree_numbers}
    own = np.fromiter(owners.values(), np.int64, len(owners))
    above = np.array([owners.get(place.rpartition(".")[0], -1) for place in owners], np.int64)
    branches = np.array([BRANCHES.find(place[0]) for place in owners], np.int64)
    depths = np.array([place.count(".") + 1 for place in owners], np.int64)
    _plant(lexicon.nodes, own, above, branches, depths)


@kernel
def _plant(nodes: Array, labels: Array, parents: Array, branches: Array, depths: Array) -> None:
    for i in range(len(labels)):
        node = nodes[labels[i]]
        node.branches |= 1 << branches[i] if branches[i] >= 0 else 0
        node.depth = min(node.depth, depths[i]) if node.depth else depths[i]
        for k in range(PARENTS):
            if node.parents[k] == parents[i]:
                break
            if node.parents[k] < 0:
                node.parents[k] = parents[i]
                nodes[parents[i]].children = min(nodes[parents[i]].children + 1, 255)
                break


@step
def _word_key(word: int) -> int:
    """Summed over a term's words, this identifies them in any order."""
    return mix(word, 1)


@kernel
def _file(lexicon: Lexicon, texts: Texts, labels: Array, known_at: Array) -> None:
    tokens, letters = new_tokens()
    heads, mask = lexicon.heads, len(lexicon.heads) - 1
    for i in range(len(labels)):
        size = tokenise(texts.data[texts.starts[i] : texts.starts[i + 1]], tokens, 0, letters)
        if not 0 < size <= LONGEST_TERM:
            continue
        new = lexicon.size[0]
        term, words, rarest = lexicon.terms[new], 0, 0
        for k in range(size):
            words += _word_key(tokens[k].word)
            if heads[tokens[k].stem & mask, 1] < heads[tokens[rarest].stem & mask, 1]:
                rarest = k
        words &= 0xFFFFFFFF
        twin = new - 1
        while twin and lexicon.terms[twin].label == labels[i]:
            if lexicon.terms[twin].words == words:
                break
            twin -= 1
        else:
            for k in range(size):
                term.stems[k] = tokens[(rarest + k) % size].stem
                heads[tokens[k].stem & mask, 1] += 1
            term.words, term.size, term.label, term.known_at = words, size, labels[i], known_at[i]
            term.capitals = size == 1 and tokens[0].capitals
            term.next, heads[term.stems[0] & mask, 0] = heads[term.stems[0] & mask, 0], new
            if not lexicon.nodes[labels[i]].name:
                lexicon.nodes[labels[i]].name = new
            lexicon.size[0] += 1


@kernel
def new_scratch() -> Scratch:
    return Scratch(
        np.zeros(_SLOTS, np.int16),
        np.zeros(MAX_TOKENS, np.int16),
        np.zeros(MAX_TOKENS, np.int16),
        np.empty((MAX_TOKENS, 2), np.int64),
        np.empty(4 * MAX_TOKENS, HIT),
        np.zeros(MAX_LABELS, np.uint8),
    )


@step
def _slot(tokens: Array, slots: Array, stem: int) -> int:
    slot = wide(stem) % _SLOTS
    while slots[slot] and tokens[slots[slot] - 1].stem != stem:
        slot = (slot + 1) % _SLOTS
    return slot


@step
def _locate(lexicon: Lexicon, number: int, tokens: Array, scratch: Scratch, count: int) -> int:
    """Appends a hit for each place where a sentence holds all of a term's stems."""
    term = lexicon.terms[number]
    for k in range(term.size - 1, -1, -1):
        if not scratch.slots[_slot(tokens, scratch.slots, term.stems[k])]:
            return count
    anchor = scratch.slots[_slot(tokens, scratch.slots, term.stems[0])] - 1
    while anchor >= 0 and count < len(scratch.hits):
        low, high, words = anchor, anchor, _word_key(tokens[anchor].word)
        for k in range(1, term.size):
            nearest, at = -1, scratch.slots[_slot(tokens, scratch.slots, term.stems[k])] - 1
            while at >= 0:
                near = tokens[at].sentence == tokens[anchor].sentence and at != anchor
                if near and (nearest < 0 or abs(at - anchor) < abs(nearest - anchor)):
                    nearest = at
                at = scratch.earlier[at] - 1
            low, high = min(low, nearest), max(high, nearest)
            words += _word_key(tokens[max(nearest, 0)].word)
        if low >= 0 and (tokens[anchor].capitals or not term.capitals):
            hit = scratch.hits[count]
            hit.term, hit.low, hit.high = number, low, high
            hit.exact = words & 0xFFFFFFFF == term.words
            count += 1
        anchor = scratch.earlier[anchor] - 1
    return count


@step
def _search(lexicon: Lexicon, tokens: Array, learnt: int, scratch: Scratch) -> int:
    """Tries each term filed under one of the text's stems. Returns how many hits there are."""
    chains, size, hits = scratch.chains, 0, 0
    for at in range(len(tokens)):
        number = lexicon.heads[tokens[at].stem & len(lexicon.heads) - 1, 0]
        # Terms from later in the batch head the chain, and must not change the order of hits.
        while number and lexicon.terms[number].known_at > learnt:
            number = lexicon.terms[number].next
        chains[size, 0], chains[size, 1] = tokens[at].stem, number
        size += chains[size, 1] > 0 and not scratch.earlier[at]
    # All chains advance together, so that their cache misses overlap.
    while size:
        left = 0
        for k in range(size):
            stem, number = chains[k, 0], chains[k, 1]
            term = lexicon.terms[number]
            prefetch(lexicon.terms, term.next)
            last = scratch.slots[term.stems[term.size - 1] % _SLOTS]
            if last and term.stems[0] == stem:
                hits = _locate(lexicon, number, tokens, scratch, hits)
            chains[left, 0], chains[left, 1] = stem, term.next
            left += term.next > 0
        size = left
    return hits


@step
def _uses(tokens: Array, scratch: Scratch, place: int) -> int:
    """How often the text goes on to use an abbreviation that it defines at this token."""
    if place >= len(tokens) or not (tokens[place].bracketed and tokens[place].capitals):
        return 0
    uses, at = 0, scratch.slots[_slot(tokens, scratch.slots, tokens[place].stem)] - 1
    while at >= 0:
        uses, at = uses + 1, scratch.earlier[at] - 1
    return uses


@step
def _tally(
    lexicon: Lexicon, hit: Record, tokens: Array, title: int, scratch: Scratch, found: Record
) -> None:
    term = lexicon.terms[hit.term]
    gap = max(hit.high - hit.low + 1 - term.size, 0)
    whole = gap == 0 and min(scratch.cover[hit.low], scratch.cover[hit.high]) <= term.size
    quality = 1 + (gap == 0) + (gap == 0 and hit.exact) + 2 * whole
    if quality > found.quality:
        found.quality, found.term = quality, hit.term
    found.first, found.last = min(found.first, hit.low), max(found.last, hit.high)
    found.gap = min(found.gap, gap)
    found.sentences += 1
    if hit.high < title:
        found.title = max(found.title, quality)
    if gap == 0:
        found.phrases += 1
        found.exact += hit.exact
        found.whole += whole
        found.abbreviated = max(found.abbreviated, _uses(tokens, scratch, hit.high + 1))


@step
def match(
    lexicon: Lexicon, tokens: Array, title: int, learnt: int, scratch: Scratch, matches: Array
) -> int:
    """Finds the descriptors in a text whose first `title` tokens are its title."""
    scratch.slots[:] = 0
    for at in range(len(tokens)):
        slot = _slot(tokens, scratch.slots, tokens[at].stem)
        scratch.earlier[at], scratch.slots[slot], scratch.cover[at] = scratch.slots[slot], at + 1, 0
    hits = _search(lexicon, tokens, learnt, scratch)
    for hit in scratch.hits[:hits]:
        size = lexicon.terms[hit.term].size
        if size > hit.high - hit.low:
            for at in range(hit.low, hit.high + 1):
                scratch.cover[at] = max(scratch.cover[at], size)
    count = 0
    for hit in scratch.hits[:hits]:
        label = lexicon.terms[hit.term].label
        if not scratch.match_of[label]:
            if count == len(matches):
                continue
            found = matches[count]
            found.label, found.first, found.gap = label, MAX_TOKENS, MAX_TOKENS
            scratch.match_of[label] = count = count + 1
        _tally(lexicon, hit, tokens, title, scratch, matches[scratch.match_of[label] - 1])
    for found in matches[:count]:
        scratch.match_of[found.label] = 0
    return count
