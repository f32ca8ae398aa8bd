"""A snapshot file: a tree of plain values whose arrays are mapped, not parsed.

Layout: the magic line with the format's version; the arrays, each aligned to 64 bytes; the tree
as MessagePack, with each array as an extension that gives its type, shape and place; and the
tree's place and size, 8 bytes each. The database holds the XXH3 checksum of it all.
"""

import ast
import mmap
import os
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr
from xxhash import xxh3_128

from streamer.errors import StateError

MAGIC = b"mesh-streamer snapshot 1\n"
_ALIGNMENT = 64
# A piece this large is still in the processor's cache when it is written.
_PIECE = 1 << 17


def write(path: Path, tree: Any) -> str:
    """Writes aside and renames, so that a file of this name is whole. Returns its checksum."""
    aside, checksum = path.with_suffix(".part"), xxh3_128()

    def put(data: Any) -> int:
        padding = bytes(-file.tell() % _ALIGNMENT)
        place = file.tell() + len(padding)
        for part in padding, *(data[at : at + _PIECE] for at in range(0, len(data), _PIECE)):
            checksum.update(part)
            file.write(part)
        return place

    def extension(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray) or value.dtype.hasobject:
            raise StateError(f"a snapshot cannot hold a member's {type(value).__name__}")
        place = put(np.ascontiguousarray(value).reshape(-1).view(np.uint8))
        return msgspec.msgpack.Ext(
            0, repr((dtype_to_descr(value.dtype), value.shape, place)).encode()
        )

    try:
        with aside.open("wb") as file:
            put(MAGIC)
            index = msgspec.msgpack.encode(tree, enc_hook=extension)
            put(put(index).to_bytes(8) + len(index).to_bytes(8))
            file.flush()
            os.fsync(file.fileno())
        aside.replace(path)
        folder = os.open(path.parent, os.O_RDONLY)
        os.fsync(folder)
        os.close(folder)
    except OSError as error:
        raise StateError(f"{path}: cannot write the snapshot: {error.strerror}") from None
    finally:
        aside.unlink(missing_ok=True)
    return checksum.hexdigest()


def read(path: Path, checksum: str) -> Any:
    """The tree in a sound file. Writing to its arrays does not reach the file."""
    try:
        with path.open("rb") as file:
            data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
    except (OSError, ValueError) as error:
        raise StateError(f"{path}: {getattr(error, 'strerror', 'the snapshot is empty')}") from None
    if xxh3_128(data).hexdigest() != checksum:
        raise StateError(f"{path}: the snapshot is damaged, or belongs to another database")
    if data[: len(MAGIC)] != MAGIC:
        raise StateError(f"{path}: written by a newer release of mesh-streamer")

    def array(_: int, description: memoryview) -> Any:
        dtype, shape, place = ast.literal_eval(str(description, "utf-8"))
        return np.ndarray(shape, descr_to_dtype(dtype), data, place)

    place, size = int.from_bytes(data[-16:-8]), int.from_bytes(data[-8:])
    return msgspec.msgpack.decode(data[place : place + size], ext_hook=array)
