"""Encode once, pre-train on SQuAD, fine-tune five readers, then learn the ranker on their folds."""

import logging
import random
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from pathlib import Path

import msgspec
import numpy as np
import torch
import xxhash
from filelock import FileLock, Timeout

from streamer.errors import InputError, StateError
from streamer.qa import weights
from streamer.qa.encoder import Encoder, Vectors, batches
from streamer.qa.evidence import Evidence
from streamer.qa.features import Votes
from streamer.qa.folder import (
    FOLDS,
    Folder,
    Outcome,
    Plan,
    read_json,
    reading,
    write_json,
    writing,
)
from streamer.qa.judge import FINALISTS, Judge, rejudge
from streamer.qa.knowledge import Knowledge
from streamer.qa.pretrained import best_device
from streamer.qa.questions import ANSWERED, Question
from streamer.qa.ranker import Ranker, variants
from streamer.qa.reader import Example, Found, Reader, encoder_spans, read, word_features
from streamer.qa.supervision import gold_spans, marks
from streamer.qa.tuning import Rankings, judge_weight, mean_quality, tune

log = logging.getLogger(__name__)

Progress = Callable[[str, float], None]  # A stage's name, and the share of it that is done.

CHUNK = 1000  # Passages in one file of cached vectors.
BATCH_WORDS = 1200
MIN_BATCHES = 16  # In an epoch, so that a small training set is learnt too.
LEARNING_RATE = 2e-3
PRETRAINING_EPOCHS = 2


def train(
    questions: Sequence[Question],
    squad: Sequence[Question],
    knowledge: Knowledge,
    path: Path,
    encoder: str,
    judge: str | None,
    epochs: int,
    progress: Progress = lambda stage, share: None,
) -> Outcome:
    """Trains into a folder, or goes on from where the same run stopped."""
    questions = [q for q in questions if q.type in ANSWERED and q.entries]
    inputs = xxhash.xxh3_128_hexdigest(msgspec.json.encode([questions, squad, knowledge]))
    plan, folder = (
        Plan(_absolute(encoder), judge and _absolute(judge), epochs, inputs),
        Folder(path),
    )
    trainer = Trainer(questions, squad, knowledge, folder, progress)
    path.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(path / "training.lock", timeout=0):
            if folder.plan.exists() and read_json(folder.plan, Plan) != plan:
                raise StateError(
                    f"{path} was trained with other data or options; name a new folder"
                )
            if not folder.outcome.exists():
                frozen, second = Encoder(encoder), Judge(judge) if judge else None
                write_json(folder.plan, plan)
                write_json(folder.knowledge, knowledge)
                write_json(folder.outcome, trainer.run(trainer.encode(frozen), epochs, second))
            for chunk in range(trainer.chunks):
                folder.vectors(chunk).unlink(missing_ok=True)
    except Timeout:
        raise StateError(f"{path}: another training run is using this folder") from None
    return read_json(folder.outcome, Outcome)


def _absolute(model: str) -> str:
    """A hub id as it is; a folder so that it is found from anywhere."""
    return str(Path(model).resolve()) if Path(model).is_dir() else model


class Trainer:
    def __init__(
        self,
        questions: Sequence[Question],
        squad: Sequence[Question],
        knowledge: Knowledge,
        folder: Folder,
        progress: Progress,
    ) -> None:
        self.folder, self.progress = folder, progress
        self.cases = [Evidence(question, knowledge) for question in questions]
        self.general = [Evidence(question, knowledge) for question in squad]
        self.pairs = [(e.body, p) for e in self.cases + self.general for p in e.passages]
        self.chunks = -(-len(self.pairs) // CHUNK)
        self.spans = [gold_spans(evidence) for evidence in self.cases + self.general]
        findable = [bool(spans) for spans in self.spans[: len(self.cases)]]
        if sum(findable) < 2 * FOLDS:
            raise InputError(
                f"training needs {2 * FOLDS} factoid or list questions whose exact answer occurs "
                f"in their snippets, and found {sum(findable)}"
            )
        # Dealt out like cards, so that each fold gets its share of every kind of question.
        order = random.Random(0).sample(range(len(self.cases)), len(self.cases))
        order.sort(key=lambda i: (findable[i], self.cases[i].is_list))
        self.folds = [sorted(order[fold::FOLDS]) for fold in range(FOLDS)]

    def encode(self, encoder: Encoder) -> Iterator[Vectors]:
        """Each passage's vectors, mapped from disk so that they need not fit in memory."""
        for chunk in range(self.chunks):
            pairs, path = (
                self.pairs[chunk * CHUNK : (chunk + 1) * CHUNK],
                self.folder.vectors(chunk),
            )
            if not path.exists():
                log.info("Encoding passages: part %d of %d", chunk + 1, self.chunks)
                self.progress("encoding", chunk / self.chunks)
                with writing(path) as file:
                    np.save(file, np.concatenate(encoder.encode(pairs)))
            with reading(path, ValueError, EOFError):
                rows = np.asarray(np.load(path, mmap_mode="r"))
            yield from np.split(rows, np.cumsum([1 + len(p.words) for _, p in pairs])[:-1])

    def examples(self, vectors: Iterator[Vectors]) -> Iterator[list[Example]]:
        for evidence, spans in zip(self.cases + self.general, self.spans, strict=True):
            # A question with many snippets counts for more, but not in proportion.
            weight = min(1.5, (10 / max(len(evidence.passages), 1)) ** 0.5)
            yield [
                Example(next(vectors), features, [s[1:] for s in spans if s.passage == n], weight)
                for n, features in enumerate(word_features(evidence))
            ]

    def run(self, vectors: Iterator[Vectors], epochs: int, judge: Judge | None = None) -> Outcome:
        examples = list(self.examples(vectors))
        found = self.cross_validate(examples, epochs)
        votes = [(e, Votes(e, found[i]).rank()) for i, e in enumerate(self.cases)]
        reader = tune(votes)
        merits = [mean_quality([votes[i] for i in own], reader.threshold) for own in self.folds]
        reranked = self.rerank(found, [encoder_spans(own) for own in examples[: len(found)]])
        weight, judged = self.weigh(judge, reranked) if judge else (0, reranked)
        return Outcome(int(np.argmax(merits)), reader, tune(reranked), tune(judged), weight)

    def rerank(self, found: dict[int, list[Found]], pointed: list[list[Found]]) -> Rankings:
        """Learns the ranker. Returns each question's ranking by one that did not learn from it."""
        log.info("Learning the ranker's weights")
        lessons, chance = [], random.Random(0)
        for i, evidence in enumerate(self.cases):
            self.progress("ranker", i / len(self.cases))
            lessons.append(list(variants(evidence, found[i], pointed[i], chance)))
        reranked = []
        for fold, own in enumerate(self.folds):
            ranker = Ranker.fit([lesson for i in self._others(fold) for lesson in lessons[i]])
            whole = (lessons[i][0] for i in own)
            reranked += [(evidence, ranker.rank(evidence, table)) for evidence, table, _ in whole]
        weights.save(Ranker.fit([*chain.from_iterable(lessons)]), self.folder.ranker)
        return reranked

    def weigh(self, judge: Judge, rankings: Rankings) -> tuple[float, Rankings]:
        """The judge's weight, and the rankings under it."""
        log.info("Weighing the judge's opinion")
        opinions = {}
        for i, (evidence, ranked) in enumerate(rankings):
            self.progress("judge", i / len(rankings))
            # With no right finalist, every order scores the same.
            if not evidence.is_list and any(marks(evidence, (s for s, _ in ranked[:FINALISTS]))):
                opinions[i] = judge.likelihoods(evidence, ranked)
        weight = judge_weight(rankings, opinions)
        return weight, [
            (evidence, rejudge(ranked, opinions[i], weight) if i in opinions else ranked)
            for i, (evidence, ranked) in enumerate(rankings)
        ]

    def cross_validate(self, examples: list[list[Example]], epochs: int) -> dict[int, list[Found]]:
        """Each question's spans, from the one reader that did not learn from it."""
        width = next(own[0] for own in examples if own).vectors.shape[1]
        torch.manual_seed(0)
        reader, folder, found = Reader(width).to(best_device()), self.folder, {}
        if not folder.pretrained.exists():
            self._fit(reader, examples[len(self.cases) :], PRETRAINING_EPOCHS, "Pre-training")
            weights.save(reader, folder.pretrained)
        for fold, own in enumerate(self.folds):
            if not folder.reader(fold).exists():
                weights.load(reader, folder.pretrained)
                lessons = [examples[i] for i in self._others(fold)]
                self._fit(reader, lessons, epochs, f"Training reader {fold + 1} of {FOLDS}", fold)
                weights.save(reader, folder.reader(fold))
            weights.load(reader, folder.reader(fold))
            found.update({i: read([reader], examples[i]) for i in own})
        return found

    def _others(self, fold: int) -> list[int]:
        return [i for other, own in enumerate(self.folds) if other != fold for i in own]

    def _fit(
        self, reader: Reader, questions: list[list[Example]], epochs: int, stage: str, seed: int = 0
    ) -> None:
        # Where no snippet spells the answer, its absence teaches nothing true.
        examples = [e for own in questions if any(e.answers for e in own) for e in own]
        if not examples:
            return
        log.info("%s on %s passages", stage, f"{len(examples):,}")
        torch.manual_seed(seed)
        words = min(BATCH_WORDS, sum(len(example.features) for example in examples) // MIN_BATCHES)
        steps, shuffle = [], random.Random(seed).shuffle
        for _ in range(epochs):
            shuffle(examples)
            epoch = list(batches([len(example.features) for example in examples], words))
            shuffle(epoch)
            steps += [[examples[i] for i in batch] for batch in epoch]
        optimizer = torch.optim.AdamW(reader.parameters(), weight_decay=0.05, fused=True)
        reader.train()
        for step, batch in enumerate(steps):
            done = (step + 0.5) / len(steps)
            optimizer.param_groups[0]["lr"] = LEARNING_RATE * min(done / 0.1, (1 - done) / 0.9)
            optimizer.zero_grad()
            torch.autograd.backward(reader.loss(batch))
            torch.nn.utils.clip_grad_norm_(reader.parameters(), 3)
            optimizer.step()
            self.progress(stage.lower(), done)
