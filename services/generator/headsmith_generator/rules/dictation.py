"""Scoring a given headline as a search that may write nothing else.

It then shares the batch, the queue and the deadlines with every other request, and its scores are
computed by the very code that computes a suggestion's.
"""

from dataclasses import dataclass

from headsmith_generator.rules.masks import TokenMasks
from headsmith_shared.decoding.constraint import LogitBias


@dataclass(frozen=True)
class ForcedDecoding:
    masks: TokenMasks
    remaining: tuple[int, ...]

    def logit_bias(self) -> LogitBias:
        allowed = self.remaining[:1] or self.masks.end_tokens
        return LogitBias(self.masks.all_but(list(allowed)))

    def after(self, token: int) -> "ForcedDecoding":
        return ForcedDecoding(self.masks, self.remaining[1:])
