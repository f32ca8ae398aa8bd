"""Events in; learning and predictions out. Replay and the services drive this one engine."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from time import monotonic
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from streamer.citation import Event, Prediction
from streamer.errors import InputError, StateError
from streamer.intake import ACTIONS, Intake
from streamer.mesh.descriptor import Descriptor
from streamer.mesh.vocabulary import Changes
from streamer.models import members, mule
from streamer.models.indexer import Indexer, Pending, Plan, Result
from streamer.models.kernels import Array
from streamer.models.marks import Marks
from streamer.monitoring.alarms import Alarm
from streamer.settings import Settings
from streamer.store import history
from streamer.store.journal import Entry, Journal, Verdict
from streamer.store.state import State

if TYPE_CHECKING:
    from streamer.monitoring.monitor import Monitor

log = logging.getLogger(__name__)

# The most events that go to the members at once.
STRIDE = 2_000
# A snapshot is due once recovery would have this much to relearn.
RELEARNING_SECONDS = 30
# A published prediction waits this many citations for its headings: two years of MEDLINE.
PATIENCE = 2_500_000


@dataclass
class Stride:
    """What came of a run of events under one routing."""

    entries: list[Entry]
    result: Result
    scored: Sequence[int]  # The rows of `result` with new citations.
    marks: Marks  # Their validation rows.
    trades: Array  # For each: two labels that it proved swapped, or else zeros.
    # For each: labels right, predicted and true as published, or zeros if it was not.
    published: Array
    publishing: Sequence[int] = ()  # The rows of `result` to publish.
    # By place in the log, unless MULE's are published now: the labels published earlier, or None.
    earlier: dict[int, bytes | None] = field(default_factory=dict)

    def predictions(self) -> Iterator[Prediction]:
        return self.result.predictions(self.publishing)


@dataclass
class Outcome:
    strides: list[Stride] = field(default_factory=list)
    verdicts: Counter[Verdict] = field(default_factory=Counter)
    refused: list[tuple[int, str]] = field(default_factory=list)  # Which events, and why.
    alarms: list[Alarm] = field(default_factory=list)


class Engine:
    """Opens a state at its last committed event. A reader's engine only predicts."""

    def __init__(self, settings: Settings, *, write: bool = True) -> None:
        if write and "members" in settings.chosen():
            members.check(settings.members)  # Before a new state records them.
        self.frozen = False
        self.unsaved_seconds = 0.0  # About how long recovery would take.
        self.position = self.saved_position = 0
        self._ahead = False  # Of the log: the model has taken events that are not committed.
        self._frozen_journal: Journal | None = None
        with ExitStack() as stack:
            self.state = stack.enter_context(State(settings, write=write))
            self.settings = self.state.model_settings
            self._recover(write)
            self._stack = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._stack.close()

    @contextmanager
    def transaction(self) -> Iterator[Journal]:
        """All that is done inside commits together. After a failure, open a new engine."""
        if self._frozen_journal:
            yield self._frozen_journal
            return
        if self._ahead:
            raise StateError("the model is ahead of its log after a failure; open it again")
        started = monotonic()
        with self.state.transaction() as journal:
            yield journal
        if self._ahead:
            self.unsaved_seconds += monotonic() - started
        self._ahead = False

    def process(
        self,
        journal: Journal,
        events: Sequence[Event],
        *,
        publish: bool = False,
        meanwhile: Callable[[], object] = lambda: None,
    ) -> Outcome:
        """Tests and then trains on events. With `publish`, it also does a predictor's work.

        The members go on from one stride to the next while this thread sorts the events of the
        following one, records the one before, and calls `meanwhile`.
        """
        outcome, done, self._ahead = Outcome(), 0, True
        result: Pending | None = None
        finish: Callable[[], None] | None = None
        while done < len(events):
            run = events[done : done + STRIDE]
            known = journal.known({int(event.pmid) for event in run})
            intake = Intake(self.indexer, self.position, known, publish, self.frozen)
            due = self._routing_due()
            for event in run:
                try:
                    intake.take(event)
                except InputError as error:
                    outcome.refused.append((done, str(error)))
                done += 1
                if self.indexer.learnt == due:
                    break
            result, learnt = self.indexer.start(intake.plan, result), self.indexer.learnt
            self.position = intake.position
            if finish:
                finish()
            finish = partial(self._finish, journal, intake, result, learnt, due, outcome)
            self._append(journal, intake.entries)
            journal.remember(intake.changed, intake.known)
            meanwhile()
        if finish:
            finish()
        return outcome

    def load_mesh(self, journal: Journal, release: Sequence[Descriptor]) -> Changes | None:
        """Moves to a MeSH release, as a logged event. The one in force changes nothing."""
        if self.indexer.vocabulary.holds(release):
            return None
        changes, self._ahead = self.indexer.load_mesh(release), True
        self.position += 1
        self._append(journal, [Entry(self.position, Verdict.MESH, -1, False, release)])
        history.rename_labels(journal.connection, self.indexer.vocabulary)
        return changes

    def record_published(self, journal: Journal, predictions: Sequence[Prediction]) -> None:
        """Keeps what predictors published first for each PMID, to score when its headings come."""
        pmids = {int(prediction.pmid) for prediction in predictions}
        late, added = {*journal.learnt(pmids), *journal.published(pmids)}, dict[int, bytes]()
        for prediction in predictions:
            if int(prediction.pmid) not in late:
                found = (self.indexer.vocabulary.find(label.id) for label in prediction.labels)
                labels = np.array([label for label in found if label is not None], "<u2")
                added.setdefault(int(prediction.pmid), labels.tobytes())
        journal.publish(added, (), self.seen)

    def checkpoint(self) -> None:
        """Writes a snapshot, if anything has been logged since the last."""
        if self.frozen or self.position == self.saved_position:
            return
        if self._ahead:
            raise StateError("the model is ahead of its log, so it cannot be saved")
        self.write_history()
        if self.state.durable:
            self.state.save(self.position, self.indexer.learnt, self.memory())
        else:
            with self.state.transaction() as journal:
                self.state.prune(journal, self.position, self.indexer.learnt)
        self.saved_position, self.unsaved_seconds = self.position, 0.0

    def write_history(self) -> None:
        """Brings the histories up to the last citation, and not only to the last full window."""
        if self.monitor:
            unfinished = self.monitor.unfinished(self.indexer.vocabulary)
            with self.transaction() as journal:
                history.catch_up(journal.connection, unfinished, self.indexer.vocabulary)

    def checkpoint_if_due(self) -> None:
        if self.unsaved_seconds > RELEARNING_SECONDS:
            self.checkpoint()

    def freeze(self) -> None:
        """From now on citations are scored but not learnt, and the state does not change."""
        self.checkpoint()
        connection = self._stack.enter_context(self.state.database.engine.connect())
        self.frozen, self._frozen_journal = True, Journal(connection)  # It is never committed.

    def rewind(self, journal: Journal) -> None:
        """Recovers anew, inside a transaction that has cut the log and its snapshots short."""
        self._recover(True, journal)
        self._ahead = True

    def memory(self) -> dict[str, Any]:
        watched = self.monitor and self.monitor.state()
        return {"seen": self.seen, "indexer": self.indexer.state(), "monitor": watched}

    def _finish(
        self,
        journal: Journal,
        intake: Intake,
        result: Pending,
        learnt: int,
        due: int,
        out: Outcome,
    ) -> None:
        """The members may be past `learnt` by now. They do not depend on anything done here."""
        stride = self._score(intake.entries, result(), intake.scored)
        if not self.frozen:
            journal.extend_buffer(learnt - len(intake.scored), stride.marks.pack())
        self._settle(journal, intake, stride)
        out.strides.append(stride)
        out.alarms += self._watch(journal, stride, intake.editions)
        out.verdicts += intake.verdicts
        if learnt == due:
            self._record_routing(journal, learnt, self._route(journal, learnt))

    def _score(self, entries: list[Entry], result: Result, scored: Sequence[int]) -> Stride:
        wanted = np.zeros(len(result.todo.tasks), np.bool_)
        wanted[list(scored)] = True
        self.seen += sum(entry.first for entry in entries)
        marks, published = result.marks(wanted), np.zeros((len(scored), 3), np.int32)
        trades = np.concatenate([batch.trades for batch in result.batches])[wanted]
        result.batches = []  # They are large, and a stride lives until its transaction ends.
        return Stride(entries, result, scored, marks, trades, published)

    def _watch(self, journal: Journal, stride: Stride, editions: dict[int, int]) -> list[Alarm]:
        assert self.monitor
        records = self.monitor.add(
            stride.entries, stride.marks, stride.earlier, self.indexer, stride.trades, editions
        )
        history.write(journal.connection, records, self.indexer.vocabulary)
        if self.state.durable and not self.frozen:
            history.settle(journal.connection, stride.earlier)
        return records.alarms

    def _append(self, journal: Journal, entries: Sequence[Entry]) -> None:
        if self.state.durable and not self.frozen:
            journal.append(entries)

    def _settle(self, journal: Journal, intake: Intake, stride: Stride) -> None:
        """Scores first predictions whose headings have come, and keeps those still waiting."""
        events, (tasks, labels) = intake.plan.events, stride.result.todo
        stored = journal.published({int(event.pmid) for event in events})
        said, added, publishing = stride.result.published, dict[int, bytes](), list(intake.asked)
        starts = np.searchsorted(said.rows, np.arange(len(events) + 1)).tolist()
        packed = said.labels.astype("<u2").tobytes()
        for row in intake.waiting:
            if (pmid := int(events[row].pmid)) not in stored:
                added.setdefault(pmid, packed[2 * starts[row] : 2 * starts[row + 1]])
        settled, direct = [], []
        places = [entry.position for entry in stride.entries if entry.verdict == Verdict.NEW]
        for k, row in enumerate(intake.scored):
            pmid = int(events[row].pmid)
            first = added.pop(pmid, stored.get(pmid))
            if first is not None or not intake.publish:
                stride.earlier[places[k]] = first
            if first is not None:
                predicted = np.frombuffer(first, "<u2").tolist()
                true = labels[tasks[row]["first"] : tasks[row]["end"]].tolist()
                stride.published[k] = len({*predicted} & {*true}), len(predicted), len(true)
                settled += [pmid] * (pmid in stored)
            elif intake.publish:
                direct.append(k)
                publishing.append(row)
        if direct:
            stride.published[direct] = stride.marks.counts(0)[direct, 0]
        stride.publishing = sorted(publishing)
        journal.publish(added, settled, self.seen)

    def _routing_due(self) -> int:
        return mule.next_routing(self.indexer.learnt, self.settings.mule_period)

    def _route(self, journal: Journal, learnt: int) -> mule.Routing:
        """Recomputes the routing. Returns the one before."""
        before, rows = self.indexer.routing, journal.buffer(learnt, self.settings.mule_buffer)
        self.indexer.routing = mule.route(Marks.unpack(rows), self.settings)
        return before

    def _record_routing(self, journal: Journal, learnt: int, before: mule.Routing) -> None:
        routing, vocabulary, names = (
            self.indexer.routing,
            self.indexer.vocabulary,
            self.settings.members,
        )
        old = {label: member for label, member, *_ in before.moves.tolist()}
        changes = {
            label: (names[member], gain, p)
            for label, member, gain, p in routing.moves.tolist()
            if old.pop(label, None) != member
        }
        rows = [
            (vocabulary.ids[label], vocabulary.names[label], *change)
            for label, change in (changes | dict.fromkeys(old, (None, None, None))).items()
        ]
        journal.add_routing(learnt, names[routing.baseline], len(routing.moves), rows)
        journal.expire(self.seen - PATIENCE)

    def _recover(self, write: bool, within: Journal | None = None) -> None:
        """Loads the newest sound snapshot, and relearns the log after it."""
        self.indexer, self.seen = Indexer(self.settings), 0
        with nullcontext(within) if within else self.state.transaction() as journal:
            self.position, memory = self.state.newest(journal)
            self.saved_position, behind = self.position, journal.last_position() - self.position
            if memory:
                self.seen = memory["seen"]
                self.indexer.restore(memory["indexer"], learning=write or behind > 0)
            self.monitor = _monitor(self.settings.members, memory) if write else None
            if behind > 0:
                log.info("relearning the %s events since the last snapshot", f"{behind:,}")
            started = monotonic()
            while entries := journal.entries(self.position, STRIDE):
                self._relearn(journal, entries)
            self.unsaved_seconds = monotonic() - started

    def _relearn(self, journal: Journal, entries: list[Entry]) -> None:
        """Goes through logged events, as far as the next routing or change of vocabulary."""
        if entries[0].position != self.position + 1:
            raise StateError(f"{self.state.database.name}: the log has a gap after {self.position}")
        if entries[0].verdict == Verdict.MESH:
            self.indexer.load_mesh(entries[0].event)
            self.position += 1
            return
        plan, taken, scored, due = Plan(), [], [], self._routing_due()
        for entry in entries:
            if entry.verdict == Verdict.MESH or self.indexer.learnt == due:
                break
            taken.append(entry)
            if entry.verdict == Verdict.NEW:
                scored.append(len(plan.events))
            if entry.verdict in ACTIONS:
                self.indexer.plan(plan, ACTIONS[entry.verdict], entry.event, entry.serial)
        stride = self._score(taken, self.indexer.run(plan), scored)
        if self.monitor:
            earlier = history.settled_after(journal.connection, self.position, len(taken))
            self.monitor.add(taken, stride.marks, earlier, self.indexer, stride.trades, {})
        self.position = taken[-1].position
        if self.indexer.learnt == due:
            self._route(journal, due)


def _monitor(members: tuple[str, ...], memory: Any) -> "Monitor":
    from streamer.monitoring.monitor import Monitor  # Predicting has no need of it.

    monitor = Monitor(members)
    if memory:
        monitor.restore(memory["monitor"])
    return monitor
