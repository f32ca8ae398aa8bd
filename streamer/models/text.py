"""Text to hashed words, without a Python object a word."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from streamer.models.kernels import Array, kernel, record, step

# `word` folds case, plurals and British spelling; `stem` also folds endings.
TOKEN = record(
    word=np.uint32,
    stem=np.uint32,
    sentence=np.uint16,
    number=np.int16,
    bracketed=np.bool_,
    capitals=np.bool_,
    joined=np.bool_,
)
# The longest real abstracts have about 1,500 words that are not stop words.
MAX_TOKENS = 2048
_NOT_ASCII = re.compile(r"[^\x00-\x7f]")
_STOP_WORDS = """
about above after again all also although among an and any are as at be because been before being
between both but by can could did do does each either for from further had has have here how
however if in into is it its may might more most much no nor not of on only or other our over same
should since so some such than that the their them then there therefore these they this those
through thus to too under until upon very was we were what when where whereas whether which while
who whom whose will with within would a s
"""
# Tried in this order, each at most once.
_ENDINGS = "ly ness ment ing ed ion ive al ic ous ar ia is um us at iz y e a o i"


class Texts(NamedTuple):
    data: Array
    starts: Array


@lru_cache(maxsize=4096)
def _to_ascii(character: str) -> str:
    plain = unicodedata.normalize("NFKD", character)
    plain = "".join(part for part in plain if not unicodedata.combining(part))
    if plain.isascii():
        return plain
    name = unicodedata.name(plain[0], "")
    if name.startswith("GREEK"):
        return f" {name.split()[-1].lower()} "
    return plain.lower() if plain.isalpha() else " "


def pack(texts: Sequence[str]) -> Texts:
    """Texts as one array of bytes, with accents dropped and Greek letters spelt out."""
    parts = [
        (text if text.isascii() else _NOT_ASCII.sub(lambda m: _to_ascii(m[0]), text)).encode()
        for text in texts
    ]
    starts = np.zeros(len(parts) + 1, np.int64)
    np.cumsum([len(part) for part in parts], out=starts[1:])
    return Texts(np.frombuffer(bytearray().join(parts), np.uint8), starts)


def word_hash(word: str) -> int:
    """What the tokeniser gives for a word that it leaves as it is (FNV-1a)."""
    value = 0x811C9DC5
    for byte in word.encode():
        value = (value ^ byte) * 0x01000193 & 0xFFFFFFFF
    return value


def _letters(ending: str) -> int:
    return int.from_bytes(ending.encode())


_STOP = np.zeros(1 << 14, np.uint32)
for _hash in map(word_hash, _STOP_WORDS.split()):
    _STOP[_hash % len(_STOP)] = _hash
_ENDING_TABLE = np.array([(_letters(e), len(e)) for e in _ENDINGS.split()])
_AE, _OE, _OUR, _TRE, _ISE, _ISAT = map(_letters, ("ae", "oe", "our", "tre", "ise", "isat"))
_IES, _XES = map(_letters, ("ies", "xes"))
_NOT_PLURAL = tuple(map(_letters, ("ss", "us", "is")))
_PLURAL_IN_ES = tuple(map(_letters, ("sses", "ches", "shes")))
_E, _S, _Y, _Z, _R, _DOT, _BRACKET, _SPACE, _HYPHEN = b"esyzr.( -"


@step
def _hash_of(letters: Array, size: int) -> int:
    value = 0x811C9DC5
    for i in range(size):
        value = (value ^ letters[i]) * 0x01000193 & 0xFFFFFFFF
    return value


@step
def _tail(letters: Array, size: int) -> int:
    """The last letters as one integer, so that an ending is a single comparison."""
    tail = 0
    for i in range(max(0, size - 7), size):
        tail = tail << 8 | letters[i]
    return tail


@step
def _singular(letters: Array, size: int) -> int:
    tail = _tail(letters, size)
    if size < 4 or letters[size - 1] != _S or tail & 0xFFFF in _NOT_PLURAL:
        return size
    if tail & 0xFFFFFF == _IES and size > 4:
        letters[size - 3] = _Y
        return size - 2
    if tail & 0xFFFFFFFF in _PLURAL_IN_ES or tail & 0xFFFFFF == _XES:
        return size - 2
    return size - 1


@step
def _american(letters: Array, size: int) -> int:
    kept, tail = 0, 0
    for i in range(size):
        tail = (tail << 8 | letters[i]) & 0xFFFFFFFF
        if size > 4 and (tail & 0xFFFF in (_AE, _OE) or (tail & 0xFFFFFF == _OUR and i > 4)):
            kept -= 1
        elif tail == _ISAT and i > 6:
            letters[kept - 2] = _Z
        elif tail & 0xFFFFFF == _ISE and i > 5:
            letters[kept - 1] = _Z
        letters[kept] = letters[i]
        kept += 1
    if tail & 0xFFFFFF == _TRE:
        letters[kept - 2], letters[kept - 1] = _E, _R
    return kept


@step
def _stem(letters: Array, size: int) -> int:
    tail = _tail(letters, size)
    for i in range(len(_ENDING_TABLE)):
        ending, length = _ENDING_TABLE[i, 0], _ENDING_TABLE[i, 1]
        if tail & (1 << 8 * length) - 1 == ending and size - length >= 4:
            size -= length
            tail = _tail(letters, size)
    return size


@step
def _is_letter(byte: int) -> bool:
    return 97 <= byte | 32 <= 122 or byte > 127


@step
def _is_digit(byte: int) -> bool:
    return 48 <= byte <= 57


@step
def tokenise(text: Array, tokens: Array, count: int, letters: Array) -> int:
    """Appends a text's words and numbers to `tokens[:count]`, less the stop words.

    Returns the new count. Letters and digits are split, so that IL2 is IL-2.
    """
    sentence = tokens[count - 1].sentence + 1 if count else 0
    i, end, joined = 0, len(text), False
    while i < end and count < len(tokens):
        start, size, capitals, number = i, 0, 0, -1
        if _is_letter(text[i]):
            while i < end and _is_letter(text[i]):
                capitals += text[i] < 97
                letters[size] = text[i] if text[i] > 127 else text[i] | 32
                size += size < len(letters) - 1
                i += 1
        elif _is_digit(text[i]):
            number = 0
            while i < end and _is_digit(text[i]):
                number = min(number * 10 + text[i] - 48, 9999)
                letters[size] = text[i]
                size += size < len(letters) - 1
                i += 1
            if i + 1 < end and text[i] == _DOT and _is_digit(text[i + 1]):
                letters[size], i = _DOT, i + 1  # The decimals say nothing of the subject.
                size += size < len(letters) - 1
                while i < end and _is_digit(text[i]):
                    i += 1
        else:
            if text[i] == _DOT and i + 2 < end and text[i + 1] == _SPACE and text[i + 2] < 97:
                sentence += 1
            joined &= text[i] in (_SPACE, _HYPHEN)
            i += 1
            continue
        word = stem = _hash_of(letters, size)
        if _STOP[word % len(_STOP)] == word and not (capitals == size and (start or size > 1)):
            continue
        if number < 0 and not (capitals == size and size <= 5):
            size = _american(letters, _singular(letters, size))
            word = _hash_of(letters, size)
            stem = _hash_of(letters, _stem(letters, size))
        token = tokens[count]
        token.word, token.stem, token.sentence, token.number = word, stem, sentence, number
        token.bracketed = start > 0 and text[start - 1] == _BRACKET
        token.capitals, token.joined = capitals > 1, joined
        count, joined = count + 1, True
    return count


@kernel
def new_tokens() -> tuple[Array, Array]:
    """Room for `tokenise`: the tokens, and the letters of one word."""
    return np.empty(MAX_TOKENS, TOKEN), np.empty(48, np.uint8)
