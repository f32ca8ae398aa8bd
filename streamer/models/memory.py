"""A member's memory, on its way into a snapshot and back."""

from typing import Any

import numpy as np

from streamer.models.rows import Rows, used


def trimmed(memory: Any) -> Any:
    """The same tree, less the parts of its arenas that are still untouched."""
    if isinstance(memory, Rows):
        return used(memory)
    return tuple(map(trimmed, memory)) if isinstance(memory, tuple) else memory


def revived(fresh: Any, saved: Any, *, learning: bool) -> Any:
    """A saved tree in the types of a `fresh` one. It stays mapped unless it is `learning`."""
    if isinstance(fresh, Rows) and learning:
        for room, part in zip(fresh, saved, strict=True):
            room[: len(part)] = part
        return fresh
    if isinstance(fresh, tuple):
        parts = [revived(a, b, learning=learning) for a, b in zip(fresh, saved, strict=True)]
        return type(fresh)(*parts) if hasattr(fresh, "_fields") else tuple(parts)
    return np.array(saved) if isinstance(saved, np.ndarray) and learning else saved
