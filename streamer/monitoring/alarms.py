"""What the monitor raises. An alarm is the same JSON object in a query and in a Kafka message."""

from typing import Literal, NamedTuple

from msgspec import Struct

Kind = Literal["quality", "input", "label"]
# Of the text: a word, or a MeSH term found in it. Of a heading: how often it is given, how well
# it is predicted, its first use, or its being given where another is predicted.
Change = Literal["word", "term", "use", "accuracy", "new", "replaces"]


class Mover(Struct, frozen=True):
    """Something that moved. `before` and `after` are F for `accuracy`, else shares of citations."""

    change: Change
    label: str | None  # A word has none.
    name: str
    before: float
    after: float


class Finding(NamedTuple):
    """An alarm as a detector gives it, with `at` and `since` in the citations that it has read."""

    kind: Kind
    at: int
    since: int
    summary: str
    movers: list[Mover]
    before: float | None = None
    after: float | None = None


class Alarm(Struct, frozen=True):
    number: int  # From 1, in the order raised.
    position: int  # Distinct citations seen so far, labelled or not.
    kind: Kind
    label: str | None  # For a label alarm, the heading that moved most surely,
    name: str | None  # and its name.
    event: int  # Alarms with one cause share the number of the first of them.
    since: int  # The position at which the change most likely began.
    day: str | None  # The median completion date of the latest labelled citations.
    before: float | None  # F for a quality alarm; for a label alarm, as in its first mover.
    after: float | None
    summary: str
    movers: list[Mover]
    log_position: int
