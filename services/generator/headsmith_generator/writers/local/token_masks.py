"""The token masks that keep a headline to one line of valid text."""

import codecs
import re

import torch
from torch import Tensor

from headsmith_shared.models.family import HeadlineModel
from headsmith_shared.models.vocabulary import Vocabulary

_UNPRINTABLE = re.compile(rb"[\x00-\x1f\x7f]|\xef\xbf\xbd")  # Control characters and U+FFFD.
# Qwen and Llama 3 have single tokens for a line's last marks and its end.
_ENDS_A_LINE = re.compile(rb'\n+|(?:[.?!)]"?|"|\*\*)\n\n?')


class TokenMasks:
    """One model's end tokens, and its masks of unprintable tokens and broken UTF-8."""

    def __init__(self, vocabulary: Vocabulary, network: HeadlineModel) -> None:
        # A model may have more outputs than its tokenizer has tokens.
        self.pieces = vocabulary.pieces + [b""] * (network.vocabulary_size - vocabulary.size)
        # A model that was never trained on headlines ends one with a newline.
        newlines = [
            token for token, piece in enumerate(self.pieces) if _ENDS_A_LINE.fullmatch(piece)
        ]
        self.end_tokens = tuple(
            dict.fromkeys((network.end_token, *network.other_end_tokens, *newlines))
        )

        usable = {
            token: piece
            for token, piece in enumerate(self.pieces)
            if piece and token not in vocabulary.control_tokens and not _UNPRINTABLE.search(piece)
        }
        self.unprintable = frozenset(range(len(self.pieces))) - usable.keys()
        self._continuations = {t: piece for t, piece in usable.items() if 0x80 <= piece[0] < 0xC0}
        starts = [token for token, piece in usable.items() if open_character(piece) is not None]
        self._masks = {b"": self.all_but([*starts, *self.end_tokens])}
        self.everything = self.all_but([])

    def banned(self, pending: bytes) -> Tensor:
        """The tokens that cannot follow a text which ends in this part of a character."""
        if pending not in self._masks:
            legal = [
                token
                for token, piece in self._continuations.items()
                if open_character(pending + piece) is not None
                and not _UNPRINTABLE.search(pending + piece)
            ]
            if len(self._masks) > 512:
                return self.all_but(legal)
            self._masks[pending] = self.all_but(legal)
        return self._masks[pending]

    def foreign_capitals(self, text: str) -> Tensor:
        """The tokens that would open a capitalised word which no word of this text opens with.

        It includes those that are always banned after a whole character.
        """
        words = {word.casefold() for word in re.findall(r"\w+", text)}
        openings = {word[:end] for word in words for end in range(1, min(len(word), 32) + 1)}
        pieces = (piece.decode(errors="ignore") for piece in self.pieces)
        return self.banned(b"") | torch.tensor(
            [p[:1] == " " and p[1:2].isupper() and p[1:].casefold() not in openings for p in pieces]
        )

    def all_but(self, tokens: list[int]) -> Tensor:
        mask = torch.ones(len(self.pieces), dtype=torch.bool)
        mask[tokens] = False
        return mask


def open_character(text: bytes) -> bytes | None:
    """The bytes of a last character that is still incomplete. None if `text` is not UTF-8."""
    decoder = codecs.getincrementaldecoder("utf-8")()
    try:
        decoder.decode(text)
    except UnicodeDecodeError:
        return None
    return decoder.getstate()[0]
