"""Phrase-based attention against its definition, loop by loop."""

import pytest
import torch

from headsmith_shared.models.attention import split_heads
from headsmith_shared.models.seq2seq.phrases import KeysAndValues, PhraseAttention

WIDTH, HEADS, SIZE, LENGTH = 12, 3, 4, 6


def by_definition(layer, queries, tokens, last_seen):
    """One softmax over every visible token and every bigram whose two tokens are visible."""
    mixed = torch.zeros(HEADS, len(queries), SIZE)
    for head in range(HEADS):
        own = slice(head * SIZE, (head + 1) * SIZE)
        for at, query in enumerate(queries):
            made = [layer.tokens(tokens[i]) for i in range(last_seen(at) + 1)]
            first, second = layer.bigrams.weight.split(WIDTH, dim=1)  # A convolution's two taps.
            for i in range(last_seen(at)):
                made.append(first @ tokens[i] + second @ tokens[i + 1] + layer.bigrams.bias)
            weights = [torch.exp(query[own] @ each[:WIDTH][own] / SIZE**0.5) for each in made]
            for weight, each in zip(weights, made, strict=True):
                mixed[head, at] += weight / sum(weights) * each[WIDTH:][own]
    return mixed


@pytest.mark.parametrize(
    "last_seen",
    [lambda _: LENGTH - 1, lambda at: at, lambda _: 2, lambda _: 0],
    ids=["all", "causal", "padded", "one token"],
)
@torch.no_grad()
def test_it_equals_its_definition(last_seen):
    torch.manual_seed(0)
    layer, attention = KeysAndValues(WIDTH, HEADS, phrases=True), PhraseAttention(SIZE**-0.5)
    queries, tokens = torch.randn(2, LENGTH, WIDTH)
    bias = torch.zeros(1, 1, LENGTH, LENGTH)
    for at in range(LENGTH):
        bias[..., at, last_seen(at) + 1 :] = -torch.inf
    [split] = split_heads(queries[None], HEADS, parts=1)
    ours = attention(split, *layer(tokens[None]), attention.contiguous_bias(bias))[0]
    torch.testing.assert_close(ours, by_definition(layer, queries, tokens, last_seen))
