"""Choosing a GPU's decoding state: the fused one, if its kernels compile and are right."""

import math
from collections.abc import Callable

import structlog
import torch
from torch import Tensor

from headsmith_generator.engine.cuda.graphs import GraphState
from headsmith_shared.errors import shorten
from headsmith_shared.freed_memory import CAPTURING
from headsmith_shared.models.adapter_files import random_adapter
from headsmith_shared.models.cached_model import CachedModel
from headsmith_shared.models.family import CacheLayout, DecodingState, Prefill
from headsmith_shared.models.layers import swap_layers
from headsmith_shared.models.lora import Adapter

log = structlog.get_logger()

# As a share of the logits' spread. Rounding gives a third of this at most, and a fault about 1.
_MOST_ERROR = {torch.float32: 1e-3, torch.float16: 0.05, torch.bfloat16: 0.15}
_PROMPT, _BEAMS = range(20, 44), (5, 6, 7)


def graph_state(model: CachedModel, layout: CacheLayout, *, may_fuse: bool) -> GraphState:
    if may_fuse and model.suits_fused_kernels:
        if not isinstance(found := _fused_state(model, layout), str):
            return found
        log.warning("serving without the Triton kernels, which is slower", cause=found)
        with CAPTURING:
            torch.cuda.empty_cache()
    state = GraphState(model, layout)
    state.capture()
    return state


def _fused_state(model: CachedModel, layout: CacheLayout) -> GraphState | str:
    """Or else why not, with the model as it was."""
    adapter = random_adapter(model)
    adapters = (None, adapter and adapter.to(model.device))
    expected = [_logits(model, model.decoding_state(CacheLayout()), each) for each in adapters]
    undo: Callable[[], None] | None = None
    try:
        # Triton is missing on some systems, and it needs a C compiler when a kernel first runs.
        from headsmith_generator.engine.cuda.fused_layers import fused
        from headsmith_generator.engine.cuda.fused_state import FusedState

        undo = swap_layers(model, fused)
        state = FusedState(model, layout)
        state.capture(most_passes=1)
        error = max(map(_error, [_logits(model, state, each) for each in adapters], expected))
        if error <= _MOST_ERROR[model.embedding.weight.dtype]:
            state.reset()
            return state
        cause = f"their logits are off by {error:.3f} of the spread"
    except Exception as failure:
        cause = f"{type(failure).__name__}: {shorten(failure)}"
    if undo:
        undo()
    return cause


def _logits(model: CachedModel, state: DecodingState, adapter: Adapter | None) -> Tensor:
    """Those of a prompt, and then of two steps of a few beams."""
    for _ in state.prefill([Prefill(0, _PROMPT, 1 + 2 * len(_BEAMS), adapter)]):
        pass
    logits = [state.step(*torch.tensor([[model.first_token(_PROMPT)], [-1], [0]]))]
    for parents in ((0, 0, 0), (2, 0, 2)):
        logits.append(state.step(*torch.tensor([_BEAMS, parents, [0] * len(_BEAMS)])))
    state.release(0)
    return torch.cat(logits).float()


def _error(found: Tensor, expected: Tensor) -> float:
    error = float((found - expected).square().mean().sqrt() / expected.std())
    return math.inf if math.isnan(error) else error
