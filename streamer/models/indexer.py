"""The vocabulary, the features, the members and their routing, as one model."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from streamer.citation import Citation, Event, Heading, Prediction
from streamer.errors import SettingsError
from streamer.mesh.descriptor import Descriptor
from streamer.mesh.vocabulary import MAX_LABELS, Changes, Vocabulary
from streamer.models import members, mule
from streamer.models.batch import LEARN, PREDICT, TASK, Batch, Ranking, Tasks, joined, plain
from streamer.models.features import documents
from streamer.models.kernels import Array
from streamer.models.lexicon import new_lexicon, plant_tree, with_terms
from streamer.models.marks import Marks, Picks, picks
from streamer.models.meanings import Meanings, Spell, run_through, spells
from streamer.models.member import Member
from streamer.models.memory import revived, trimmed
from streamer.models.succession import redirected
from streamer.settings import MEMBERS, ModelSettings

# Members hand on their work in chunks of this many citations, and so run side by side.
CHUNK = 200


@dataclass
class Plan:
    """Events to go through in order, with what to do for each. `Indexer.plan` adds to it."""

    events: list[Event] = field(default_factory=list)
    tasks: list[tuple[int, int, int, int, int]] = field(default_factory=list)
    labels: list[int] = field(default_factory=list)
    new_names: list[tuple[int, str, int]] = field(default_factory=list)
    # The vocabulary's, at each event. A prediction must not show an id that came later.
    editions: list[int] = field(default_factory=list)


@dataclass
class Result:
    """What the members said of each event in a plan, before they learnt it."""

    indexer: "Indexer"
    events: list[Event]
    batches: list[Batch]
    todo: Tasks
    rankings: dict[str, Ranking]
    routing: mule.Routing
    editions: list[int]

    @cached_property
    def published(self) -> Picks:
        return mule.combine(self.routing, self._routed, self.rankings.get("fused"))

    def marks(self, wanted: Array) -> Marks:
        tasks, labels = self.todo
        rows = np.repeat(np.arange(len(tasks)), tasks["end"] - tasks["first"])
        truth = Picks(rows, labels, np.ones(len(labels)))
        return Marks.of([truth, self.published, *map(picks, self._routed)], wanted)

    def predictions(self, rows: Sequence[int], member: str = "mule") -> Iterator[Prediction]:
        vocabulary, names = self.indexer.vocabulary, self.indexer.settings.members
        if member == "mule":
            said = self.published
            by = [names[n] for n in self.routing.routes[said.labels].tolist()]
        else:
            said = picks(self.rankings[member])
            by = [member] * len(said.labels)
        labels, scores = said.labels.tolist(), said.scores.astype(float).round(4).tolist()
        starts = np.searchsorted(said.rows, np.arange(len(self.todo.tasks) + 1)).tolist()
        events, learnt = self.events, self.todo.tasks["learnt"].tolist()
        for row in rows:
            former = vocabulary.formerly(self.editions[row])
            headings = [
                Heading(*(former.get(labels[k]) or vocabulary.heading(labels[k])), scores[k], by[k])
                for k in range(starts[row], starts[row + 1])
            ]
            yield Prediction(events[row].pmid, learnt[row], headings)

    @property
    def _routed(self) -> list[Ranking]:
        return [self.rankings[name] for name in self.indexer.settings.members]


# Waits for the members, and gives their result under the routing of that moment.
Pending = Callable[[], Result]


class Indexer:
    """Predicting changes nothing, so threads may share an indexer that is not learning."""

    def __init__(self, settings: ModelSettings) -> None:
        self.settings = settings
        self.learnt = 0
        self.vocabulary = Vocabulary()
        self.lexicon = new_lexicon()
        self.frequencies = np.zeros(settings.features, np.float32)
        self.members = members.build(settings)
        self.routing = mule.first_routing(settings)
        self.meanings = Meanings()
        # One thread each keeps every member's citations in order.
        self._threads = {
            name: ThreadPoolExecutor(1, initializer=None if name == "fused" else _give_way)
            for name in ("features", *self.members)
        }

    def predict(self, citations: Sequence[Citation], member: str = "mule") -> list[Prediction]:
        if member not in ("mule", *self.members):
            known = ", ".join(("mule", *self.members))
            raise SettingsError(f"this model has no member {member!r}, but {known}")
        return list(self.rank(citations).predictions(range(len(citations)), member))

    def rank(self, citations: Sequence[Citation]) -> Result:
        tasks = [(PREDICT, self.learnt, 0, 0, 0)] * len(citations)
        editions = [self.vocabulary.edition] * len(citations)
        return self.run(Plan(list(citations), tasks, editions=editions))

    def plan(self, plan: Plan, action: int, event: Event, serial: int = 0) -> Sequence[int]:
        """Adds an event to a plan, and numbers its labels, which it returns.

        `serial` says where a corrected or deleted citation was learnt. A plan must be `run`
        before the model is saved or used.
        """
        labels: list[int] = []
        first = len(plan.labels)
        if isinstance(event, Citation) and event.labelled:
            labels, names = self.vocabulary.admit(event)
            plan.labels += self.vocabulary.current(labels)
            # A citation's own headings must not be found in its text.
            plan.new_names += [(label, name, self.learnt + 1) for label, name in names]
        serial = self.learnt if action == LEARN else serial
        plan.events.append(event)
        plan.editions.append(self.vocabulary.edition)
        plan.tasks.append((action, self.learnt, serial, first, len(plan.labels)))
        self.learnt += action == LEARN
        return labels

    def run(self, plan: Plan) -> Result:
        return self.start(plan)()

    def start(self, plan: Plan, earlier: Pending | None = None) -> Pending:
        """Hands the members a plan, while they may still be busy with an `earlier` one."""
        todo = Tasks(np.array(plan.tasks, TASK), np.array(plan.labels, np.int32))
        cuts = list(pairwise([*range(0, max(len(plan.events), 1), CHUNK), len(plan.events)]))
        submit = self._submit if len(cuts) > 1 else _at_once
        if earlier and (plan.new_names or len(cuts) == 1):
            earlier()  # This thread is about to touch what they use.
        if plan.new_names:
            self.lexicon = with_terms(self.lexicon, *zip(*plan.new_names, strict=True))
        batches, chunks = [], []
        for start, end in cuts:
            part = todo._replace(tasks=todo.tasks[start:end])
            batches.append(submit("features", self._batch, plan.events[start:end], part))
            batch, ranked, known = batches[-1], dict[str, Future[Ranking]](), _UNSWAPPED
            for name, member in self.members.items():
                ranked[name] = submit(name, self._ranking, member, batch, known, ranked)
                if member.finds_swaps:
                    known = submit(name, self._follow_trades, batch)
            chunks.append(ranked)
        if self.members.keys() - MEMBERS:
            wait(ranked.values())  # A user's member reads the vocabulary, which planning changes.

        @cache
        def result() -> Result:
            rankings = {
                name: joined(plain(chunk[name].result()) for chunk in chunks)
                for name in self.members
            }
            known.result()
            done = [batch.result() for batch in batches]
            return Result(self, plan.events, done, todo, rankings, self.routing, plan.editions)

        return result

    def load_mesh(self, release: Sequence[Descriptor]) -> Changes:
        vocabulary = self.vocabulary
        changes = vocabulary.load(release)
        labels = [vocabulary.number(descriptor.id) for descriptor in release]
        owners: list[int] = []
        terms: list[str] = []
        for label, descriptor in zip(labels, release, strict=True):
            terms += (descriptor.name, *descriptor.terms)
            owners += [label] * (1 + len(descriptor.terms))
        for label in sorted(set(range(len(vocabulary))) - {*labels, *vocabulary.successors}):
            terms.append(vocabulary.names[label])
            owners.append(label)
        self.lexicon = with_terms(new_lexicon(), owners, terms, [0] * len(terms))
        plant_tree(self.lexicon, labels, release)
        self.__dict__.pop("_successors", None)
        return changes

    def state(self) -> dict[str, Any]:
        return {
            "learnt": self.learnt,
            "vocabulary": self.vocabulary.state(),
            "meanings": list(self.meanings.pairs.items()),
            "shared": (self.frequencies, self.lexicon, self.routing),
            "members": {name: trimmed(member.memory) for name, member in self.members.items()},
        }

    def restore(self, state: dict[str, Any], *, learning: bool) -> None:
        self.learnt = state["learnt"]
        self.vocabulary.restore(state["vocabulary"])
        self.meanings = Meanings(state["meanings"])
        shared = (self.frequencies, self.lexicon, self.routing)
        self.frequencies, self.lexicon, self.routing = revived(
            shared, state["shared"], learning=learning
        )
        for name, member in self.members.items():
            member.memory = revived(member.memory, state["members"][name], learning=learning)

    @cached_property
    def _successors(self) -> Array:
        successors = np.arange(MAX_LABELS, dtype=np.int32)
        successors[list(self.vocabulary.successors)] = list(self.vocabulary.successors.values())
        return successors

    def _submit(self, name: str, work: Callable[..., Any], *arguments: Any) -> Future[Any]:
        return self._threads[name].submit(work, *arguments)

    def _batch(self, events: list[Event], todo: Tasks) -> Batch:
        vectors = documents(self.frequencies, self.lexicon, events, todo)
        trades = np.zeros((len(events), 2), np.int32)
        return Batch(events, todo, vectors, self.lexicon, self.vocabulary, trades)

    def _ranking(
        self,
        member: Member,
        batch: Future[Batch],
        known: Future[list[Spell]],
        others: dict[str, Future[Ranking]],
    ) -> Ranking:
        upstream = {need: others[need].result() for need in member.needs}
        ranking = run_through(known.result(), member, batch.result(), upstream)
        return redirected(ranking, self._successors) if self.vocabulary.successors else ranking

    def _follow_trades(self, batch: Future[Batch]) -> list[Spell]:
        found = list(spells(batch.result(), self.meanings))
        self.meanings = found[-1].meanings
        return found


def _give_way() -> None:
    """`fused` is last and slowest. With only a fair share of the cores, it would finish alone."""
    if sys.platform == "linux":  # Elsewhere a priority is the whole process's.
        os.nice(5)


def _at_once(_: str, work: Callable[..., Any], *arguments: Any) -> Future[Any]:
    """Waking threads would take longer than a few citations do."""
    done: Future[Any] = Future()
    done.set_result(work(*arguments))
    return done


_UNSWAPPED = _at_once("", lambda: [Spell(0, Meanings())])
