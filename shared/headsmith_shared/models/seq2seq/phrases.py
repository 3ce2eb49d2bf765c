"""Phrase-based attention, in the heterogeneous form of Nguyen and Joty (2018).

Keys and values come from convolutions of width 1 and of width 2, and one softmax covers both. There
is one query for each position.

A token holds two keys side by side: that of the bigram which it ends, then its own. So a cache
stores one wide key a token, and a bigram is hidden exactly when its second token is.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from headsmith_shared.models.attention import Attention, split_heads


class KeysAndValues(nn.Module):
    """Projects tokens to keys and values, with those of bigrams beside them if `phrases` is set."""

    def __init__(self, width: int, heads: int, *, phrases: bool) -> None:
        super().__init__()
        self.heads = heads
        self.tokens = nn.Linear(width, 2 * width)
        self.bigrams = nn.Linear(2 * width, 2 * width) if phrases else None

    def forward(self, hidden: Tensor, before: Tensor | None = None) -> tuple[Tensor, ...]:
        """`before` is each token's predecessor, where that is not simply the one beside it."""
        single = split_heads(self.tokens(hidden), self.heads, parts=2)
        if self.bigrams is None:
            return single
        before = pad(hidden, (0, 0, 1, -1)) if before is None else before
        double = split_heads(self.bigrams(torch.cat([before, hidden], -1)), self.heads, parts=2)
        return tuple(torch.cat(pair, -1) for pair in zip(double, single, strict=True))


class PhraseAttention(Attention):
    """Attention over both unigram and bigram keys. The first token ends no bigram."""

    def __init__(self, scale: float) -> None:
        super().__init__(scale)
        self.joint = Attention(scale)

    def contiguous_bias(self, bias: Tensor) -> Tensor:
        doubled = torch.stack([bias, bias], -1).flatten(-2)
        # A slice of one row counts as contiguous, and would keep an offset that crashes CUDA.
        return self.joint.contiguous_bias(doubled[..., 1:].clone())

    def forward(
        self,
        queries: Tensor,
        keys: Tensor,
        values: Tensor,
        bias: Tensor | None = None,
        is_causal: bool = False,
    ) -> Tensor:
        assert not is_causal, "that takes a bias, as there are more keys than queries"
        keys, values = (x.unflatten(-1, (2, -1)).flatten(2, 3)[:, :, 1:] for x in (keys, values))
        mixed: Tensor = self.joint(queries, keys, values, bias)
        return mixed
