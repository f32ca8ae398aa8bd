"""Once only: what to make of each event, given what is known of its PMID."""

from array import array
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from xxhash import xxh3_64_intdigest

from streamer.citation import Citation, Deletion, Event
from streamer.models.batch import CORRECT, FORGET, LEARN, PREDICT
from streamer.models.indexer import Indexer, Plan
from streamer.store.journal import Entry, Known, Verdict

ACTIONS = {Verdict.NEW: LEARN, Verdict.CORRECTION: CORRECT, Verdict.DELETION: FORGET}
NO_LABELS = 0


def _digest(labels: Sequence[int]) -> int:
    return xxh3_64_intdigest(array("H", labels)) >> 1 or 1


@dataclass
class Intake:
    """Sorts a run of events into log entries and a plan for the indexer."""

    indexer: Indexer
    position: int
    known: dict[int, Known]
    publish: bool  # Whether to predict unlabelled citations too.
    frozen: bool
    plan: Plan = field(default_factory=Plan)
    entries: list[Entry] = field(default_factory=list)
    editions: dict[int, int] = field(default_factory=dict)  # The vocabulary's, by place in the log.
    changed: dict[int, Known] = field(default_factory=dict)
    verdicts: Counter[Verdict] = field(default_factory=Counter)
    # Rows of the plan: new citations, to score; and unlabelled ones that await their headings.
    scored: list[int] = field(default_factory=list)
    waiting: list[int] = field(default_factory=list)
    asked: list[int] = field(default_factory=list)  # All unlabelled ones.

    def take(self, event: Event) -> None:
        """Raises InputError, and changes nothing, for a citation that the model has no room for."""
        pmid = int(event.pmid)
        known = self.changed.get(pmid) or self.known.get(pmid)
        if isinstance(event, Deletion):
            verdict = self._delete(event, known)
        elif event.test_set or (known and event.version < known.version):
            verdict = Verdict.UNCHANGED
            if event.test_set or not event.labelled:
                self._ask(event)
        elif event.labelled and self._trusted(event):
            verdict = self._learn(event, known)
        else:
            verdict = Verdict.UNLABELLED
            self._wait(event.unlabelled() if event.labelled else event, known)
        self.verdicts[verdict] += 1

    def _trusted(self, citation: Citation) -> bool:
        automated = (citation.indexing_method or "").lower() == "automated"
        return self.indexer.settings.learn_automated or not automated

    def _ask(self, citation: Citation) -> None:
        if self.publish:
            self.asked.append(len(self.plan.events))
            self.indexer.plan(self.plan, PREDICT, citation.unlabelled())

    def _wait(self, citation: Citation, known: Known | None) -> None:
        if self.publish and (known is None or known.serial is None):
            self.waiting.append(len(self.plan.events))
        self._ask(citation)
        if known is None:
            self._log(Verdict.UNLABELLED, citation, Known(citation.version, None, NO_LABELS), True)
        else:
            self._note(citation, known)

    def _learn(self, citation: Citation, known: Known | None) -> Verdict:
        vocabulary = self.indexer.vocabulary
        vocabulary.check(citation)
        if known is None or known.serial is None:
            verdict, serial = Verdict.NEW, self.indexer.learnt
            self.scored.append(len(self.plan.events))
        elif known.labels == _digest(vocabulary.known(citation) or ()):
            self._note(citation, known)
            return Verdict.UNCHANGED
        else:
            verdict, serial = Verdict.CORRECTION, known.serial
        action = PREDICT if self.frozen else ACTIONS[verdict]
        labels = self.indexer.plan(self.plan, action, citation, serial)
        self._log(verdict, citation, Known(citation.version, serial, _digest(labels)), not known)
        return verdict

    def _delete(self, deletion: Deletion, known: Known | None) -> Verdict:
        if known is None or known.serial is None or known.labels == NO_LABELS:
            return Verdict.UNCHANGED
        self.indexer.plan(self.plan, PREDICT if self.frozen else FORGET, deletion, known.serial)
        self._log(Verdict.DELETION, deletion, known._replace(labels=NO_LABELS), False)
        return Verdict.DELETION

    def _note(self, citation: Citation, known: Known) -> None:
        if citation.version > known.version:
            self.changed[int(citation.pmid)] = known._replace(version=citation.version)

    def _log(self, verdict: Verdict, event: Event, known: Known, first: bool) -> None:
        self.position += 1
        self.editions[self.position] = self.indexer.vocabulary.edition
        self.changed[int(event.pmid)] = known
        serial = -1 if known.serial is None else known.serial
        self.entries.append(Entry(self.position, verdict, serial, first, event))
