"""A second opinion on a factoid's best candidates: how likely a language model is to give each."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import softmax
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from streamer.qa.answers import Scored
from streamer.qa.evidence import Evidence
from streamer.qa.pretrained import best_device, fastest_dtype, loading

FINALISTS = 8
CONTEXT_WORDS = 280
MAX_CHARACTERS = 2500  # Words can be of any length.


class Judge:
    """A frozen text-to-text model. Unlike the readers, it sees several passages at once."""

    def __init__(self, name: str) -> None:
        with loading("judge", name):
            model = AutoModelForSeq2SeqLM.from_pretrained(
                name, dtype=fastest_dtype(), trust_remote_code=False
            )
            self.tokenizer = AutoTokenizer.from_pretrained(name)
        self.model = model.to(best_device()).eval()

    @torch.inference_mode()
    def likelihoods(self, evidence: Evidence, ranked: Sequence[Scored]) -> list[float]:
        """The log-probability of each finalist as the model's whole reply."""
        model, finalists = self.model, ranked[:FINALISTS]
        asked = self.tokenizer(prompt(evidence, finalists), return_tensors="pt").to(model.device)
        texts = [evidence.text(span) for span, _ in finalists]
        replies = self.tokenizer(texts, padding=True, return_tensors="pt").to(model.device)
        # Replies share their first step, which also prepares the attention to the prompt.
        opening = replies.input_ids.new_full((1, 1), model.config.decoder_start_token_id)
        first = model(input_ids=asked.input_ids, decoder_input_ids=opening, use_cache=True)
        first.cache.batch_repeat_interleave(len(texts))
        rest = model(
            encoder_outputs=(first.encoder_last_hidden_state.expand(len(texts), -1, -1),),
            decoder_input_ids=replies.input_ids,
            cache=first.cache,
        )
        logits = torch.cat([first.logits.expand(len(texts), -1, -1), rest.logits[:, :-1]], 1)
        chances = logits.float().log_softmax(-1).gather(-1, replies.input_ids[..., None])[..., 0]
        sums: list[float] = (chances * replies.attention_mask).sum(1).tolist()
        return sums


def prompt(evidence: Evidence, finalists: Sequence[Scored]) -> str:
    """The finalists' own passages, then the most relevant, as far as there is room."""
    relevant = sorted(range(len(evidence.passages)), key=lambda i: -evidence.relevance[i])
    chosen, room = [], CONTEXT_WORDS
    for number in dict.fromkeys([*(span.passage for span, _ in finalists), *relevant]):
        if (size := len(evidence.passages[number].words)) <= room:
            chosen.append(number)
            room -= size
    context = " ".join(evidence.passages[number].text for number in sorted(chosen))
    context, question = context[:MAX_CHARACTERS], evidence.body.text[:MAX_CHARACTERS]
    return f"{context}\n\nAnswer this question based on the article: {question}"


def log_chances(finalists: Sequence[Scored]) -> NDArray[np.float64]:
    """The ranker's say, on the scale of the judge's."""
    return np.log(np.array([score for _, score in finalists], np.float64) + 1e-12)


def rejudge(ranked: Sequence[Scored], likelihoods: Sequence[float], weight: float) -> list[Scored]:
    """The finalists, with their joint probability shared out anew."""
    finalists = ranked[: len(likelihoods)]
    spans, scores = zip(*finalists, strict=True)
    shares = softmax(log_chances(finalists) + weight * np.array(likelihoods))
    judged = map(Scored, spans, (shares * sum(scores)).tolist())
    return sorted(judged, key=lambda candidate: -candidate.score)
