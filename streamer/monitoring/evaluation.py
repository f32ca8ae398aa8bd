"""Pairs predictions with gold headings by PMID, and scores them."""

from collections.abc import Iterable, Sequence
from itertools import chain

from msgspec import Struct

from streamer.citation import Citation, Event
from streamer.errors import InputError
from streamer.mesh.descriptor import ID, Descriptor
from streamer.mesh.vocabulary import Vocabulary
from streamer.monitoring.hierarchy import Hierarchy, edges_of
from streamer.monitoring.measures import Difference, Scorecard, compare

STRAYS = 0.01

# A heading as a file gives it: its id and its name, or twice whichever of them it gives.
Given = tuple[str, str]
Headings = dict[str, list[Given]]


class Result(Struct):
    """How one file of predictions did."""

    measures: dict[str, float]
    # PMIDs with gold headings and no prediction, and the other way round.
    missing: list[str]
    without_gold: list[str]


class Evaluation(Struct):
    documents: int
    results: list[Result]
    differences: dict[str, Difference]
    outside_hierarchy: list[str]


def evaluate(
    gold_events: Iterable[Event],
    systems: Sequence[Iterable[Event]],
    release: Sequence[Descriptor] = (),
    edges: Sequence[tuple[str, str]] = (),
    *,
    paired_only: bool = False,
    resamples: int = 1000,
) -> Evaluation:
    """Scores one system or compares two. Their predictions come as citations with headings.

    A missing prediction counts as an empty one, unless `paired_only` leaves its document out.
    """
    spellings = _Spellings()
    gold = _gold(gold_events, spellings)
    predictions = [_predicted(events, spellings) for events in systems]
    if not all(gold.keys() & predicted for predicted in predictions):
        raise InputError("no predicted PMID has gold headings")
    pmids = [pmid for pmid in gold if not paired_only or all(pmid in p for p in predictions)]
    if not pmids:
        raise InputError("the two files of predictions share no PMID that has gold headings")

    label = _identify(spellings, release).__getitem__
    truth, *guesses = (
        [list(map(label, headings.get(pmid, ()))) for pmid in pmids]
        for headings in (gold, *predictions)
    )
    true, *guessed = (set(chain.from_iterable(sets)) for sets in (truth, *guesses))
    if not release:
        for labels in guessed:
            _check_comparable(true, labels, spellings)
    labels = true.union(*guessed)
    hierarchy = Hierarchy(edges or edges_of(release), labels) if edges or release else None
    if hierarchy and hierarchy.outside >= true:
        raise InputError("no gold heading is in the hierarchy; if they are names, give --mesh")

    cards = [Scorecard(truth, guess, hierarchy) for guess in guesses]
    return Evaluation(
        documents=len(pmids),
        results=[
            Result(
                card.measures(),
                missing=[pmid for pmid in gold if pmid not in predicted],
                without_gold=[pmid for pmid in predicted if pmid not in gold],
            )
            for card, predicted in zip(cards, predictions, strict=True)
        ],
        differences=compare(cards[0], cards[1], resamples) if len(cards) == 2 else {},
        outside_hierarchy=sorted(hierarchy.outside) if hierarchy else [],
    )


class _Spellings(dict[Given, Given]):
    """Every distinct way in which the files give a heading, each held once."""

    def __missing__(self, given: Given) -> Given:
        self[given] = given
        return given

    def of(self, citation: Citation) -> list[Given]:
        ids, names = citation.mesh_ids, citation.mesh_names
        if len(ids) != len(names):
            ids = names = ids or names
        return [self[given] for given in zip(ids, names, strict=True)]


def _gold(events: Iterable[Event], spellings: _Spellings) -> Headings:
    """Each PMID's headings once all its revisions, versions and deletions have been applied."""
    gold: Headings = {}
    versions: dict[str, int] = {}
    for event in events:
        if not isinstance(event, Citation):
            gold.pop(event.pmid, None)
            versions.pop(event.pmid, None)
        elif event.labelled and event.version >= versions.get(event.pmid, 0):
            gold[event.pmid], versions[event.pmid] = spellings.of(event), event.version
    if not gold:
        raise InputError("no citation in the gold file has headings")
    return gold


def _predicted(events: Iterable[Event], spellings: _Spellings) -> Headings:
    """Each PMID's first prediction: a later one may come from a model that has learnt it."""
    predicted: Headings = {}
    for event in events:
        if isinstance(event, Citation) and event.pmid not in predicted:
            predicted[event.pmid] = spellings.of(event)
    if not any(predicted.values()):
        raise InputError("a file of predictions has no headings at all")
    return predicted


def _identify(spellings: Iterable[Given], release: Sequence[Descriptor]) -> dict[Given, str]:
    """The label of each spelling: its descriptor id, wherever anything tells it."""
    vocabulary = Vocabulary()
    vocabulary.load(release)
    numbers = {}
    # Ids that come with their names go first, to explain the names that come alone.
    for id_, name in sorted(spellings, key=lambda given: given[0] == given[1]):
        heading = Citation("", mesh_ids=() if id_ == name else (id_,), mesh_names=(name,))
        numbers[id_, name] = vocabulary.admit(heading)[0][0]
    return {given: vocabulary.ids[number] for given, number in numbers.items()}


def _check_comparable(true: set[str], guessed: set[str], spellings: Iterable[Given]) -> None:
    """Refuses names without ids that face ids without names, since some may be the same."""
    named = {id_ for id_, name in spellings if id_ != name}
    for one, other in (true, guessed), (guessed, true):
        names = [label for label in one if not ID.fullmatch(label)]
        ids = [label for label in other - named if ID.fullmatch(label)]
        # A few strays among ids are just wrong labels.
        if ids and len(names) > len(one) * STRAYS:
            raise InputError(
                f"one file has names ({min(names)!r}) and the other ids ({min(ids)});"
                " give --mesh to match them"
            )
