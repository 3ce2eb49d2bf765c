"""Forced decoding, which scores a given headline."""

from dataclasses import dataclass

from headsmith_generator.writers.local.token_masks import TokenMasks
from headsmith_shared.decoding.constraint import LogitBias


@dataclass(frozen=True)
class ForcedDecoding:
    """The `Constraint` that lets a search write only one given headline.

    Scoring then uses the very code that scores a suggestion.
    """

    masks: TokenMasks
    remaining: tuple[int, ...]

    def logit_bias(self) -> LogitBias:
        allowed = self.remaining[:1] or self.masks.end_tokens
        return LogitBias(self.masks.all_but(list(allowed)))

    def after(self, token: int) -> "ForcedDecoding":
        return ForcedDecoding(self.masks, self.remaining[1:])
