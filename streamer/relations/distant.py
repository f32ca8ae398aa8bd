"""Distant supervision: pairs that share a sentence, labelled from known interactions."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import combinations
from pathlib import Path

from streamer.citation import Citation, Event
from streamer.errors import InputError
from streamer.relations.context import context
from streamer.relations.dictionary import Dictionary
from streamer.relations.options import Filters
from streamer.relations.sentences import Pair, Sentence
from streamer.relations.tables import read_rows
from streamer.relations.tagger import tag

log = logging.getLogger(__name__)

Interactions = set[frozenset[str]]

MAX_MENTIONS = 50
_FINGERPRINT = 50


def candidates(dictionary: Dictionary, events: Iterable[Event]) -> Iterator[Pair]:
    """Each two mentions of different genes that share a sentence."""
    for event in events:
        if not isinstance(event, Citation):
            continue
        for sentence in tag(dictionary, event):
            if len(sentence.entities) > MAX_MENTIONS:  # A list of genes, at a cubic cost.
                log.warning(
                    "PMID %s: skipped a sentence with over %d genes", event.pmid, MAX_MENTIONS
                )
                continue
            for first, second in combinations(sentence.entities, 2):
                if first.id != second.id:
                    yield Pair(sentence, first, second)


def read_interactions(path: Path, dictionary: Dictionary) -> Interactions:
    """Reads the two columns that hold the most of the dictionary's ids or, failing that, names."""
    rows = read_rows(path)

    def by_id(cell: str) -> str | None:
        return cell if cell in dictionary.words else None

    @cache
    def by_name(cell: str) -> str | None:
        term = dictionary.find(cell)
        return term.id if term else None

    for identify in (by_id, by_name):
        if known := _pairs(rows, identify):
            return known
    raise InputError(f"{path}: no row has two genes of the dictionary, by id or by name")


def _pairs(rows: list[list[str]], identify: Callable[[str], str | None]) -> Interactions:
    hits = Counter(column for row in rows for column, cell in enumerate(row) if identify(cell))
    columns = [column for column, _ in hits.most_common(2)]
    pairs = (
        frozenset(gene for at in columns if at < len(row) and (gene := identify(row[at])))
        for row in rows
    )
    return {pair for pair in pairs if len(pair) == 2}


def weak_pool(
    pairs: Iterable[Pair], known: Interactions, filters: Filters, exclude: Iterable[Sentence] = ()
) -> list[Pair]:
    """Labels the pairs, and drops the doubtful, the repeated and those from excluded sources."""
    pmids: set[str] = set()
    prints: set[str] = set()
    for sentence in exclude:
        pmids.add(sentence.pmid)
        prints.update(_fingerprints(sentence))
    pool, seen, found = [], set(), 0
    for pair in pairs:
        found += 1
        sentence, first, second = pair.sentence, pair.first, pair.second
        if (sentence.text, first, second) in seen or sentence.pmid in pmids:
            continue
        seen.add((sentence.text, first, second))
        labelled = Pair(sentence, first, second, frozenset((first.id, second.id)) in known)
        if prints.isdisjoint(_fingerprints(sentence)) and _credible(labelled, filters):
            pool.append(labelled)
    positives = sum(pair.interacts for pair in pool)
    if not found:
        raise InputError("the pool has no pairs: no sentence names two genes of the dictionary")
    if not 0 < positives < len(pool):
        raise InputError(
            f"the pool needs pairs of both classes: of {found} found, {len(pool)} pass the filters "
            f"and exclusions, and {positives} of those are known interactions; give more citations"
        )
    log.info("weak pool: %d of %d pairs kept, %d of them positive", len(pool), found, positives)
    return pool


def _fingerprints(sentence: Sentence) -> tuple[str, str]:
    """Both ends of a sentence, which still match if a corpus spaced or cut it otherwise."""
    letters = re.sub(r"[\W_]+", "", sentence.text.lower())
    return letters[:_FINGERPRINT], letters[-_FINGERPRINT:]


def _credible(pair: Pair, filters: Filters) -> bool:
    around = context(pair)
    if not pair.interacts:
        # The table is far from complete, so "A binds B" is no safe negative.
        stated = around.between.triggers() and len(around.between.words) <= 3 and not around.negated
        return not (filters.triggers and stated)
    return not (
        (filters.triggers and not around.triggered)
        or (filters.negation and around.negated)
        or (filters.enumerations and around.enumerated)
    )
