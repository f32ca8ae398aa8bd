"""The few kinds of word that carry the grammar of an interaction statement."""

import re
from functools import lru_cache

_BINDING = """
    associat attach bind bound coimmunoprecipit colocali complex conjugat contact coprecipit
    copurif coupl crosslink dimer dock heterodimer immunoprecipit interact ligand link partner
    precipit receptor recogni recruit substrate target tether affinit assembl anchor sequest
"""
_REGULATION = """
    abolish abrogat acetylat activat affect alter antagoni attenuat augment block cataly caus
    cleav control deacetylat decreas degrad depend dephosphorylat destabili direct disrupt
    downregulat driv drove effect elevat elicit enhanc evok facilitat govern hydroly impair
    inactivat increas induc influenc inhibit initiat mediat methylat modif modulat phosphorylat
    potentiat prevent promote promoti reduc regulat repress requir respon stabili stimulat
    suppress transactivat transcrib trigger ubiquitin upregulat
"""
_TRIGGER = re.compile(
    f"(?P<BIND>{'|'.join(_BINDING.split())})|(?P<REGULATE>{'|'.join(_REGULATION.split())})"
)
_FORMS = {
    "ed": ("ed", "bound", "driven"),
    "ing": ("ing",),
    "noun": ("ion", "ions", "ment", "ence", "ity", "sis", "age", "effect", "effects", "onse"),
    "agent": ("or", "ors", "ner", "ners", "ist", "ists", "ligand", "ligands", "strate", "strates"),
    "adjective": ("ent", "ory", "ive", "ble"),
    "group": ("complex", "complexes", "mer", "mers"),
}
_CLOSED = {
    "NOT": "not no neither nor never cannot unable fail fails failed without lack lacks lacked "
    "independent independently unaffected",
    "BE": "is are was were be been being",
    "AUXILIARY": "has have had can could may might will would do does did must should",
    "WHICH": "which that who whose",
    "CLAUSE": "whereas while although though because since when whether if however but where "
    "thus therefore suggesting indicating ; :",
    "AND": "and or",
    "REPORT": "show shows showed shown suggest suggests suggested indicate indicates indicated "
    "demonstrate demonstrates demonstrated found reveal reveals revealed report we",
    "STUDY": "examined investigated studied measured analyzed analysed tested determine "
    "determined assessed evaluated compared investigate examine",
    "LIKE": "homologous homology homolog homologue similar similarity related like unlike than "
    "identical including such",
}
_LITERAL = "of by with to between in on for from via through as both , ( ) - / P"  # P: an entity
_CLASS_OF = {word: name for name, words in _CLOSED.items() for word in words.split()} | {
    word: word for word in _LITERAL.split()
}
_SUFFIX = re.compile(r"(?<=...)(?:ations?|ions?|ating|ated|ates?|ing|ed|es|e|s|ly)$")

PLAIN = "w"


@lru_cache(maxsize=1 << 17)
def describe(word: str) -> tuple[str, str]:
    """The stem and class of a word in lower case. A trigger's class is `*` and its form."""
    if word in _CLASS_OF:
        return word, _CLASS_OF[word]
    if word.isdigit():
        return "0", PLAIN
    stem = _SUFFIX.sub("", word)
    if not trigger(word) or word.endswith("ly") or word.startswith("promoter"):
        return stem, PLAIN
    return stem, "*" + next((form for form, ends in _FORMS.items() if word.endswith(ends)), "verb")


@lru_cache(maxsize=1 << 17)
def trigger(word: str) -> str | None:
    """BIND or REGULATE, if the word or its stem may name an interaction."""
    found = _TRIGGER.match(word)
    return found.lastgroup if found else None
