"""One record of a MeSH release."""

from msgspec import Struct


class Descriptor(Struct, frozen=True, array_like=True, gc=False):
    id: str
    name: str
    # Every entry term of every concept, in the file's order.
    terms: tuple[str, ...] = ()
    tree_numbers: tuple[str, ...] = ()
