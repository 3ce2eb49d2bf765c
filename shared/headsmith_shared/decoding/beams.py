"""One request's diverse beam search (Vijayakumar and others, 2016), on the host."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch

from headsmith_shared.decoding.candidates import Candidates, TokenRules
from headsmith_shared.decoding.constraint import Constraint
from headsmith_shared.decoding.result import PLAUSIBLE_ENDING, Hypothesis, SearchResult
from headsmith_shared.decoding.settings import SearchSettings


@dataclass(slots=True)
class Row:
    """A sequence that the model must read the last token of. Groups that agree so far share it."""

    tokens: tuple[int, ...]
    parent: int  # The row of the previous step's batch that it extends. A branch is negative.
    constraint: Constraint | None
    log_probability: float = 0
    entropy: float = 0  # Summed over steps.
    number: int = 0  # Its place in this step's batch.
    offers_ending: bool = False


class Beam(NamedTuple):
    """A live hypothesis of one group."""

    score: float
    row: Row


class _Extension(NamedTuple):
    """A beam with one more token, and the score that it would then have."""

    score: float
    row: Row
    token: int
    log_probability: float  # Of that token.
    entropy: float


class Beams:
    """The live and finished hypotheses of one request."""

    def __init__(
        self,
        settings: SearchSettings,
        first_tokens: Sequence[int],
        end_tokens: tuple[int, ...],
        constraint: Constraint | None,
    ) -> None:
        self.settings, self.first_tokens, self._end_tokens = settings, first_tokens, end_tokens
        branches = len(first_tokens)
        self.rows = [Row((), at - branches, constraint) for at in range(branches)]
        self.groups = {at: [Beam(0, self.rows[at % branches])] for at in range(settings.groups)}
        self._room = [settings.beams] * settings.groups  # Less each group's finished hypotheses.
        self._retired: list[Hypothesis] = []
        self._offered: dict[tuple[int, ...], Hypothesis] = {}
        # [groups, steps] uniform numbers, drawn up front so that the batch cannot change them.
        self.draws: list[list[float]] = []
        if settings.sampling:
            random = torch.Generator().manual_seed(settings.sampling.seed)
            self.draws = torch.rand(settings.groups, settings.max_tokens, generator=random).tolist()

    def token_rules(self) -> Iterator[TokenRules]:
        """For each row, its constraint and its repeat penalty."""
        penalty = self.settings.repeat_penalty
        for row in self.rows:
            banned, amounts = None, dict[int, float]()
            if penalty:
                for token in row.tokens:
                    amounts[token] = amounts.get(token, 0) - penalty
            if row.constraint is not None:
                wanted = row.constraint.logit_bias()
                banned, row.offers_ending = wanted.banned, wanted.offers_ending
                for token, bias in wanted.bias.items():
                    amounts[token] = amounts.get(token, 0) + bias
                if not wanted.may_end:
                    amounts |= dict.fromkeys(self._end_tokens, -math.inf)
            yield TokenRules(banned, amounts, self._end_tokens if row.offers_ending else ())

    def advance(self, by_row: Sequence[Candidates], drawn: dict[int, Candidates]) -> None:
        """Extend the groups in turn. A sampled request's groups each have a token in `drawn`."""
        taken: dict[int, int] = {}  # How often the earlier groups have kept each token.
        rows: dict[tuple[int, int], Row] = {}
        groups, self.groups = self.groups, {}
        for group, beams in groups.items():
            options = [drawn.get(group) or by_row[beam.row.number] for beam in beams]
            for beam in beams:
                if beam.row.offers_ending:
                    self._offer(group, beam, by_row[beam.row.number])
            for each in self._best(zip(beams, options, strict=True), self._room[group], taken):
                ends = each.token in self._end_tokens
                if not ends:  # The end token is exempt from diversity.
                    taken[each.token] = taken.get(each.token, 0) + 1
                if ends or len(each.row.tokens) + 1 == self.settings.max_tokens:
                    self._retired.append(_hypothesis(group, each, finished=ends))
                    self._room[group] -= 1
                    continue
                if (key := (each.row.number, each.token)) not in rows:
                    rows[key] = _extended(each)
                self.groups.setdefault(group, []).append(Beam(each.score, rows[key]))
        self.rows = [rows[key] for key in sorted(rows)]

    def result(self) -> SearchResult:
        return SearchResult.of(self._retired, [*self._offered.values()])

    def _best(
        self, options: Iterable[tuple[Beam, Candidates]], room: int, taken: dict[int, int]
    ) -> list[_Extension]:
        """A group's best extensions, the best first."""
        best: list[_Extension] = []
        decay, diversity, floor = self.settings.decay, self.settings.diversity, -math.inf
        for (score, row), found in options:
            for token, gain, log_probability in zip(*found[:3], strict=True):
                if (total := decay * score + gain) <= floor:
                    break  # The candidates come best first, and diversity only lowers a score.
                if (total := total - diversity * taken.get(token, 0)) > floor:
                    best.append(_Extension(total, row, token, log_probability, found.entropy))
                    best.sort(key=_score, reverse=True)
                    del best[room:]
                    floor = best[-1].score if len(best) == room else floor
        return best

    def _offer(self, group: int, beam: Beam, found: Candidates) -> None:
        """Record how a beam would score if it ended now."""
        ending, token = max(zip(found.asked, self._end_tokens, strict=True))
        if ending >= PLAUSIBLE_ENDING:
            score = self.settings.decay * beam.score + ending
            extension = _Extension(score, beam.row, token, ending, found.entropy)
            hypothesis = _hypothesis(group, extension, finished=True)
            self._offered.setdefault(hypothesis.tokens, hypothesis)


def _score(extension: _Extension) -> float:
    return extension.score


def _extended(extension: _Extension) -> Row:
    _, row, token, log_probability, entropy = extension
    return Row(
        (*row.tokens, token),
        row.number,
        None if row.constraint is None else row.constraint.after(token),
        row.log_probability + log_probability,
        row.entropy + entropy,
    )


def _hypothesis(group: int, extension: _Extension, *, finished: bool) -> Hypothesis:
    score, row, token, last, entropy = extension
    tokens = (*row.tokens, token)
    mean_entropy = (row.entropy + entropy) / len(tokens)
    return Hypothesis(
        group, tokens, finished, score, row.log_probability + last, mean_entropy, last
    )
