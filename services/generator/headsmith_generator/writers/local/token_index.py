"""A vocabulary's tokens by their text, for rules that must hold however a word is tokenised."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache

import torch
from torch import Tensor

from headsmith_generator.analysis.phrases import is_in_word
from headsmith_shared.text.words import length_of

_SHARED_MASKS = 256


def lowered(text: bytes) -> bytes:
    """UTF-8 in lower case. The bytes of an incomplete character stay as they are."""
    decoded = text.decode(errors="surrogateescape")
    return decoded.lower().replace("’", "'").encode(errors="surrogateescape")


class TokenIndex:
    """Finds a vocabulary's tokens by their text, and holds each token's length in characters."""

    def __init__(self, pieces: list[bytes]) -> None:
        by_lower = defaultdict[bytes, list[int]](list)
        for token, piece in enumerate(pieces):
            by_lower[lowered(piece)].append(token)
        self._by_lower = dict(by_lower)
        self.most_bytes = max(map(len, by_lower))
        self._sorted = sorted((piece, token) for token, piece in enumerate(pieces))
        # A character that is only begun counts here, and one that is only finished does not.
        texts = [
            piece.lstrip(bytes(range(0x80, 0xC0))).decode(errors="replace") for piece in pieces
        ]
        lengths = [length_of("a" + text) - 1 for text in texts]
        self.longest = max(lengths)
        self.lengths: Tensor = torch.tensor(lengths)
        self.continue_a_word: Tensor = torch.tensor([is_in_word(text[:1]) for text in texts])
        self._begin_a_character = torch.tensor([not b"\x80" <= e[:1] < b"\xc0" for e in pieces])
        # All requests with only a length limit share these, and so do their copies on a GPU.
        self.with_limit = lru_cache(_SHARED_MASKS)(self._with_limit)

    def _with_limit(self, base: Tensor, room: int, free: tuple[int, ...]) -> Tensor:
        """The mask `base`, plus the tokens that are longer than `room`, but for the `free` ones."""
        mask = base | (self.lengths > room)
        if not room:  # A model that wants to go on would write accents, which take no room.
            mask |= self._begin_a_character
        mask[list(free)] = base[list(free)]
        return mask

    def spelling(self, lower: bytes) -> list[int]:
        """The tokens that are this text, in any case."""
        return self._by_lower.get(lower, [])

    def starting_with(self, text: bytes) -> Iterator[int]:
        for piece, token in self._sorted[bisect_left(self._sorted, (text, 0)) :]:
            if not piece.startswith(text):
                return
            yield token
