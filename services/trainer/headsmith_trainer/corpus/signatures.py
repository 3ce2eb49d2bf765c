"""MinHash signatures (Broder, 1997): the share of places where two agree estimates the Jaccard
similarity of the texts' three-word phrases.

A text gets two. One covers all of it. The other covers its opening, and catches a story that was
cut short or added to, which a model that reads only the start would see as the same.
"""

import hashlib
import zlib

import numpy as np
from numpy.typing import NDArray

HASHES = 128
Signature = NDArray[np.uint16]  # [2, HASHES]: the whole text, then its opening.

_OPENING_WORDS = 150
_BLOCK = 4096
# From SHAKE rather than a random generator, whose output may change between versions of numpy.
_FACTORS, _OFFSETS = np.frombuffer(
    hashlib.shake_128(b"headsmith minhash 1").digest(8 * HASHES), dtype="<u4"
).reshape(2, HASHES)
_FACTORS = _FACTORS | 1


def signature(words: list[str]) -> Signature:
    codes = np.array([zlib.crc32(word.encode()) for word in [*words, "", ""]], dtype=np.uint32)
    phrases = codes[:-2] * np.uint32(0x9E3779B1) + codes[1:-1] * np.uint32(0x85EBCA6B) + codes[2:]
    phrases = (phrases ^ phrases >> np.uint32(15))[: max(1, len(words) - 2)]

    def least(part: NDArray[np.uint32]) -> NDArray[np.uint32]:
        smallest: NDArray[np.uint32] = (part[:, None] * _FACTORS + _OFFSETS).min(axis=0)
        return smallest

    whole = opening = least(phrases[:_OPENING_WORDS])
    for start in range(_OPENING_WORDS, len(phrases), _BLOCK):
        whole = np.minimum(whole, least(phrases[start : start + _BLOCK]))
    # The low 16 bits of each halve the size, and agree by chance too seldom to matter.
    return np.stack([whole, opening]).astype(np.uint16)
