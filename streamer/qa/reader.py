"""FastQA's input features and span layers, with a sigmoid over starts so that lists have many."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from streamer.qa.encoder import SIGNALS, Vectors, batches
from streamer.qa.evidence import Evidence
from streamer.qa.lexicon import Role
from streamer.qa.passages import MAX_ANSWER_WORDS, Span

FEATURES = 10 + len(Role)
HIDDEN = 96
STARTS = 12  # Tried in each passage.
ENDS = 4  # Kept for each start.
NEVER = -1e4
RARELY = -3  # Added to start scores, since few words start an answer.

State = tuple[Tensor, Tensor]  # A vector for each word, and one for the question.


class Example(NamedTuple):
    """One passage as the reader sees it, with the places of its answers if they are known."""

    vectors: Vectors
    features: NDArray[np.float32]
    answers: Sequence[tuple[int, int]] = ()
    weight: float = 1


def word_features(evidence: Evidence) -> list[NDArray[np.float32]]:
    """For each word: is it in the question, what type is the question, and how is it written."""
    spread = Counter(stem for passage in evidence.passages for stem in set(passage.stems) if stem)
    asked = set(evidence.body.stems) - {""}
    found = []
    for passage, roles in zip(evidence.passages, evidence.roles, strict=True):
        starts, ends = np.array(passage.offsets).T
        joined = starts[1:] == ends[:-1]
        columns = [
            [stem in asked for stem in passage.stems],
            np.full(len(roles), evidence.is_list),
            np.full(len(roles), not evidence.is_list),
            np.r_[False, joined],
            np.r_[joined, False],
            [word[0].isupper() for word in passage.words],
            [any(map(str.isupper, word[1:])) for word in passage.words],
            [any(map(str.isdigit, word)) for word in passage.words],
            [evidence.lexicon.rarity(word) * word[0].isalnum() for word in passage.words],
            [max(spread[stem] - 1, 0) / len(evidence.passages) for stem in passage.stems],
            *np.eye(len(Role))[roles].T,
        ]
        found.append(np.array(columns, np.float32).T)
    return found


class Batch(NamedTuple):
    vectors: Tensor  # passages × (1 + words) × width
    features: Tensor  # passages × words × FEATURES
    lengths: Tensor

    @classmethod
    def of(cls, examples: Sequence[Example], device: torch.device) -> "Batch":
        lengths = [len(example.features) for example in examples]
        width = examples[0].vectors.shape[1]
        vectors = np.zeros((len(examples), 1 + max(lengths), width), np.float16)
        features = np.zeros((len(examples), max(lengths), FEATURES), np.float32)
        for row, (example, length) in enumerate(zip(examples, lengths, strict=True)):
            vectors[row, : 1 + length] = example.vectors
            features[row, :length] = example.features
        return cls(*(torch.as_tensor(part, device=device) for part in (vectors, features, lengths)))

    @property
    def real(self) -> Tensor:
        """True for words, false for padding."""
        places = torch.arange(self.features.shape[1], device=self.lengths.device)
        return places < self.lengths[:, None]


class Reader(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.project = nn.Linear(width - SIGNALS, HIDDEN)
        self.annotate = nn.Linear(FEATURES + SIGNALS, HIDDEN)
        self.rightwards = nn.LSTM(HIDDEN, HIDDEN // 2, batch_first=True)
        self.leftwards = nn.LSTM(HIDDEN, HIDDEN // 2, batch_first=True)
        self.start = nn.Sequential(nn.Linear(3 * HIDDEN, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, 1))
        self.end = nn.Sequential(nn.Linear(5 * HIDDEN, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, 1))
        self.length = nn.Parameter(torch.zeros(MAX_ANSWER_WORDS))
        self.dropout = nn.Dropout(0.3)

    def forward(self, batch: Batch) -> State:
        vectors = batch.vectors[..., :-SIGNALS].to(self.project.weight.dtype)
        # One mask a passage, as in FastQA; a mask a word would cost more than all the layers.
        mask = self.dropout(torch.ones_like(vectors[:, :1]))
        projected = self.project(vectors * mask)
        # Scaled to about the size of the other features.
        signals = batch.vectors[:, 1:, -SIGNALS:] / vectors.new_tensor([1, 5, 5])
        features = torch.cat([batch.features, signals], -1)
        words = self.dropout(projected[:, 1:] + self.annotate(features))
        # Turning each passage round within its own length keeps padding out of the states.
        places = torch.arange(words.shape[1], device=words.device)
        turn = ((batch.lengths[:, None] - 1 - places) % words.shape[1])[..., None]
        right = self.rightwards(words)[0]
        left = self.leftwards(words.take_along_dim(turn, 1))[0].take_along_dim(turn, 1)
        return words + torch.cat([right, left], -1), torch.tanh(projected[:, 0])

    def start_scores(self, batch: Batch, state: State) -> Tensor:
        words, question = state
        asked = question[:, None].expand_as(words)
        scores: Tensor = self.start(torch.cat([words, asked, words * asked], -1))[..., 0] + RARELY
        return scores.masked_fill(~batch.real, NEVER)

    def end_scores(self, batch: Batch, state: State, rows: Tensor, starts: Tensor) -> Tensor:
        """For each start, a score for ending 0, 1, 2... words later."""
        words, question = state
        places = starts[:, None] + torch.arange(MAX_ANSWER_WORDS, device=starts.device)
        last = words[rows[:, None], places.clamp(max=words.shape[1] - 1)]
        first, asked = (part[:, None].expand_as(last) for part in (last[:, 0], question[rows]))
        joined = torch.cat([last, first, asked, last * first, last * asked], -1)
        scores: Tensor = self.end(joined)[..., 0] + self.length
        return scores.masked_fill(places >= batch.lengths[rows, None], NEVER)

    def loss(self, examples: Sequence[Example]) -> Tensor:
        device = self.length.device
        batch = Batch.of(examples, device)
        ends = np.zeros((*batch.features.shape[:2], MAX_ANSWER_WORDS), bool)
        for row, example in enumerate(examples):
            for start, end in example.answers:
                ends[row, start, end - start] = True
        right = torch.as_tensor(ends, device=device)
        weights = torch.tensor([example.weight for example in examples], device=device)
        state = self(batch)
        start_loss = nn.functional.binary_cross_entropy_with_logits(
            self.start_scores(batch, state), right.any(-1).float(), reduction="none"
        )
        rows, starts = right.any(-1).nonzero(as_tuple=True)
        end_scores = self.end_scores(batch, state, rows, starts).log_softmax(-1)
        end_loss = -end_scores.masked_fill(~right[rows, starts], NEVER).logsumexp(-1)
        return (start_loss.sum(1) @ weights + end_loss @ weights[rows]) / len(examples)


class Found(NamedTuple):
    """A span, the probability that an answer starts there, and that it then ends there."""

    span: Span
    start: float
    end: float

    @property
    def chance(self) -> float:
        return self.start * self.end


@torch.inference_mode()
def read(readers: Sequence[Reader], examples: Sequence[Example]) -> list[Found]:
    """The likely spans in one question's passages. Scores are averaged before the activations."""
    found = []
    for numbers in batches([len(example.features) for example in examples], 4096):
        batch = Batch.of([examples[i] for i in numbers], readers[0].length.device)
        states = [(reader, reader.eval()(batch)) for reader in readers]
        scores = torch.stack([reader.start_scores(batch, state) for reader, state in states])
        chances = scores.mean(0).sigmoid()
        best = chances.topk(min(STARTS, chances.shape[1])).values
        # A passage's best start is always tried, so that a question always gets an answer.
        floor = best[:, -1:].clamp(min=0.003).minimum(best[:, :1])
        rows, starts = ((chances >= floor) & batch.real).nonzero(as_tuple=True)
        scores = torch.stack([r.end_scores(batch, state, rows, starts) for r, state in states])
        ends = scores.mean(0).softmax(-1).topk(ENDS)
        columns = (rows, starts, chances[rows, starts], ends.indices, ends.values)
        for row, start, chance, lengths, shares in zip(*(c.tolist() for c in columns), strict=True):
            found += [
                Found(Span(numbers[row], start, start + length), chance, share)
                for length, share in zip(lengths, shares, strict=True)
                if share > 0.01
            ]
    return found


def encoder_spans(examples: Sequence[Example]) -> list[Found]:
    """What the encoder's own span layer picks in each passage, if it has one."""
    found = []
    for number, example in enumerate(examples):
        scores = torch.from_numpy(example.vectors[1:, -2:].astype(np.float32))
        if scores.any():
            starts, ends = scores.softmax(0).T
            chances = torch.outer(starts, ends).triu().tril(MAX_ANSWER_WORDS - 1)
            found += [
                Found(Span(number, start, end), float(starts[start]), float(ends[end]))
                for start, end in (chances > 0.01).nonzero().tolist()
            ]
    return found
