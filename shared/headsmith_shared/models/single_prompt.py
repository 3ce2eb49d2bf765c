"""One article through a model's decoding state, with no engine around it."""

from collections.abc import Sequence

import torch
from torch import Tensor

from headsmith_shared.models.family import CacheLayout, DecodingState, HeadlineModel, Prefill


def prefilled_state(network: HeadlineModel, prompt: Sequence[int], max_rows: int) -> DecodingState:
    """A decoding state with the prompt prefilled in slot 0."""
    state, prefill = network.decoding_state(CacheLayout()), Prefill(0, prompt, max_rows)
    if (adapter := network.adapters.attached) and adapter.invocation:
        trunk, branch = adapter.split(prompt)
        prefill = Prefill(0, trunk, max_rows, branches=[branch])
    for _ in state.prefill([prefill]):
        pass
    return state


def forced_logits(network: HeadlineModel, prompt: Sequence[int], headline: Sequence[int]) -> Tensor:
    """Logits [headline tokens, vocabulary] by forced decoding, step by step as in serving."""
    state, logits = prefilled_state(network, prompt, len(headline)), list[Tensor]()
    for token in (network.first_token(prompt), *headline[:-1]):
        row = torch.tensor([[token], [0 if logits else -1], [0]], device=network.device)
        logits.append(state.step(*row))
    return torch.cat(logits)
