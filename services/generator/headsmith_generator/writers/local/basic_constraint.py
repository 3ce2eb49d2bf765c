"""The constraint on every search that is not raw."""

from typing import NamedTuple

from torch import Tensor

from headsmith_generator.writers.local.copyable import Copyable
from headsmith_generator.writers.local.token_masks import TokenMasks, open_character
from headsmith_shared.decoding.constraint import LogitBias


class BasicConstraint(NamedTuple):
    """Keeps a headline printable and not blank, and waives the repeat penalty within a copy.

    Without that waiver, the second ",000" of "1,000,000" would cost so much that the number
    changed.
    """

    masks: TokenMasks
    copyable: Copyable
    repeat_penalty: float
    also_banned: Tensor | None = None  # A mask for the whole search, from `foreign_capitals`.
    tokens: tuple[int, ...] = ()
    text: bytes = b""
    copies: tuple[bytes, ...] = ()  # The endings of `text` that begin a number or name.

    def logit_bias(self) -> LogitBias:
        refunds = {}
        for copy in self.copies:
            for token in self.tokens:
                if self.copyable.begins(copy + self.masks.pieces[token]):
                    refunds[token] = self.repeat_penalty * self.tokens.count(token)
        pending = b"" if self.text.isascii() else open_character(self.text) or b""
        banned = self.masks.banned(pending)
        if self.also_banned is not None:
            banned = banned | self.also_banned if pending else self.also_banned
        return LogitBias(banned, refunds, may_end=bool(self.text.strip()))

    def after(self, token: int) -> "BasicConstraint":
        piece = self.masks.pieces[token]
        return BasicConstraint(
            self.masks,
            self.copyable,
            self.repeat_penalty,
            self.also_banned,
            (*self.tokens, token),
            self.text + piece,
            self.copyable.under_way(self.copies, self.text, piece),
        )
