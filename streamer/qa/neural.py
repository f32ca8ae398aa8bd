"""The three systems that need a trained model."""

from collections.abc import Iterator, Sequence
from itertools import islice

from streamer.qa import weights
from streamer.qa.answers import Scored
from streamer.qa.encoder import Encoder
from streamer.qa.evidence import Evidence
from streamer.qa.features import Votes, tabulate
from streamer.qa.folder import FOLDS, Folder, Outcome, Plan, read_json
from streamer.qa.ranker import Ranker
from streamer.qa.reader import Example, Reader, encoder_spans, read, word_features
from streamer.qa.system import System


class Model:
    def __init__(self, folder: Folder) -> None:
        self.outcome = read_json(folder.trained().outcome, Outcome)
        self.encoder = Encoder(read_json(folder.plan, Plan).encoder)
        self.readers = [
            weights.load(Reader(self.encoder.width), folder.reader(fold)).to(self.encoder.device)
            for fold in range(FOLDS)
        ]
        self.ranker = weights.load(Ranker(), folder.ranker)

    def examples(self, cases: Sequence[Evidence]) -> Iterator[list[Example]]:
        """Each question's passages. Many questions are encoded at once, to fill the batches."""
        vectors = iter(self.encoder.encode([(e.body, p) for e in cases for p in e.passages]))
        for evidence in cases:
            own = islice(vectors, len(evidence.passages))
            yield [Example(*parts) for parts in zip(own, word_features(evidence), strict=True)]

    def rank(self, system: System, evidence: Evidence, examples: list[Example]) -> list[Scored]:
        single = [self.readers[self.outcome.best_fold]]
        found = read(single if system is System.SINGLE else self.readers, examples)
        if system is System.COMBINED:
            return self.ranker.rank(evidence, tabulate(evidence, found, encoder_spans(examples)))
        return Votes(evidence, found).rank()

    def threshold(self, system: System) -> float:
        outcome = self.outcome
        return (outcome.combined if system is System.COMBINED else outcome.reader).threshold
