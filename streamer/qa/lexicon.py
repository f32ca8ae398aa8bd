"""What MEDLINE says of a word: how rare it is, and whether it names, modifies or links."""

import gzip
import math
from collections import Counter
from collections.abc import Iterable
from enum import IntEnum
from importlib.resources import files
from itertools import pairwise

import msgspec
from msgspec import Struct

from streamer.qa.passages import WORD

FUNCTION_WORDS = frozenset(
    """a about above according across after against all almost along already also although always
    am among amongst an and another any are around as at be because been before being below besides
    between beyond both but by called can cannot could despite did do does due during each eg either
    especially et etc even ever every few for from further furthermore had has have having he hence
    her here herein his how however ie if in include included includes including indeed instead into
    is it its itself just known least less like many may might more moreover most much must named
    namely neither no nor not now of often on once only onto or other others otherwise our over per
    rather respectively same several she should since so some still such termed than that the their
    them then there thereby therefore these they this those though through throughout thus to
    together too toward towards under unlike until upon us used using various versus very via vs was
    we well were what when where whereas whereby whether which while who whom whose why will with
    within without would yet""".split()  # noqa: SIM905
)
# A word before one of these tends to end a noun phrase; a word after one of those, to open it.
_AFTER_NOUNS = frozenset([*".,;:()", "of", "is", "are", "was", "were", "has", "have", "and", "or"])
_BEFORE_NOUNS = frozenset(["the", "a", "an", "of", "with", "in", "for", "on", "from", "their"])
MIN_CITATIONS = 5


class Role(IntEnum):
    PUNCTUATION = 0
    FUNCTION = 1
    VERB = 2
    MODIFIER = 3
    NOUN = 4


class Lexicon(Struct, frozen=True):
    citations: int
    # For each lower-case word: citations with it, and percent of uses that end and open a phrase.
    words: dict[str, tuple[int, int, int]]

    @classmethod
    def count(cls, texts: Iterable[str]) -> "Lexicon":
        citations = 0
        having, uses, ends, opens = (Counter[str]() for _ in range(4))
        for text in texts:
            words = WORD.findall(text.lower())
            citations += 1
            having.update(set(words))
            uses.update(words)
            pairs = list(pairwise(words))
            ends.update(word for word, after in pairs if after in _AFTER_NOUNS)
            opens.update(word for before, word in pairs if before in _BEFORE_NOUNS)
        return cls(
            citations,
            {
                word: (count, 100 * ends[word] // uses[word], 100 * opens[word] // uses[word])
                for word, count in sorted(having.items())
                if count >= MIN_CITATIONS and word[0].isalnum()
            },
        )

    @classmethod
    def bundled(cls) -> "Lexicon":
        """Counts over 50,000 citations; benchmarks/qa_lexicon.py makes the file."""
        packed = files("streamer.qa").joinpath("lexicon.json.gz").read_bytes()
        return msgspec.json.decode(gzip.decompress(packed), type=cls)

    def _entry(self, word: str) -> tuple[int, int, int]:
        # A word too rare to be listed is nearly always a name.
        return self.words.get(word.lower(), (1, 50, 30))

    def rarity(self, word: str) -> float:
        """Inverse document frequency, from 0 to 1."""
        return 1 - math.log(self._entry(word)[0]) / math.log(self.citations + 2)

    def role(self, word: str) -> Role:
        if not word[0].isalnum():
            return Role.PUNCTUATION
        # Capitals inside a word mark a symbol: "WAS", "CaN", "SET".
        if not word[1:].islower() and (len(word) > 1 or not word.islower()):
            return Role.NOUN
        if word.lower() in FUNCTION_WORDS:
            return Role.FUNCTION
        _, ends, opens = self._entry(word)
        if ends < 25 and opens < 10:
            return Role.VERB
        return Role.MODIFIER if ends < 12 or word.endswith("ed") else Role.NOUN
