"""Diverse beam search over a batch that requests join and leave between steps.

Plain beam search, greedy search and sampling are settings of the same step. The caller loops:

    frontier = search.frontier()
    results = search.advance(frontier, log-probabilities after each of the frontier's rows)

Work that is as wide as the vocabulary stays on the device of the log-probabilities. Each beam's
best tokens then come to the host in one copy, the only time that a step waits for the device.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from headsmith_shared.decoding.beams import Beams
from headsmith_shared.decoding.constraint import Constraint, apply_constraints
from headsmith_shared.decoding.groups import Grid, choose_extensions
from headsmith_shared.decoding.result import PLAUSIBLE_ENDING, Hypothesis, SearchResult
from headsmith_shared.decoding.sampler import keep_drawn_token
from headsmith_shared.decoding.settings import SearchSettings

_ROWS = _TOKENS = 2**24  # More than any batch or vocabulary has.


class Frontier(NamedTuple):
    """The distinct live hypotheses, in slot order. Groups that agree so far share one row."""

    tokens: Tensor  # Each row's newest token.
    parents: Tensor  # The row of the previous frontier that it extends, or -1 for the prompt.
    slots: Tensor
    row_of_beam: Tensor


class _Candidates(NamedTuple):
    """What the host needs to know of each beam's next token."""

    tokens: Tensor  # [beams, depth], the best first, as are the next two.
    scores: Tensor  # Net of all penalties but diversity.
    log_probs: Tensor
    end_log_probs: Tensor  # [beams, ends]
    entropy: Tensor  # [beams]


@dataclass
class _Request:
    """One request's settings, and the hypotheses that it has finished so far."""

    settings: SearchSettings
    retired: list[Hypothesis] = field(default_factory=list)
    offered: dict[tuple[int, ...], Hypothesis] = field(default_factory=dict)


class Search:
    """The beam searches of a whole batch, advanced together one token at a time."""

    def __init__(self) -> None:
        self._requests: dict[int, _Request] = {}
        self._beams = self._no_beams()
        self._constraints: list[Constraint | None] = []  # One for each row of the beams.

    def add(
        self,
        slot: int,
        settings: SearchSettings,
        first_token: int,
        end_tokens: tuple[int, ...],
        constraint: Constraint | None = None,
    ) -> None:
        """Start a search. `first_token` is what the model must read to begin the headline."""
        beams = Beams.start(slot, settings, first_token, end_tokens)
        self._beams = self._beams + beams if self._requests else beams
        self._constraints += [constraint] * settings.groups
        self._requests[slot] = _Request(settings)

    def drop(self, slot: int) -> None:
        del self._requests[slot]
        self._keep(self._beams.slot != slot)

    def frontier(self) -> Frontier:
        beams = self._beams
        # As one number each, since finding distinct rows of a table is far slower.
        identities = (beams.slot * _ROWS + beams.parent_row + 1) * _TOKENS + beams.last_token
        distinct, row_of_beam = identities.unique(return_inverse=True)
        origins = distinct // _TOKENS
        return Frontier(distinct % _TOKENS, origins % _ROWS - 1, origins // _ROWS, row_of_beam)

    def advance(self, frontier: Frontier, log_probs: Tensor) -> dict[int, SearchResult]:
        """Take one step from `log_probs` [rows, vocabulary]. Returns the slots that are done."""
        grid = self._grid()
        candidates, offering = self._candidates(frontier, log_probs, grid.width)
        if offering:
            self._offer_endings(torch.tensor(offering), candidates)
        chosen = choose_extensions(self._beams, candidates.tokens, candidates.scores, grid)

        beams = self._beams = self._beams[chosen.parent]
        beams.rank, beams.room, beams.score = chosen.rank, chosen.room, chosen.score
        beams.parent_row = frontier.row_of_beam[chosen.parent]
        log_probability = candidates.log_probs[chosen.parent, chosen.place]
        beams.extend(chosen.token, log_probability, candidates.entropy[chosen.parent])
        over = chosen.ends | (beams.length == beams.max_tokens)
        parents, tokens, slots, are_over = torch.stack(
            [chosen.parent, chosen.token, beams.slot, over]
        ).tolist()
        self._constraints = [
            None if (rule := self._constraints[parent]) is None else rule.after(token)
            for parent, token in zip(parents, tokens, strict=True)
        ]
        if retiring := [row for row, is_over in enumerate(are_over) if is_over]:
            rows = chosen.parent.new_tensor(retiring)
            for slot, hypothesis in _hypotheses(beams[rows], chosen.ends[rows]):
                self._requests[slot].retired.append(hypothesis)
            self._keep(~over)
        live = {slot for slot, is_over in zip(slots, are_over, strict=True) if not is_over}
        done = self._requests.keys() - live
        ended = {slot: self._requests.pop(slot) for slot in done}
        return {
            slot: SearchResult.of(r.retired, [*r.offered.values()]) for slot, r in ended.items()
        }

    def _candidates(
        self, frontier: Frontier, log_probs: Tensor, depth: int
    ) -> tuple[_Candidates, list[int]]:
        """Each beam's best tokens, and the beams whose constraint offers an ending."""
        rows, ends = (
            each.to(log_probs.device, non_blocking=True)
            for each in (frontier.row_of_beam, self._beams.end_tokens)
        )
        token_scores, offering = self._token_scores(log_probs[rows])
        scores, tokens = token_scores.topk(min(depth, token_scores.size(1)))
        picked = (log_probs[rows[:, None], each] for each in (tokens, ends))
        parts = [tokens, scores, *picked, _entropy(log_probs)[rows, None]]
        # Float32 holds any token's number exactly.
        copied = torch.cat([each.float() for each in parts], dim=1).cpu()
        tokens, scores, unbiased, endings, entropy = copied.split([e.size(1) for e in parts], dim=1)
        if endings.isnan().any():  # Normalising spreads one NaN over its whole row.
            raise FloatingPointError("the model's output is not a number")
        return _Candidates(tokens.long(), scores, unbiased, endings, entropy[:, 0]), offering

    def _token_scores(self, token_scores: Tensor) -> tuple[Tensor, list[int]]:
        """Apply the repeat penalty, constraints and sampling to log-probabilities, in place."""
        beams, on_device = (
            self._beams,
            partial(Tensor.to, device=token_scores.device, non_blocking=True),
        )
        written = torch.arange(beams.tokens.size(1)) < beams.length[:, None]
        penalties = -beams.repeat_penalty[:, None] * written
        token_scores.scatter_add_(1, on_device(beams.tokens), on_device(penalties))
        offering = apply_constraints(token_scores, beams.end_tokens, self._constraints)
        if len(rows := beams.sampled.nonzero().squeeze(1)):
            there = on_device(rows)
            token_scores[there] = keep_drawn_token(token_scores[there], beams[rows])
        return token_scores, offering

    def _grid(self) -> Grid:
        settings = [request.settings for request in self._requests.values()]
        return Grid(
            requests=len(settings),
            groups=max(each.groups for each in settings),
            beams=max(each.beams for each in settings),
            width=max(each.width for each in settings),
        )

    def _offer_endings(self, rows: Tensor, candidates: _Candidates) -> None:
        """Record how each of these beams would score if it ended now."""
        beams = self._beams[rows]
        ending, which = candidates.end_log_probs[rows].max(dim=1)
        token = beams.end_tokens.gather(1, which[:, None])[:, 0]
        beams.extend(token, ending, candidates.entropy[rows])
        beams.score = beams.decay * beams.score + ending
        plausible = (ending >= PLAUSIBLE_ENDING).nonzero().squeeze(1)
        for slot, hypothesis in _hypotheses(beams[plausible], torch.ones_like(plausible).bool()):
            self._requests[slot].offered.setdefault(hypothesis.tokens, hypothesis)

    def _keep(self, wanted: Tensor) -> None:
        rows = wanted.nonzero().squeeze(1)
        self._beams = self._beams[rows]
        self._constraints = [self._constraints[row] for row in rows.tolist()]

    def _no_beams(self) -> Beams:
        nobody = torch.zeros(0, dtype=torch.long)
        return Beams.start(0, SearchSettings(), 0, (0,))[nobody]


def _entropy(log_probs: Tensor) -> Tensor:
    terms = log_probs.exp().mul_(log_probs)  # An impossible token is 0 × -inf.
    # torch shares a lone row's sum among threads, which rounds it otherwise than in a batch.
    return -terms.expand(max(2, len(terms)), -1).nansum(-1)[: len(terms)]


def _hypotheses(beams: Beams, finished: Tensor) -> Iterator[tuple[int, Hypothesis]]:
    """Each row as a `Hypothesis`, with its slot."""
    columns = (beams.slot, beams.group, beams.tokens, beams.length, finished)
    mean_entropy = beams.entropy / beams.length
    measures = (beams.score, beams.log_probability, mean_entropy, beams.last_log_probability)
    rows = zip(*(column.tolist() for column in columns + measures), strict=True)
    for slot, group, tokens, length, *rest in rows:
        yield slot, Hypothesis(group, tuple(tokens[:length]), *rest)
