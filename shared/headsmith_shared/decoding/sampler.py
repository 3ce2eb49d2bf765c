"""Temperature, top-k and top-p sampling, with each row's own settings."""

import torch
from torch import Tensor

from headsmith_shared.decoding.beams import Beams


def keep_drawn_token(token_scores: Tensor, beams: Beams) -> Tensor:
    """`token_scores` [rows, vocabulary], with all but one sampled token in each row masked."""
    ranked, tokens = token_scores.sort(descending=True, stable=True)
    rank = torch.arange(ranked.size(1), device=ranked.device)
    uniform = beams.draws.gather(1, beams.length[:, None])
    top_k, temperature, top_p, uniform = (
        each.to(ranked.device, non_blocking=True).reshape(-1, 1)
        for each in (beams.top_k, beams.temperature, beams.top_p, uniform)
    )
    ranked = ranked.masked_fill((top_k > 0) & (rank >= top_k), -torch.inf)

    # A row with no legal token gives NaN here. Whichever token it draws stays ruled out.
    probabilities = (ranked / temperature).softmax(-1).nan_to_num()
    cumulative = probabilities.cumsum(-1)
    in_nucleus = cumulative - probabilities < top_p
    nucleus = (cumulative * in_nucleus).amax(-1, keepdim=True)
    drawn = tokens.gather(1, torch.searchsorted(cumulative, uniform * nucleus))
    return torch.full_like(token_scores, -torch.inf).scatter_(
        1, drawn, token_scores.gather(1, drawn)
    )
