"""One step of diverse beam search (Vijayakumar and others, 2016): the groups extend in turn."""

from typing import NamedTuple

import torch
from torch import Tensor

from headsmith_shared.decoding.beams import Beams


class Extensions(NamedTuple):
    """The kept extensions, one a row, in order of request, group and score."""

    parent: Tensor  # A row of the beams that were extended.
    token: Tensor
    place: Tensor  # The token's place among its parent's candidates.
    score: Tensor
    ends: Tensor
    rank: Tensor
    room: Tensor


class Grid(NamedTuple):
    """The largest sizes that any request in the batch needs, to which the others are padded."""

    requests: int
    groups: int
    beams: int
    width: int


def choose_extensions(beams: Beams, tokens: Tensor, best_scores: Tensor, grid: Grid) -> Extensions:
    """Extend `beams`, given each one's best tokens [hypotheses, depth] and their scores.

    The scores are net of all penalties but diversity. Earlier groups penalise at most
    (groups - 1) * beams tokens, and a group keeps at most `beams`. So a depth of groups * beams
    gives the exact answer.
    """
    depth = tokens.size(1)
    scores = (beams.decay * beams.score)[:, None] + best_scores
    ends = (tokens[:, :, None] == beams.end_tokens[:, None, :]).any(-1)
    diversity = beams.diversity[:, None] * ~ends  # The end token is exempt.

    # cells[request, group, place] is a hypothesis, or -1 where there is none.
    request = beams.slot.diff(prepend=beams.slot[:1]).ne(0).cumsum(0)
    cells = torch.full((grid.requests, grid.groups, grid.beams), -1)
    cells[request, beams.group, beams.rank] = torch.arange(len(beams))

    distinct, numbers = tokens.unique(return_inverse=True)
    earlier = scores.new_zeros(grid.requests, len(distinct))
    rank = torch.arange(grid.beams).expand(grid.requests, -1)
    chosen = []
    for members in cells.unbind(1):  # [requests, beams]
        options = numbers[members].flatten(1)  # [requests, beams * depth]
        offered = scores[members].masked_fill(members[:, :, None] < 0, -torch.inf).flatten(1)
        offered -= diversity[members].flatten(1) * earlier.gather(1, options)

        score, pick = offered.topk(grid.beams)
        parent, number = members.gather(1, pick // depth), options.gather(1, pick)
        kept = (rank < beams.room[parent]) & score.isfinite()
        ending = ends[parent, pick % depth] & kept
        room = beams.room[parent] - ending.sum(1, keepdim=True)
        earlier.scatter_add_(1, number, kept.to(earlier.dtype))
        chosen.append((kept, parent, distinct[number], pick % depth, score, ending, rank, room))

    kept, *columns = (torch.stack(column, dim=1).flatten() for column in zip(*chosen, strict=True))
    index = kept.nonzero().squeeze(1)
    return Extensions(*(column[index] for column in columns))
