"""Word vectors from a frozen pretrained encoder, which reads a question and a passage together."""

from collections.abc import Iterator, Sequence

import numpy as np
import tokenizers
import torch
import transformers
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import normalize

from streamer.qa.passages import Passage
from streamer.qa.pretrained import best_device, fastest_dtype, loading

Pair = tuple[Passage, Passage]
Vectors = NDArray[np.float16]

BATCH_TOKENS = {"cpu": 512, "cuda": 8192}  # A processor is fastest while a batch fits its cache.
MAX_TOKENS = 384
SIGNALS = 3


class Encoder:
    """Gives each passage one row for its question and then one row a word.

    A row joins a middle layer, which knows what a word is, to the top one, which in a model tuned
    on SQuAD knows whether it answers. The last SIGNALS columns are FastQA's weighted
    word-in-question, and the model's own start and end scores (zero if it has no span layer).
    """

    def __init__(self, name: str) -> None:
        self.device = best_device()
        with loading("encoder", name):
            config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
            if config.is_encoder_decoder:
                raise ValueError("it has a decoder; name a BERT-like model")
            self.points = "ForQuestionAnswering" in str(config.architectures)
            kind = (
                transformers.AutoModelForQuestionAnswering
                if self.points
                else transformers.AutoModel
            )
            model = kind.from_pretrained(name, dtype=fastest_dtype())
            self.tokenizer = transformers.AutoTokenizer.from_pretrained(name)
            if self.tokenizer.pad_token is None:
                raise ValueError("its tokenizer cannot pad; name a BERT-like model")
        self.model = model.to(self.device).eval()
        self.layers = (config.num_hidden_layers // 2, config.num_hidden_layers)
        self.limit = min(MAX_TOKENS, config.max_position_embeddings - 2)
        self.width: int = len(self.layers) * config.hidden_size + SIGNALS

    def encode(self, pairs: Sequence[Pair]) -> list[Vectors]:
        if not pairs:
            return []
        questions, passages = ([pair[side].text for pair in pairs] for side in (0, 1))
        pieces = self.tokenizer(questions, passages, truncation=True, max_length=self.limit)
        found: dict[int, Vectors] = {}
        lengths = [len(ids) for ids in pieces["input_ids"]]
        for batch in batches(lengths, BATCH_TOKENS[self.device.type]):
            inputs = {name: [values[i] for i in batch] for name, values in pieces.items()}
            padded = self.tokenizer.pad(inputs, padding_side="right", return_tensors="pt")
            with torch.inference_mode():
                output = self.model(**padded.to(self.device), output_hidden_states=True)
            states = torch.cat([output.hidden_states[layer] for layer in self.layers], -1)
            scores = torch.zeros(*states.shape[:2], 2)
            if self.points:
                scores = torch.stack([output.start_logits, output.end_logits], -1)
            parts = [part.float().cpu() for part in (output.hidden_states[0], states, scores)]
            for i, *tokens in zip(batch, *parts, strict=True):
                found[i] = _pool(pairs[i], pieces.encodings[i], *tokens)
        return [found[i] for i in range(len(pairs))]


def _pool(
    pair: Pair, encoding: tokenizers.Encoding, embeddings: Tensor, states: Tensor, scores: Tensor
) -> Vectors:
    """From pieces to words: each word is the mean of its first and last piece."""
    asked, read = (_pieces(encoding, side, text) for side, text in enumerate(pair))
    # The input embeddings say how alike two words are out of context.
    question, words = (normalize(embeddings[ends].mean(0)) for ends in (asked, read))
    rows = torch.zeros(1 + len(words), states.shape[1] + SIGNALS)
    rows[0, :-SIGNALS] = states[asked].mean((0, 1))
    rows[1:, :-SIGNALS] = states[read].mean(0)
    rows[1:, -3] = torch.softmax(10 * question @ words.T, dim=1).sum(0).clamp(max=2)
    rows[1:, -2], rows[1:, -1] = scores[read[0], 0], scores[read[1], 1]
    return rows.half().numpy()


def _pieces(encoding: tokenizers.Encoding, side: int, text: Passage) -> Tensor:
    """The places of each word's first and last piece. A word with none gets the leading token."""
    places = np.flatnonzero([owner == side for owner in encoding.sequence_ids])
    offsets = np.array(encoding.offsets)[places]
    starts, ends = np.array(text.offsets or [(0, 0)]).T
    first = np.searchsorted(offsets[:, 1], starts, side="right")
    last = np.searchsorted(offsets[:, 0], ends, side="left") - 1
    return torch.from_numpy(np.r_[places, 0][np.where(first <= last, [first, last], -1)])


def batches(lengths: Sequence[int], budget: int) -> Iterator[list[int]]:
    """Indices in batches of like length, each within `budget` once padded."""
    batch: list[int] = []
    for i in sorted(range(len(lengths)), key=lengths.__getitem__):
        if batch and (len(batch) + 1) * lengths[i] > budget:
            yield batch
            batch = []
        batch.append(i)
    if batch:
        yield batch
