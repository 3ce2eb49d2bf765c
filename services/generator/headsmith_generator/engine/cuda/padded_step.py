"""A decode step with fixed shapes, which gives the same results as `ExactStep`."""

import torch
from torch import Tensor

from headsmith_shared.models.decode_step import StepContext


class PaddedStep:
    """A `Step` over the first slots at once, each padded to the same rows and cached tokens.

    It never reads a value back from the device, so a CUDA graph can capture it.
    """

    def __init__(
        self,
        context: StepContext,
        tokens: Tensor,  # [slots, rows], as are the next two.
        positions: Tensor,
        cache_positions: Tensor,  # Where in its slot each row is stored.
        distances: Tensor,  # [slots, rows, stored tokens]
        prompt_lengths: Tensor,  # [slots]
    ) -> None:
        self._context, self.tokens, self.positions = context, tokens, positions
        self._cache_positions, self._distances = cache_positions[:, None, :, None], distances
        self._bias = context.attention.contiguous_bias(context.bias_at(distances))
        index = torch.arange(context.prompts.tokens, device=tokens.device)
        padding = index >= prompt_lengths[:, None, None, None]
        mask_bias = self._bias.new_zeros(padding.shape).masked_fill(padding, -torch.inf)
        self._prompt_bias = context.attention.contiguous_bias(mask_bias)

    def attend(self, layer: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        slots = self._context.rows.buffer[layer, :, : len(queries)]
        slots[0].scatter_(2, self._cache_positions.expand_as(keys), keys)
        slots[1].scatter_(2, self._cache_positions.expand_as(values), values)
        stored = slots[:, :, :, : self._distances.size(-1)]
        mixed: Tensor = self._context.attention(queries, *stored, self._bias)
        return mixed

    def cross_attend(self, layer: int, queries: Tensor) -> Tensor:
        prompts = self._context.prompts
        stored = prompts.buffer[layer, :, : len(queries), :, : prompts.tokens]
        mixed: Tensor = self._context.attention(queries, *stored, self._prompt_bias)
        return mixed

    def save_state(self, layer: int, state: Tensor) -> None:
        slots = self._context.recurrent.buffer[layer, 0, : len(state)]
        slots.scatter_(2, self._cache_positions.expand_as(state[:, None]), state[:, None])

    def parent_state(self, layer: int) -> Tensor:
        slots, _, tokens = self._distances.shape
        stored = self._context.recurrent.buffer[layer, 0, :slots, 0, :tokens]
        return (self._distances == 1).to(stored.dtype) @ stored
