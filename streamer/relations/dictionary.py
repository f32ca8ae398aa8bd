"""Names of genes and proteins, folded so that IL-6, IL6 and Il6 are one."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import accumulate
from pathlib import Path

from msgspec import Struct

from streamer.errors import InputError
from streamer.relations.tables import read_rows

GREEK = {"α": "alpha", "β": "beta", "γ": "gamma", "δ": "delta", "ε": "epsilon", "κ": "kappa"}
GREEK |= {"ζ": "zeta", "θ": "theta", "σ": "sigma"}
_SPELLED = str.maketrans(GREEK)
_LETTER = "|".join(GREEK.values())
_PARTS = re.compile(rf"{_LETTER}|\d+|[^\W\d_]+?(?={_LETTER}|[\W\d_]|$)")
_WORDS = re.compile(r"[a-z]{3,}")
# Many a gene was first named after its disease, or after no more than its kind.
_NOT_A_NAME = re.compile(
    r"\b(disease|syndrome|deficiency|cancer|disorder|dystrophy|fever|insipidus|migration|"
    r"\w+(ia|oma|osis|itis|pathy|ism))s?( type)?( \w{1,3})?$"
    r"|^((DNA|RNA|E3|binding|calcium|chain|channel|cytoskeletal|factor|glycoprotein|heavy|kinase|"
    r"ligase|light|membrane|neurotrophic|oncogene|potassium|protease|protein|receptor|"
    r"transcription|transmembrane|ubiquitin)\b[ -]?)+$"
    r"|^[\W\d_]*$"
)

# Columns of HGNC's complete set and of its custom downloads. Lower ranks win a shared name.
_ID_COLUMNS = {"hgncid", "id", "geneid", "identifier"}
_RANKS = {
    **dict.fromkeys(["symbol", "approvedsymbol", "genesymbol", "name", "approvedname"], 0),
    **dict.fromkeys(["names", "genename", "proteinname"], 0),
    **dict.fromkeys(["aliassymbol", "aliassymbols", "aliasname", "aliasnames"], 1),
    **dict.fromkeys(["alias", "aliases", "synonym", "synonyms"], 1),
    **dict.fromkeys(["prevsymbol", "previoussymbols", "prevname", "previousname"], 2),
}


class Term(Struct, frozen=True, array_like=True, gc=False):
    id: str
    spelling: str
    approved: bool


class Dictionary(Struct, frozen=True):
    """Terms by folded name, the beginnings of those names, and the words of each id's names."""

    terms: dict[str, Term]
    beginnings: set[str]
    words: dict[str, str]

    @classmethod
    def of(cls, names: Iterable[tuple[str, str, int]]) -> "Dictionary":
        """From ids, names and ranks. A name that two ids claim with equal right is dropped."""
        claims: defaultdict[str, list[tuple[int, str, str]]] = defaultdict(list)
        words: defaultdict[str, set[str]] = defaultdict(set)
        beginnings: set[str] = set()
        for identifier, name, rank in names:
            known = words[identifier]
            if _NOT_A_NAME.search(name):
                continue
            known.update(_WORDS.findall(name))
            *starts, key = accumulate(pieces(name))
            beginnings.update(starts)
            claims[key].append((rank, identifier, name))
        terms = {}
        for key, rivals in claims.items():
            rank, identifier, name = min(rivals, key=lambda rival: (rival[0], rival[2].isupper()))
            if all(rival[0] > rank or rival[1] == identifier for rival in rivals):
                terms[key] = Term(identifier, name, approved=rank == 0)
        return cls(terms, beginnings, {key: " ".join(sorted(own)) for key, own in words.items()})

    def find(self, name: str) -> Term | None:
        return self.terms.get("".join(pieces(name)))


def fold(text: str) -> str:
    text = text.lower()
    return text if text.isascii() else text.translate(_SPELLED)


def pieces(name: str) -> list[str]:
    """The folded words, numbers and Greek letters of a name: "TGFβ1" has three."""
    return _PARTS.findall(fold(name))


def read_dictionary(path: Path) -> Dictionary:
    """Reads HGNC's file, or a table with an id in the first column and names in the others."""
    dictionary = Dictionary.of(_names(read_rows(path)))
    if not dictionary.terms:
        raise InputError(f"{path}: no names; expected an id and a name on each row")
    return dictionary


def _names(rows: list[list[str]]) -> Iterator[tuple[str, str, int]]:
    header = [re.sub(r"[\W_]", "", cell.lower()) for cell in rows[0]]
    key = next((column for column, title in enumerate(header) if title in _ID_COLUMNS), 0)
    ranks = {column: _RANKS[title] for column, title in enumerate(header) if title in _RANKS}
    ranks.pop(key, None)
    if ranks or header[key] in _ID_COLUMNS:
        rows = rows[1:]
    for row in rows:
        if key >= len(row) or not row[key]:
            continue
        for column, cell in enumerate(row):
            if cell and column != key and (column in ranks or not ranks):
                # The custom downloads list symbols with commas, but a name may hold one.
                listed = ranks and header[column].endswith("symbols")
                for name in cell.split("," if listed else "|"):
                    yield row[key], name.strip(), ranks.get(column, 0)
