"""The result of a search."""

from collections.abc import Sequence
from dataclasses import dataclass

# The log-probability of the end token below which the model does not think that it is done.
PLAUSIBLE_ENDING = -4.0


@dataclass(frozen=True)
class Hypothesis:
    """One sequence of tokens that a search produced, with its scores."""

    group: int
    tokens: tuple[int, ...]  # With the end token, if finished.
    finished: bool
    score: float
    log_probability: float
    mean_entropy: float
    last_log_probability: float = 0

    @property
    def mean_log_probability(self) -> float:
        return self.log_probability / len(self.tokens)


@dataclass(frozen=True)
class SearchResult:
    """All the hypotheses of one request's search."""

    results: list[Hypothesis]  # In group order. A group that ran out of legal tokens has none.
    spares: list[Hypothesis]  # The other finished hypotheses, best score first, then those offered.
    salience: Sequence[float] = ()  # From a pointer model, for each token of the prompt.

    @classmethod
    def of(cls, hypotheses: list[Hypothesis], offered: Sequence[Hypothesis] = ()) -> "SearchResult":
        """Each group's result is its best finished hypothesis, or else its best unfinished one."""
        results: dict[int, Hypothesis] = {}
        spares = []
        for hypothesis in sorted(hypotheses, key=lambda each: (not each.finished, -each.score)):
            if hypothesis.group not in results:
                results[hypothesis.group] = hypothesis
            elif hypothesis.finished:
                spares.append(hypothesis)
        return cls([results[group] for group in sorted(results)], [*spares, *offered])
