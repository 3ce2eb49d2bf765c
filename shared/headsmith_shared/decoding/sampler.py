"""Temperature, top-k and top-p sampling, with each row's own settings."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from headsmith_shared.decoding.candidates import (
    Candidates,
    TokenRules,
    on_device,
    scores_of,
    to_host,
)
from headsmith_shared.decoding.settings import Sampling


class Draw(NamedTuple):
    """One token to draw from a row of logits."""

    row: int
    sampling: Sampling
    uniform: float


def drawn_tokens(
    logits: Tensor, rules: Sequence[TokenRules], draws: Sequence[Draw]
) -> list[Candidates]:
    """One candidate for each draw."""
    rules = [rules[each.row] for each in draws]
    log_probs = logits[on_device([each.row for each in draws], logits)].float().log_softmax(-1)
    scores = scores_of(log_probs, rules)
    size = scores.size(1)
    settings = [(min(s.top_k, size) or size, s.temperature, s.top_p, u) for _, s, u in draws]
    top_k, temperature, top_p, uniform = on_device(settings, logits, torch.float32).split(1, dim=1)
    ranked, tokens = scores.sort(descending=True, stable=True)
    ranked = ranked.masked_fill(torch.arange(size, device=ranked.device) >= top_k, -torch.inf)

    # A row with no legal token gives NaN here. Whichever token it draws stays ruled out.
    probabilities = (ranked / temperature).softmax(-1).nan_to_num()
    cumulative = probabilities.cumsum(-1)
    in_nucleus = cumulative - probabilities < top_p
    nucleus = (cumulative * in_nucleus).amax(-1, keepdim=True)
    # A GPU's cumulative sum may dip in its last bits, which could put a draw past the end.
    drawn = tokens.gather(1, torch.searchsorted(cumulative, uniform * nucleus).clamp(max=size - 1))
    return to_host(log_probs, drawn, scores.gather(1, drawn), drawn[:, :0], rules)
