"""The trained part of a pointer model, after Vinyals and others (2015) and Gu and others (2016).

An alignment says where in the prompt a written token was copied from, as weights over positions.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from headsmith_shared.models.bert import BertLayer
from headsmith_shared.models.dropout import Dropout

HEADS = 4
_JUMP = 1e-3  # The weight of a copy of a token that does not go on from the last one.
_RELATIONS = 4  # The ways in which `point` relates a position to what has been copied.


class Memory(NamedTuple):
    """What the decoder knows of a batch of prompts. Each is [prompts, length, ...]."""

    tokens: Tensor  # -1 is padding.
    values: Tensor
    keys: Tensor
    salience: Tensor  # The log-odds that a token's word is in the published headline.


def align(before: Tensor, prompt: Tensor, tokens: Tensor) -> Tensor:
    """The alignments [rows, length] of `tokens` [rows], given those of the tokens before them.

    A token that the prompt lacks has none.
    """
    weights = (prompt == tokens[:, None]) * (before.roll(1, -1) + _JUMP)
    return weights / weights.sum(-1, keepdim=True).clamp(min=_JUMP)


class PointerDecoder(nn.Module):
    """Scores each position of the prompt as the source of the next token."""

    def __init__(self, encoded_width: int, width: int, dropout: float) -> None:
        super().__init__()
        self.norm, self.narrow = nn.LayerNorm(encoded_width), nn.Linear(encoded_width, width)
        self.place = nn.Linear(3, width)
        self.layers = nn.ModuleList([BertLayer(width, 2 * width, HEADS, 1e-5)])
        self.keys, self.salience = nn.Linear(width, width), nn.Linear(width, 1)
        self.token = nn.Linear(encoded_width, width)
        self.recurrent = nn.GRU(width, width, batch_first=True)
        self.query = nn.Sequential(
            nn.Linear(2 * width, width), nn.GELU(), nn.Linear(width, width + _RELATIONS + 1)
        )
        self.dropout = Dropout(dropout)

    def read(self, tokens: Tensor, encoded: Tensor) -> Memory:
        """`encoded` is [prompts, length, encoded width], and `tokens` is padded with -1."""
        position = torch.arange(tokens.size(1), device=tokens.device).expand_as(tokens).float()
        repeats = (tokens[:, None] == tokens[..., None]).sum(-1)
        place = torch.stack([position / 100, position.log1p() / 3, repeats.log()], -1)
        hidden = self.narrow(self.dropout(self.norm(encoded))) + self.place(place.to(encoded))
        padding = hidden.new_zeros(tokens.shape).masked_fill(tokens < 0, -torch.inf)
        for layer in self.layers:
            hidden = layer(hidden, padding[:, None, None] if len(tokens) > 1 else None)
        hidden = self.dropout(hidden)
        return Memory(tokens, hidden, self.keys(hidden), self.salience(hidden)[..., 0])

    def point(
        self,
        memory: Memory,
        embedded: Tensor,
        alignment: Tensor,
        coverage: Tensor,
        state: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        """Log-probabilities [rows, steps, length] over positions, and the recurrent state.

        For each step, it takes the last token's embedding and alignment, and the sum of the
        alignments so far. A memory of one prompt serves all the rows.
        """
        inputs = alignment.to(memory.values) @ memory.values + self.token(embedded)
        outputs, after = self.recurrent(inputs, state)
        query = self.query(torch.cat([outputs, inputs], -1))
        content, gains = query.split([inputs.size(-1), _RELATIONS + 1], -1)
        # Whether a position comes next, was copied before, or lies ahead, and how far ahead.
        ahead = alignment.cumsum(-1) - alignment
        relations = [alignment.roll(1, -1), coverage, ahead, ahead.cumsum(-1).log1p() / 3]
        features = torch.stack(
            [*relations, memory.salience.sigmoid()[:, None].expand_as(ahead)], -1
        )
        scores = content @ memory.keys.mT / inputs.size(-1) ** 0.5
        scores = scores.float() + 3 * (features * gains[:, :, None]).sum(-1)
        return scores.masked_fill(memory.tokens[:, None] < 0, -torch.inf).log_softmax(-1), after
