"""What a member is. Ours work on arrays; `SimpleMember` is the short way to add your own."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Set
from heapq import nlargest
from typing import Any, ClassVar

from streamer.citation import Citation
from streamer.models.batch import FORGET, LEARN, PREDICT, Batch, Ranking, new_ranking
from streamer.models.cut import apply_cut, new_cut
from streamer.settings import ModelSettings

Upstream = Mapping[str, Ranking]


class Member(ABC):
    """Ranks labels for each citation of a batch in turn, and only then learns that citation."""

    # The members whose rankings it reads. They run even if they are not routed to.
    needs: tuple[str, ...] = ()
    # How many columns of evidence its rankings carry.
    evidence: ClassVar[int] = 0
    # Whether it fills in `Batch.trades`, and acts on them itself. The others are spared swaps.
    finds_swaps: ClassVar[bool] = False
    # All that it has learnt, which snapshots save and put back: arrays and plain values, nested
    # in named tuples, tuples or dictionaries.
    memory: Any

    @abstractmethod
    def __init__(self, settings: ModelSettings) -> None: ...

    @abstractmethod
    def run(self, batch: Batch, upstream: Upstream) -> Ranking: ...


class SimpleMember(Member):
    """A member that takes one citation at a time, with labels as descriptor ids.

    It never sees the headings of the citation that it predicts, and its cut is learnt for it.
    """

    width: ClassVar[int] = 64

    def __init__(self, settings: ModelSettings) -> None:
        self._cut = new_cut()

    @abstractmethod
    def predict_proba_one(self, citation: Citation) -> Mapping[str, float]:
        """Scores between 0 and 1 for the labels worth considering."""

    @abstractmethod
    def learn_one(self, citation: Citation, labels: Set[str]) -> None: ...

    @abstractmethod
    def state(self) -> Any:
        """All that it has learnt, as arrays, numbers, strings, lists and dictionaries."""

    @abstractmethod
    def restore(self, state: Any) -> None: ...

    @property
    def memory(self) -> Any:
        return {"cut": self._cut, "own": self.state()}

    @memory.setter
    def memory(self, memory: Any) -> None:
        self._cut = memory["cut"]
        self.restore(memory["own"])

    def run(self, batch: Batch, upstream: Upstream) -> Ranking:
        ranking, vocabulary = new_ranking(len(batch), self.width), batch.vocabulary
        for i, (event, task) in enumerate(zip(batch.events, batch.todo.tasks, strict=True)):
            if task["action"] == FORGET or not isinstance(event, Citation):
                continue
            citation = event.unlabelled()
            if task["action"] in (PREDICT, LEARN):
                scores = self.predict_proba_one(citation).items()
                known = {n: x for key, x in scores if (n := vocabulary.find(key)) is not None}
                top = nlargest(self.width, sorted(known), key=known.__getitem__)
                ranking.sizes[i], ranking.labels[i, : len(top)] = len(top), top
                ranking.scores[i, : len(top)] = [min(1.0, max(0.0, known[n])) for n in top]
            if task["action"] == LEARN:
                labels = batch.todo.labels[task["first"] : task["end"]]
                self.learn_one(citation, {vocabulary.ids[label] for label in labels})
        apply_cut(self._cut, batch.todo, ranking)
        return ranking
