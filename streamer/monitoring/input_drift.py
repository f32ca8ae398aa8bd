"""Have the citations changed? This reads only their text, so it need not wait for headings."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from streamer.citation import Citation
from streamer.mesh.vocabulary import MAX_LABELS, Vocabulary
from streamer.models.kernels import Array, kernel
from streamer.models.lexicon import MATCH, MAX_MATCHES, Lexicon, match, new_scratch
from streamer.models.text import Texts, new_tokens, pack, tokenise
from streamer.monitoring.adwin import Adwin, Cut
from streamer.monitoring.alarms import Finding, Mover

# The title and the abstract's opening say what a citation is about, at a fifth of the cost.
LEAD = 240
# Word counts fade by a factor of e in this many citations: the recent ones, and the usual ones.
RECENT, USUAL = 60, 1_000
DELTA = 0.002
LONGEST = 1_024
# One change takes this long to pass through the recent counts, and must not be raised again.
QUIET = 400
SHOWN = 8
_BUCKETS = 1 << 15
_RESCALING = 2_048


class InputWatch:
    """Scores each text by how much better recent words foretell it than the usual ones do.

    The score stays level while the stream does, and ADWIN finds where it rises.
    """

    def __init__(self) -> None:
        self.seen = self.raised = 0
        self.counts = np.zeros((_BUCKETS + 1, 2))  # The last row has the totals.
        self.texts: list[str] = []
        self.adwin = Adwin(DELTA, LONGEST)

    def add(
        self,
        citations: Sequence[Citation],
        lexicon: Lexicon,
        then: Callable[[int], tuple[int, Vocabulary]],
    ) -> Iterator[Finding]:
        """Takes first sightings. `then` gives the count learnt, and the vocabulary, at each."""
        if not self.seen:  # Compiles it now, so that the first alarm does not stall the stream.
            _contents(pack([]), lexicon, 0, 0)
        texts = [_lead(citation) for citation in citations]
        scores = _scores(pack(texts), self.counts, self.seen)
        held, texts = len(self.texts), self.texts + texts
        for cut in self.adwin.add(scores):
            position, end = self.seen + cut.at + 1, held + cut.at + 1
            if cut.after > cut.before and position >= self.raised + QUIET:
                self.raised = position
                window = texts[max(end - LONGEST, 0) : end]
                yield _finding(cut, position, window, lexicon, *then(cut.at))
        self.seen, self.texts = self.seen + len(citations), texts[-LONGEST:]

    def state(self) -> Any:
        return self.seen, self.raised, self.counts, self.texts, self.adwin.window

    def restore(self, state: Any) -> None:
        self.seen, self.raised, self.counts, self.texts, self.adwin.window = state


def _lead(citation: Citation) -> str:
    opening = citation.abstract[:LEAD].rpartition(" ")[0]
    return f"{citation.title[: 2 * LEAD]}. {opening}"


@kernel
def _scores(texts: Texts, counts: Array, seen: int) -> Array:
    tokens, letters = new_tokens()
    scores, totals = np.empty(len(texts.starts) - 1), counts[_BUCKETS]
    last = np.full(_BUCKETS, -1, np.int32)
    for i in range(len(scores)):
        # Rather than fade every count, each citation weighs more than the one before.
        turn = (seen + i) % _RESCALING
        if turn == 0:
            for bucket in range(len(counts)):
                counts[bucket, 0] *= np.exp(-_RESCALING / RECENT)
                counts[bucket, 1] *= np.exp(-_RESCALING / USUAL)
        recent, usual = np.exp(turn / RECENT), np.exp(turn / USUAL)
        size = tokenise(texts.data[texts.starts[i] : texts.starts[i + 1]], tokens, 0, letters)
        words, total, ratio = 0, 0.0, (totals[1] + usual) / (totals[0] + recent)
        for token in tokens[:size]:
            bucket = token.stem % _BUCKETS
            if token.number < 0 and last[bucket] != i:
                last[bucket] = i
                now, ever = counts[bucket, 0] * ratio, counts[bucket, 1]
                total += (now - ever) / (now + ever + 4 * usual)
                words += 1
                counts[bucket, 0] += recent
                counts[bucket, 1] += usual
        totals[0] += recent * words
        totals[1] += usual * words
        scores[i] = min(max(0.65 + 4 * total / (words + 5), 0.0), 1.0)
    return scores


def _finding(
    cut: Cut, position: int, texts: list[str], lexicon: Lexicon, learnt: int, vocabulary: Vocabulary
) -> Finding:
    old = len(texts) - cut.age
    stems, terms = _contents(pack(texts), lexicon, learnt, old)
    moved = list(_moved(stems, old, cut.age))
    # Stems are hashed, so their spelling comes from the words of a text that holds them.
    words = re.findall(r"[^\W\d_]+", " ".join(texts[stems[key, 2]] for key, *_ in moved)) or [""]
    spelt = _contents(pack(words), lexicon, learnt, 0)[0][:, 2]
    movers = [Mover("word", None, _lower(words[spelt[key]]), *shares) for key, *shares in moved]
    parts = ["The text changed"]
    for side, rose in ("more", True), ("less", False):
        if names := [mover.name for mover in movers if rose == (mover.after > mover.before)]:
            parts.append(f"{side} {', '.join(names[:4])}")
    movers += [
        Mover("term", vocabulary.ids[label], vocabulary.names[label], *shares)
        for label, *shares in _moved(terms, old, cut.age)
    ]
    return Finding("input", position, position - cut.age, "; ".join(parts), movers)


@kernel
def _contents(texts: Texts, lexicon: Lexicon, learnt: int, old: int) -> tuple[Array, Array]:
    """By stem, and by label: how many `old` and how many later texts hold it, and the last."""
    (tokens, letters), scratch = new_tokens(), new_scratch()
    stems, terms = np.zeros((_BUCKETS, 3), np.int32), np.zeros((MAX_LABELS, 3), np.int32)
    for i in range(len(texts.starts) - 1):
        size = tokenise(texts.data[texts.starts[i] : texts.starts[i + 1]], tokens, 0, letters)
        side, matches = int(i >= old), np.zeros(MAX_MATCHES, MATCH)
        for token in tokens[:size]:
            row = stems[token.stem % _BUCKETS]
            if token.number < 0 and (row[2] != i or row[0] + row[1] == 0):
                row[side] += 1
                row[2] = i
        for found in matches[: match(lexicon, tokens[:size], 0, learnt, scratch, matches)]:
            terms[found.label, side] += found.whole > 0
    return stems, terms


def _moved(counts: Array, old: int, new: int) -> Iterator[tuple[int, float, float]]:
    """What rose and what fell most surely, with the shares of texts that hold it."""
    keys = np.flatnonzero(counts[:, 0] + counts[:, 1] >= 3)
    before, after = counts[keys, 0] / old, counts[keys, 1] / new
    # After this transform the noise of a share does not depend on the share.
    z = 2 * (np.arcsin(np.sqrt(after)) - np.arcsin(np.sqrt(before))) / np.sqrt(1 / old + 1 / new)
    for side in z, -z:
        for k in np.argsort(-side, kind="stable")[:SHOWN]:
            if side[k] > 3:
                yield int(keys[k]), float(before[k]), float(after[k])


def _lower(word: str) -> str:
    return word if word.isupper() else word.lower()
