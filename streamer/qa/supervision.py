"""BioASQ gives answers but not their places, so those are found by matching."""

import re
from collections.abc import Iterable

from streamer.qa.evidence import Evidence
from streamer.qa.passages import Span, key_of

NEAR_MISS = 0.5  # The credit for a right name in a wording that the gold lacks.
_BRACKETED = re.compile(r"(.+?)\s+\((.+)\)\W*")
_LEAD_IN = re.compile(r"^\W*((the|an?|in|to|on|by)\s+)+", re.IGNORECASE)


def gold_keys(evidence: Evidence) -> set[str]:
    """The gold names, with "The long form (LF)" also read as "long form" and as "LF"."""
    keys = set[str]()
    for entry in evidence.question.entries:
        for name in entry:
            parts = match.groups() if (match := _BRACKETED.fullmatch(name)) else [name]
            keys.update(key_of(form) for part in parts for form in (part, _LEAD_IN.sub("", part)))
    return keys - {""}


def gold_spans(evidence: Evidence) -> list[Span]:
    """Every mention of a gold name, or of its short or long form."""
    keys = gold_keys(evidence)
    keys.update(*[pair for pair in evidence.abbreviations.items() if not keys.isdisjoint(pair)])
    return sorted(span for key in keys for span in evidence.mentions(key))


def marks(evidence: Evidence, spans: Iterable[Span]) -> list[float]:
    exact = {name.lower() for entry in evidence.question.entries for name in entry}
    keys = gold_keys(evidence)
    return [
        1.0 if evidence.wording(span) in exact else NEAR_MISS * (evidence.key(span) in keys)
        for span in spans
    ]
