"""From a user's files to a model."""

import logging
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from msgspec import Struct

from streamer.formats import read
from streamer.relations import committee, distant
from streamer.relations.corpus import Corpus, read_corpus
from streamer.relations.dictionary import Dictionary, pieces, read_dictionary
from streamer.relations.extractor import Extractor
from streamer.relations.options import Filters, Selection
from streamer.relations.svm import Instances, fit, require_both_classes

log = logging.getLogger(__name__)


class WeakSource(Struct, frozen=True):
    """Where weak instances come from, and the corpora whose text they must not repeat."""

    citations: Sequence[Path]
    interactions: Path
    filters: Filters
    exclude: Sequence[Path] = ()

    def instances(self, dictionary: Dictionary, annotated: Sequence[Corpus]) -> Instances:
        corpora = [*annotated, *map(read_corpus, self.exclude)]
        pool = distant.weak_pool(
            distant.candidates(dictionary, read(*self.citations)),
            distant.read_interactions(self.interactions, dictionary),
            self.filters,
            exclude=(sentence for corpus in corpora for sentence in corpus.sentences),
        )
        return Instances.of(pool)


def train(
    paths: Sequence[Path], names: Path | None, weak: WeakSource | None, selection: Selection
) -> Extractor:
    corpora = [read_corpus(path) for path in paths]
    instances = Instances.of([pair for corpus in corpora for pair in corpus.pairs])
    require_both_classes(instances)
    log.info("seed set: %d pairs, %d of them positive", len(instances), instances.labels.sum())
    dictionary = read_dictionary(names) if names else _annotated_names(corpora)
    if weak:
        instances = enlarge(instances, weak.instances(dictionary, corpora), selection)
    return Extractor(fit(instances), dictionary)


def enlarge(seed: Instances, pool: Instances, selection: Selection) -> Instances:
    """The seed set, and the part of the pool that its committee chooses."""
    random = np.random.default_rng(selection.seed)
    ranking = committee.rank(committee.agreement(seed, pool, random), selection.strategy, random)
    chosen = committee.select(seed, pool, ranking, selection.count)
    log.info("added %d weak instances, %d of them positive", len(chosen), chosen.labels.sum())
    return seed.plus(chosen)


def _annotated_names(corpora: Sequence[Corpus]) -> Dictionary:
    """A dictionary for want of one. An entity's id is its commonest spelling."""
    log.warning("with no --dictionary, this model finds only the names annotated in its corpora")
    names = Counter(
        sentence.name(entity)
        for corpus in corpora
        for sentence in corpus.sentences
        for entity in sentence.entities
    )
    spellings = {"".join(pieces(name)): name for name, _ in reversed(names.most_common())}
    return Dictionary.of((name, name, 0) for name in spellings.values())
