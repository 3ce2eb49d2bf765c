"""A frozen encoder's output for each prompt, computed once and then read from disk."""

import hashlib
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import cast

import torch
from safetensors.torch import load, save
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from headsmith_shared.models.family import HeadlineModel, TokenLists, padded
from headsmith_shared.models.t5.model import T5
from headsmith_shared.storage.atomic import write_atomically

_SPARE_BYTES = 2e9  # With less free space, which checkpoints need, a prompt is encoded every time.


def has_frozen_encoder(network: HeadlineModel) -> bool:
    adapter = network.adapters.attached
    return bool(network.has_encoder and adapter and not adapter.changes_prefill)


class EncoderCache:
    """One file for each prompt, which epochs, preference pairs, workers and runs can all share."""

    def __init__(self, folder: Path) -> None:
        """No other encoder may use the folder."""
        self._folder = folder
        folder.mkdir(parents=True, exist_ok=True)

    def logits(self, network: HeadlineModel, prompts: TokenLists, headlines: TokenLists) -> Tensor:
        """As the network's `forward`. Further headlines reuse the prompts in turn."""
        t5 = cast(T5, network)
        return t5.decode(*self._encode(t5, prompts), headlines)

    def _encode(self, network: T5, prompts: TokenLists) -> tuple[Tensor, Tensor]:
        """As `T5.encode`, but rounded to float16 whether it was stored or not."""
        encoded = pad_sequence([self._one(network, each) for each in prompts], batch_first=True)
        return encoded.to(network.device).float(), padded(prompts, network.device)[1]

    @torch.no_grad()
    def _one(self, network: T5, prompt: Sequence[int]) -> Tensor:
        path = self._folder / hashlib.sha256(repr(list(prompt)).encode()).hexdigest()[:32]
        with suppress(FileNotFoundError):
            return load(path.read_bytes())["encoded"]
        encoded = network.encode([prompt])[0][0].to("cpu", torch.float16)
        if shutil.disk_usage(self._folder).free > _SPARE_BYTES:
            write_atomically(path, save({"encoded": encoded}))
        return encoded
