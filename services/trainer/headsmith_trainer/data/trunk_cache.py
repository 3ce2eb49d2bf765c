"""The keys and values of each article, for training an adapter that acts only after the article.

The article is read as a server reads it, in the serving precision, and needs no gradient.
"""

import hashlib
import shutil
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import cast

import torch
from safetensors.torch import load, save
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from headsmith_shared.models.decoder import Decoder
from headsmith_shared.models.family import HeadlineModel, TokenLists, padded
from headsmith_shared.models.loader import LoadedModel
from headsmith_shared.models.lora import Adapter
from headsmith_shared.precision import prepare_for_serving
from headsmith_shared.storage.atomic import write_atomically

# An article of SmolLM3's takes 60 MB. Past these limits, one is read each time that it is met.
MOST_BYTES = 20e9
_SPARE_BYTES = 2e9  # Of the disk, which checkpoints need.


class TrunkCache:
    """One file for each trunk, which epochs, preference pairs, workers and runs can all share."""

    def __init__(self, folder: Path, base: LoadedModel, device: torch.device) -> None:
        """No other base may use the folder."""
        self._folder, self._base, self._device = folder, base, device
        folder.mkdir(parents=True, exist_ok=True)
        self._bytes = sum(each.stat().st_size for each in folder.iterdir())

    @cached_property
    def served(self) -> HeadlineModel:
        """The base as a server runs it, with the adapter that is being trained."""
        model = self._base.reopened()
        prepare_for_serving(model, self._device, "auto")
        model.network.adapters.attach(cast(Adapter, self._base.network.adapters.attached))
        return model.network

    def logits(self, network: HeadlineModel, prompts: TokenLists, headlines: TokenLists) -> Tensor:
        """As the network's `forward`. Further headlines reuse the prompts in turn."""
        adapter, repeats = cast(Adapter, network.adapters.attached), len(headlines) // len(prompts)
        trunks, branches = zip(*map(adapter.split, prompts), strict=True)
        read = [self._one(each).to(network.device) for each in trunks] * repeats
        # [pairs, trunk tokens, layers, keys and values, heads, head size]
        past = pad_sequence(read, batch_first=True)
        lengths = torch.tensor(list(map(len, read)), device=network.device)
        return _logits_after(cast(Decoder, network), past, lengths, branches * repeats, headlines)

    def _one(self, trunk: Sequence[int]) -> Tensor:
        """[tokens, layers, keys and values, heads, head size], in float16 even if not stored."""
        path = self._folder / hashlib.sha256(repr(list(trunk)).encode()).hexdigest()[:32]
        with suppress(FileNotFoundError):
            return load(path.read_bytes())["trunk"]
        read = self._read(trunk)
        if self._bytes < MOST_BYTES and shutil.disk_usage(self._folder).free > _SPARE_BYTES:
            write_atomically(path, save({"trunk": read}))
            self._bytes += read.nbytes
        return read

    @torch.no_grad()
    def _read(self, trunk: Sequence[int]) -> Tensor:
        layers = []

        def store(_layer: int, keys: Tensor, values: Tensor) -> None:
            layers.append(torch.cat([keys, values]).half())

        with torch.autocast(self._device.type, enabled=False):
            network = cast(Decoder, self.served)
            with network.adapters.applied([], in_trunk=True):
                for _ in network.prefill(*padded([trunk], network.device), store):
                    pass
        return torch.stack(layers).movedim(3, 0).contiguous().cpu()


def _logits_after(
    network: Decoder, past: Tensor, lengths: Tensor, branches: TokenLists, headlines: TokenLists
) -> Tensor:
    """[pairs, longest headline, vocabulary], from the padded trunks and their `lengths`."""
    rests = [[*branch, *text[:-1]] for branch, text in zip(branches, headlines, strict=True)]
    tokens, _ = padded(rests, network.device)
    index = torch.arange(tokens.size(1), device=network.device)
    in_trunk = torch.arange(past.size(1), device=network.device) < lengths[:, None, None]
    earlier = (index <= index[:, None]).expand(len(rests), -1, -1)
    visible = torch.cat([in_trunk.expand(-1, len(index), -1), earlier], dim=2)[:, None]

    def attend(layer: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        past_keys, past_values = past[:, :, layer].permute(2, 0, 3, 1, 4).to(keys.dtype)
        keys, values = torch.cat([past_keys, keys], dim=2), torch.cat([past_values, values], dim=2)
        mixed: Tensor = network.attention(queries, keys, values, visible)
        return mixed

    hidden = network.hidden_states(tokens, lengths[:, None] + index, attend)
    return network.headline_logits(hidden, branches, headlines)
