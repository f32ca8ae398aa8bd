"""One record of a MeSH release."""

import re

from msgspec import Struct

ID = re.compile(r"[Dd](\d{6}|\d{9})")


class Descriptor(Struct, frozen=True, array_like=True, gc=False):
    id: str
    name: str
    # Every entry term of every concept, in the file's order.
    terms: tuple[str, ...] = ()
    tree_numbers: tuple[str, ...] = ()
