"""Label numbers, which only grow, and the ids and names that lead to them."""

from collections.abc import Iterator, Sequence
from copy import copy
from functools import cached_property
from itertools import zip_longest
from typing import Any

import msgspec

from streamer.citation import Citation
from streamer.errors import InputError
from streamer.mesh.descriptor import ID, Descriptor

# Labels are stored in 16 bits. MeSH has about 31,000 descriptors and gains 300 a year.
MAX_LABELS = 65_535
MAX_HEADINGS = 128
GONE = -1


class Changes(msgspec.Struct):
    """What a MeSH release changed, by descriptor id."""

    added: dict[str, str] = {}
    renamed: dict[str, tuple[str, str]] = {}
    # The name, and the successor's id where the release shows one.
    deleted: dict[str, tuple[str, str | None]] = {}


def fold(name: str) -> str:
    return " ".join(name.split()).casefold()


class Vocabulary:
    """An id, a name, an old name and any letter case of them are one label."""

    def __init__(self) -> None:
        # A label known only by its name has that name as its id, and the other way round.
        self.ids: list[str] = []
        self.names: list[str] = []
        # Labels that are never predicted again, with the label that takes over, or GONE.
        self.successors: dict[int, int] = {}
        self._numbers: dict[str, int] = {}
        self._release = msgspec.msgpack.encode([])
        # What labels were called before a citation gave them an id or a name. It is not saved.
        self._former: list[tuple[int, tuple[str, str]]] = []

    def __len__(self) -> int:
        return len(self.ids)

    def find(self, key: str) -> int | None:
        """The label that an id, a name or an entry term stands for."""
        key = fold(key)
        number = self._numbers.get(key)
        return self._entry_terms.get(key) if number is None else number

    def number(self, id: str) -> int:
        return self._numbers[id.lower()]

    def heading(self, number: int) -> tuple[str, str]:
        return self.ids[number], self.names[number]

    @property
    def edition(self) -> int:
        return len(self._former)

    def formerly(self, edition: int) -> dict[int, tuple[str, str]]:
        """The headings that have changed since an edition, as they were then."""
        return dict(reversed(self._former[edition:]))

    def as_of(self, edition: int) -> "Vocabulary":
        """A view, only to be read, with the ids and names of an edition."""
        then = copy(self)
        if former := self.formerly(edition):
            then.ids, then.names = self.ids.copy(), self.names.copy()
            for number, heading in former.items():
                then.ids[number], then.names[number] = heading
        return then

    def current(self, numbers: Sequence[int]) -> Sequence[int]:
        """The same labels, with each deleted one replaced by its successor or left out."""
        if not self.successors:
            return numbers
        return sorted({self.successors.get(number, number) for number in numbers} - {GONE})

    def check(self, citation: Citation) -> None:
        """Refuses headings that `admit` has no room for."""
        count = max(len(citation.mesh_ids), len(citation.mesh_names))
        if count > MAX_HEADINGS:
            raise InputError(f"PMID {citation.pmid}: {count} headings; {MAX_HEADINGS} at most")
        if len(self) + count > MAX_LABELS:
            new = sum(self.find(id or name) is None for id, name in _headings(citation))
            if len(self) + new > MAX_LABELS:
                raise InputError(f"PMID {citation.pmid}: a model holds {MAX_LABELS} labels at most")

    def known(self, citation: Citation) -> list[int] | None:
        """The citation's labels, if all of them have a number."""
        found = {self._lookup(id, name) for id, name in _headings(citation)}
        numbers = sorted(number for number in found if number is not None)
        return numbers if len(numbers) == len(found) else None

    def admit(self, citation: Citation) -> tuple[list[int], list[tuple[int, str]]]:
        """The citation's labels, numbering new ones; and the names that were new."""
        numbers, named = set(), []
        for id, name in _headings(citation):
            number = self._numbers.get(id.lower())
            if number is None or (name and name != self.names[number]):
                number, new_name = self._meet(number, id, name)
                if new_name:
                    named.append((number, name))
            numbers.add(number)
        return sorted(numbers), named

    @property
    def release(self) -> list[Descriptor]:
        """The descriptors of the MeSH release in force."""
        return msgspec.msgpack.decode(self._release, type=list[Descriptor])

    def holds(self, release: Sequence[Descriptor]) -> bool:
        return msgspec.msgpack.encode(release) == self._release

    def load(self, release: Sequence[Descriptor]) -> Changes:
        """Moves to a MeSH release. No number shifts, and every old name stays known."""
        if len(self) + sum(d.id.lower() not in self._numbers for d in release) > MAX_LABELS:
            raise InputError(f"the release would take the model past {MAX_LABELS} labels")
        changes, previous = Changes(), {d.id: d for d in self.release}
        self._release = msgspec.msgpack.encode(release)
        self.__dict__.pop("_entry_terms", None)
        nameless = {fold(id): number for number, id in enumerate(self.ids) if not ID.fullmatch(id)}
        for descriptor in release:
            id, name = descriptor.id, descriptor.name
            terms = (name, *descriptor.terms) if nameless else ()
            aliases = [nameless.pop(key) for key in map(fold, terms) if key in nameless]
            number = self._numbers.get(id.lower())
            if number is None:
                number = aliases.pop(0) if aliases else self._append(id)
            self.successors.pop(number, None)
            self.successors.update(dict.fromkeys(aliases, number))
            self.ids[number], self.names[number] = id, name
            self._numbers[id.lower()] = self._numbers[fold(name)] = number
            if (old := previous.pop(id, None)) is None:
                changes.added[id] = name
            elif old.name != name:
                changes.renamed[id] = (old.name, name)
        for id, old in previous.items():
            successor = self._entry_terms.get(fold(old.name), GONE)
            self.successors[self.number(id)] = successor
            changes.deleted[id] = (old.name, None if successor == GONE else self.ids[successor])
        # A successor may since have been deleted in its turn.
        self.successors = {old: self.successors.get(n, n) for old, n in self.successors.items()}
        return changes

    def state(self) -> dict[str, Any]:
        return {
            "ids": self.ids,
            "names": self.names,
            "successors": self.successors,
            "numbers": self._numbers,
            "release": self._release,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.ids, self.names, self.successors = state["ids"], state["names"], state["successors"]
        self._numbers, self._release = state["numbers"], state["release"]
        self.__dict__.pop("_entry_terms", None)

    @cached_property
    def _entry_terms(self) -> dict[str, int]:
        numbered = ((self.number(d.id), d) for d in self.release)
        return {fold(term): number for number, d in numbered for term in (d.name, *d.terms)}

    def _lookup(self, id: str, name: str) -> int | None:
        if not id:
            return self.find(name)
        number = self._numbers.get(fold(id))
        if number is None and name:
            # The name may have come first, without its id.
            number = self._numbers.get(fold(name))
            if number is not None and ID.fullmatch(self.ids[number]):
                return None
        return number

    def _meet(self, by_id: int | None, id: str, name: str) -> tuple[int, bool]:
        """The label of a heading that may bring a new id or name, and whether the name was new."""
        known = self._lookup(id, name) if by_id is None else by_id
        before = None if known is None else self.heading(known)
        number = self._number(known, id, name) if by_id is None else by_id
        new_name = name not in ("", self.names[number]) and self._name(number, name)
        if before and before != self.heading(number):
            self._former.append((number, before))
        return number, new_name

    def _number(self, known: int | None, id: str, name: str) -> int:
        number = self._append(id or name) if known is None else known
        if id:
            self.ids[number] = id.upper() if ID.fullmatch(id) else id
            self.names[number] = self.names[number] or self.ids[number]
            self._numbers[fold(id)] = number
        return number

    def _name(self, number: int, name: str) -> bool:
        """Records another name for a label. Says whether it was new."""
        if self.names[number] in ("", self.ids[number]):
            self.names[number] = name
        elif self.find(name) is not None:
            return False
        self._numbers[fold(name)] = number
        return True

    def _append(self, id: str) -> int:
        self.ids.append(id)
        self.names.append("")
        return len(self) - 1


def _headings(citation: Citation) -> Iterator[tuple[str, str]]:
    """(id, name) pairs, with "" for what is not given."""
    ids, names = citation.mesh_ids, citation.mesh_names
    if len(ids) == len(names):
        return zip(ids, names, strict=True)
    if ids:
        return zip_longest(ids, (), fillvalue="")
    return ((name, "") if ID.fullmatch(name) else ("", name) for name in names)
