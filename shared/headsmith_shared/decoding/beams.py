"""The live hypotheses of a whole batch, as one table of tensors on the host."""

from dataclasses import dataclass, fields

import torch
from torch import Tensor

from headsmith_shared.decoding.settings import Sampling, SearchSettings

_NO_SAMPLING = Sampling(seed=0)


@dataclass
class Beams:
    """The live hypotheses, one a row. Each row has its request's settings, so requests can mix."""

    slot: Tensor  # The request.
    group: Tensor
    rank: Tensor  # Its rank within its group, from 0.
    room: Tensor  # How many extensions its group may keep: beams less the finished ones.

    parent_row: Tensor  # The model row that `last_token` extends, or -1 for the prompt.
    last_token: Tensor
    tokens: Tensor  # [rows, steps]; only the first `length` of a row mean anything.
    length: Tensor
    score: Tensor
    log_probability: Tensor
    last_log_probability: Tensor
    entropy: Tensor  # Summed over steps.

    end_tokens: Tensor  # [rows, ends]
    diversity: Tensor
    repeat_penalty: Tensor
    decay: Tensor
    max_tokens: Tensor
    sampled: Tensor
    temperature: Tensor
    top_k: Tensor
    top_p: Tensor
    draws: Tensor  # [rows, steps] uniform numbers, drawn up front so the batch cannot change them.

    @classmethod
    def start(
        cls,
        slot: int,
        settings: SearchSettings,
        first_token: int,
        end_tokens: tuple[int, ...],
    ) -> "Beams":
        """One empty hypothesis of score 0 for each group."""
        groups, steps = settings.groups, settings.max_tokens
        sampling = settings.sampling or _NO_SAMPLING
        random = torch.Generator().manual_seed(sampling.seed)

        def column(value: float) -> Tensor:
            return torch.full((groups,), value)

        return cls(
            slot=column(slot),
            group=torch.arange(groups),
            rank=column(0),
            room=column(settings.beams),
            parent_row=column(-1),
            last_token=column(first_token),
            tokens=torch.zeros(groups, steps, dtype=torch.long),
            length=column(0),
            score=column(0.0),
            log_probability=column(0.0),
            last_log_probability=column(0.0),
            entropy=column(0.0),
            end_tokens=torch.tensor([end_tokens] * groups),
            diversity=column(settings.diversity),
            repeat_penalty=column(settings.repeat_penalty),
            decay=column(settings.decay),
            max_tokens=column(steps),
            sampled=column(settings.sampling is not None),
            temperature=column(sampling.temperature),
            top_k=column(sampling.top_k),
            top_p=column(sampling.top_p),
            draws=torch.rand(groups, steps, generator=random),
        )

    def extend(self, token: Tensor, log_probability: Tensor, entropy: Tensor) -> None:
        self.tokens.scatter_(1, self.length[:, None], token[:, None])
        self.length += 1
        self.last_token, self.last_log_probability = token, log_probability
        self.log_probability += log_probability
        self.entropy += entropy

    def __len__(self) -> int:
        return len(self.slot)

    def __getitem__(self, rows: Tensor) -> "Beams":
        return Beams(*(column[rows] for column in self._columns()))

    def __add__(self, other: "Beams") -> "Beams":
        return Beams(*map(_join, self._columns(), other._columns()))

    def _columns(self) -> list[Tensor]:
        return [getattr(self, column.name) for column in fields(self)]


def _join(upper: Tensor, lower: Tensor) -> Tensor:
    """Stack two columns. The narrower repeats its last value, which adds no new end token."""
    if upper.dim() == 1:
        return torch.cat([upper, lower])
    across = torch.arange(max(upper.size(1), lower.size(1)))
    return torch.cat([part[:, across.clamp(max=part.size(1) - 1)] for part in (upper, lower)])
