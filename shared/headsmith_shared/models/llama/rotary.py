"""Rotary positions (Su and others, 2021), and the ways of stretching them over a longer window."""

import math
from dataclasses import dataclass
from typing import Literal, Self

import torch
from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, model_validator
from torch import Tensor, nn

from headsmith_shared.models.decoder import PositionEncoder


class RotaryConfig(BaseModel):
    """The rotary position settings of a Hugging Face config.json."""

    model_config = ConfigDict(extra="forbid")

    rope_type: Literal["default", "linear", "llama3", "yarn"]
    rope_theta: float = Field(gt=1)
    original_max_position_embeddings: PositiveInt
    partial_rotary_factor: Literal[1] = 1
    factor: PositiveFloat = 1
    low_freq_factor: PositiveFloat = 1  # These two are llama3's, and the rest yarn's.
    high_freq_factor: PositiveFloat = 4
    beta_slow: PositiveFloat = 1
    beta_fast: PositiveFloat = 32
    attention_factor: PositiveFloat | None = None
    truncate: Literal[True] = True

    @model_validator(mode="after")
    def _says_how_far(self) -> Self:
        if self.rope_type != "default" and "factor" not in self.model_fields_set:
            raise ValueError(f"rope_type {self.rope_type} needs a factor")
        return self


@dataclass(frozen=True)
class Rotation:
    """The `PositionEncoder` that turns each channel i of a head with channel i + head size / 2."""

    cos: Tensor  # [batch, 1, length, head size], as is the next.
    sin: Tensor

    def __call__(self, heads: Tensor) -> Tensor:
        partners = heads.roll(heads.size(-1) // 2, -1)
        return (heads * self.cos + partners * self.sin).to(heads.dtype)


class Rotary(nn.Module):
    """Rotary position embeddings, with their frequencies scaled as the config says."""

    frequencies: Tensor

    def __init__(self, config: RotaryConfig, head_size: int) -> None:
        super().__init__()
        pairs = torch.arange(head_size // 2, device="cpu")  # Real even in a weightless model.
        plain = 1 / config.rope_theta ** (2 * pairs / head_size)
        stretched = torch.lerp(plain, plain / config.factor, _stretch(config, pairs, plain))
        self.register_buffer("frequencies", stretched, persistent=False)
        self._gain = 1.0
        if config.rope_type == "yarn":
            self._gain = config.attention_factor or 1 + 0.1 * math.log(max(config.factor, 1))

    def at(self, positions: Tensor) -> PositionEncoder:
        """The rotation for positions [batch, length]."""
        cos, sin = self.cos_and_sin(positions[:, None])
        return Rotation(torch.cat([cos, cos], -1), torch.cat([-sin, sin], -1))

    def cos_and_sin(self, positions: Tensor) -> tuple[Tensor, Tensor]:
        """They have one more axis than the positions, of half a head's size."""
        angles = positions[..., None] * self.frequencies.to(positions.device)
        return angles.cos() * self._gain, angles.sin() * self._gain


def _stretch(config: RotaryConfig, pairs: Tensor, frequencies: Tensor) -> Tensor:
    """How far each frequency is slowed by `factor`, from 0 to 1.

    llama3 and yarn (Peng and others, 2023) spare those that turn often within the trained window.
    """
    window = config.original_max_position_embeddings
    if config.rope_type == "llama3":
        few, many = config.low_freq_factor, config.high_freq_factor
        turns = window * frequencies / math.tau
        return ((many - turns) / max(many - few, 1e-3)).clamp(0, 1)
    if config.rope_type == "yarn":
        fast, slow = (
            len(pairs) * math.log(window / (math.tau * turns), config.rope_theta)
            for turns in (config.beta_fast, config.beta_slow)
        )
        first, last = max(math.floor(fast), 0), min(math.ceil(slow), 2 * len(pairs) - 1)
        return ((pairs - first) / (last - first or 1e-3)).clamp(0, 1)
    return torch.full_like(frequencies, config.rope_type == "linear")
