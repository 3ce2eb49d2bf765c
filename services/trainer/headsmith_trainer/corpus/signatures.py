"""MinHash signatures (Broder, 1997) over a text's three-word shingles.

The share of positions at which two signatures agree estimates the texts' Jaccard similarity. Each
text gets two signatures. One covers all of it. The other covers its opening, and catches a story
that was cut short or extended, which looks the same to a model that reads only the start.
"""

import hashlib
import zlib

import numpy as np
from numpy.typing import NDArray

HASHES = 128
Signature = NDArray[np.uint16]  # [2, HASHES]: the whole text, then its opening.

_OPENING_WORDS = 150
_BLOCK = 4096
# The constants come from SHAKE, since numpy's random output may change between versions.
_FACTORS, _OFFSETS = np.frombuffer(
    hashlib.shake_128(b"headsmith minhash 1").digest(8 * HASHES), dtype="<u4"
).reshape(2, HASHES)
_FACTORS = _FACTORS | 1


def signature(words: list[str]) -> Signature:
    codes = np.fromiter(map(zlib.crc32, map(str.encode, [*words, "", ""])), np.uint32)
    phrases = codes[:-2] * np.uint32(0x9E3779B1) + codes[1:-1] * np.uint32(0x85EBCA6B) + codes[2:]
    phrases = (phrases ^ phrases >> np.uint32(15))[: max(1, len(words) - 2)]

    def least(part: NDArray[np.uint32]) -> NDArray[np.uint32]:
        smallest: NDArray[np.uint32] = (part[:, None] * _FACTORS + _OFFSETS).min(axis=0)
        return smallest

    whole = opening = least(phrases[:_OPENING_WORDS])
    for start in range(_OPENING_WORDS, len(phrases), _BLOCK):
        whole = np.minimum(whole, least(phrases[start : start + _BLOCK]))
    # Keeping the low 16 bits halves the size, and chance collisions remain negligible.
    return np.stack([whole, opening]).astype(np.uint16)
