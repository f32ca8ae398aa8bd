"""The three systems that need a trained model."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice

from streamer.qa import weights
from streamer.qa.answers import Scored
from streamer.qa.encoder import Encoder
from streamer.qa.evidence import Evidence
from streamer.qa.features import Votes, tabulate
from streamer.qa.folder import FOLDS, Folder, Outcome, Plan, read_json
from streamer.qa.judge import Judge, rejudge
from streamer.qa.ranker import Ranker
from streamer.qa.reader import Example, Reader, encoder_spans, read, word_features
from streamer.qa.system import System


class Model:
    def __init__(self, folder: Folder) -> None:
        self.outcome = read_json(folder.trained().outcome, Outcome)
        self.plan = read_json(folder.plan, Plan)
        self.encoder = Encoder(self.plan.encoder)
        self.readers = [
            weights.load(Reader(self.encoder.width), folder.reader(fold)).to(self.encoder.device)
            for fold in range(FOLDS)
        ]
        self.ranker = weights.load(Ranker(), folder.ranker)

    @cached_property
    def judge(self) -> Judge | None:
        return Judge(self.plan.judge) if self.plan.judge and self.outcome.judge_weight else None

    def examples(self, cases: Sequence[Evidence]) -> Iterator[list[Example]]:
        """Each question's passages. Many questions are encoded at once, to fill the batches."""
        vectors = iter(self.encoder.encode([(e.body, p) for e in cases for p in e.passages]))
        for evidence in cases:
            own = islice(vectors, len(evidence.passages))
            yield [Example(*parts) for parts in zip(own, word_features(evidence), strict=True)]

    def rank(self, system: System, evidence: Evidence, examples: list[Example]) -> list[Scored]:
        single = [self.readers[self.outcome.best_fold]]
        found = read(single if system is System.SINGLE else self.readers, examples)
        if system is not System.COMBINED:
            return Votes(evidence, found).rank()
        ranked = self.ranker.rank(evidence, tabulate(evidence, found, encoder_spans(examples)))
        if evidence.is_list or not ranked or not self.judge:
            return ranked
        return rejudge(ranked, self.judge.likelihoods(evidence, ranked), self.outcome.judge_weight)

    def threshold(self, system: System) -> float:
        outcome = self.outcome
        return (outcome.combined if system is System.COMBINED else outcome.reader).threshold
