"""Scoring a given headline as a search that may write nothing else.

It then shares the batch, the queue and the deadlines with every other request, and its scores are
computed by the very code that computes a suggestion's.
"""

from dataclasses import dataclass

from headsmith_generator.rules.legibility import Legibility
from headsmith_shared.decoding.constraint import Guidance


@dataclass(frozen=True)
class Dictation:
    legibility: Legibility
    remaining: tuple[int, ...]

    def guidance(self) -> Guidance:
        allowed = self.remaining[:1] or self.legibility.end_tokens
        return Guidance(self.legibility.all_but(list(allowed)))

    def after(self, token: int) -> "Dictation":
        return Dictation(self.legibility, self.remaining[1:])
