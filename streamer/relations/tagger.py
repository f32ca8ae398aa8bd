"""Finds a dictionary's names in citations, and doubts those that could mean something else.

A full name or a distinctive symbol stands alone. Any other symbol must earn its place, once for
the whole citation: by its definition if it has one ("catalase (CAT)", not "computerised axial
tomography (CAT)"), or else by the words around it.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import accumulate

from streamer.citation import Citation
from streamer.relations.dictionary import GREEK, Dictionary, Term, fold, pieces
from streamer.relations.homonyms import HOMONYMS
from streamer.relations.sentences import Entity, Sentence, split

_Match = tuple[int, int, Term]

_GAPS = re.compile(r"([\W_]+)")
_BREAK = re.compile(r"[^\w \u00a0\u2009‐‑–-]|\W\W")
_GREEK = "|".join([*GREEK, *GREEK.values()])
_LOOSE_SPACE = re.compile(rf"\s(?!{_GREEK})")
_NUMBERED = re.compile(rf"\d|{_GREEK}")
_LONG_WORD = re.compile(rf"\b(?!{_GREEK})[A-Za-z][a-z]{{3}}")
_OPENING = re.compile(r"(?:^|[.:?] |\n)\Z")
_PROTEIN_WORD = re.compile(r"[a-z]{3,}(?:in|ase|gen|gon)\b")
_CUE_AFTER = re.compile(
    r"[ -](?:genes?|proteins?|mRNAs?|kinases?|promoter|(?:over)?expression|mutations?|"
    r"phosphorylation|signall?ing|knock-?(?:out|down)|polymorphisms?|alleles?|oncogene)\b"
)
_CUE_BEFORE = re.compile(
    r"\b(?:gene|protein|kinase|recombinant|phosphorylate[ds]|(?:expression|phosphorylation) of) $"
)
_MOLECULAR = re.compile(
    r"\bgenes?\b|protein|kinase|receptor|express|phosphoryl|\bbind|\bbound\b|interact|mutat|mutant|"
    r"mRNA|signal|pathway|enzym|cytokine|transcri|activat|regulat|inhibit|ligand|subunit|allele|"
    r"ubiquit|complex|cleav|secret|antibod|polymorph|genotyp|recruit|stimulat"
)
_NOT_A_GENE = re.compile(
    r"[ -](?:trials?|stud(?:y|ies)|scores?|scales?|questionnaire|cohort|criteria)\b"
)
_NUMERALS = frozenset(["II", "III", "IV", "VI", "VII", "VIII", "IX", "XI", "XII"])
_REACH = 100


def tag(dictionary: Dictionary, citation: Citation) -> Iterator[Sentence]:
    """The sentences of the title and abstract that mention at least two genes."""
    text = f"{citation.title}\n{citation.abstract}"
    found = mentions(dictionary, text)
    if len(found) < 2:
        return
    for offset, part in ((0, citation.title), (len(citation.title) + 1, citation.abstract)):
        for left, right in split(part):
            origin = offset + left
            entities = tuple(
                Entity(identifier, ((start - origin, end - origin),))
                for start, end, identifier in found
                if origin <= start and end <= offset + right
            )
            if len(entities) > 1:
                yield Sentence(citation.pmid, part[left:right], entities)


def mentions(dictionary: Dictionary, text: str) -> list[tuple[int, int, str]]:
    """The start, end and id of each gene in `text`."""
    matches = list(_matches(dictionary, text))
    defined: dict[str, str | None] = {}
    supported: dict[str, str] = {}
    previous: _Match | None = None
    for match in matches:
        start, end, term = match
        name = text[start:end]
        if name not in defined and (meaning := _long_form(text, start, end)):
            if previous and previous[0] <= start - len(meaning) and start - previous[1] <= 2:
                defined[name] = previous[2].id
            else:
                defined[name] = term.id if _describes(dictionary, term, meaning) else None
        elif name not in supported and _plausible(text, start, end, term):
            supported[name] = term.id
        previous = match
    ids = supported | defined
    return [(start, end, known) for start, end, _ in matches if (known := ids.get(text[start:end]))]


def _matches(dictionary: Dictionary, text: str) -> Iterator[_Match]:
    """The longest names that start and end at word boundaries, left to right."""
    terms, beginnings = dictionary.terms, dictionary.beginnings
    parts = _GAPS.split(text)  # Words at the even places, gaps at the odd ones.
    edges = [0, *accumulate(map(len, parts))]
    words = fold("\0".join(parts[::2])).split("\0")
    free = 0
    for first, key in enumerate(words):
        if first < free or (key not in beginnings and key not in terms):
            continue
        longest = None
        for last in range(first, len(words)):
            if term := terms.get(key):
                start, end = edges[2 * first], edges[2 * last + 1]
                if text.startswith(term.spelling, start):
                    end = max(end, start + len(term.spelling))  # The bracket of "sigma(A)".
                if _spelt_like(text[start:end], term.spelling):
                    longest, free = (start, end, term), last + 1
            if key not in beginnings or last + 1 == len(words) or not words[last + 1]:
                break
            key += words[last + 1]
        if longest:
            yield longest


@lru_cache(maxsize=1 << 16)
def _spelt_like(name: str, spelling: str) -> bool:
    """Folding must not make WAS of "was", AT1 of "at 1", or protein S of "proteins"."""
    if _is_homonym(name):
        return name == spelling and not name.islower()
    if name == spelling:
        return True
    if _BREAK.search(name):
        return name.lower() == spelling.lower()
    if _is_symbol(spelling):
        return not (name.islower() or _LOOSE_SPACE.search(name))
    return pieces(name) == pieces(spelling)


def _is_homonym(name: str) -> bool:
    return name.lower().replace("-", "") in HOMONYMS


def _is_symbol(spelling: str) -> bool:
    return spelling.isupper() or not (spelling.isalpha() or _LONG_WORD.search(spelling))


def _plausible(text: str, start: int, end: int, term: Term) -> bool:
    name = text[start:end]
    if len(name) < 2 or name in _NUMERALS or _NOT_A_GENE.match(text, end):
        return False
    if not _is_homonym(name):
        phrase = " " in term.spelling and not _is_symbol(term.spelling)
        numbered = bool(_NUMBERED.search(fold(name)))
        if _PROTEIN_WORD.search(term.spelling) or (
            term.approved and (phrase or (numbered and len(name) > 3))
        ):
            return True
        # A capital says nothing at the start of a sentence.
        word = (
            name.isalpha()
            and not numbered
            and (
                term.spelling.islower()
                or (name.istitle() and _OPENING.search(text, max(start - 2, 0), start))
            )
        )
        distinctive = len(name) > (2 if term.approved or numbered else 3) and not word
        if distinctive and _MOLECULAR.search(text, max(start - _REACH, 0), end + _REACH):
            return True
    return bool(_CUE_AFTER.match(text, end) or _CUE_BEFORE.search(text, max(start - 20, 0), start))


def _long_form(text: str, start: int, end: int) -> str | None:
    """What a name in brackets abbreviates, after Schwartz and Hearst (2003)."""
    if text[start - 1 : start] not in ("(", "[") or text[end : end + 1] not in tuple(")];"):
        return None
    letters = [letter for letter in fold(text[start:end]) if letter.isalnum()]
    words = re.findall(r"\S+?(?:[-/]|\s+|$)", text[max(start - _REACH, 0) : start - 1])
    for count in range(1, min(len(words), len(letters) + 4) + 1):
        meaning = "".join(words[-count:])
        rest = iter(fold(meaning))
        if letters[:1] == [fold(meaning)[0]] and all(letter in rest for letter in letters):
            return meaning
    return None


def _describes(dictionary: Dictionary, term: Term, meaning: str) -> bool:
    if known := dictionary.words[term.id].split():
        words = re.findall(r"[a-z]{3,}", fold(meaning))
        return 2 * sum(word in known or word[:-1] in known for word in words) > len(words)
    return bool(_MOLECULAR.search(meaning) or _PROTEIN_WORD.search(meaning))
