"""What an adapter's training keeps of each article, since the adapter cannot change it."""

from pathlib import Path

import torch

from headsmith_shared.models.loader import LoadedModel
from headsmith_trainer.data.encoder_cache import EncoderCache, has_frozen_encoder
from headsmith_trainer.data.trunk_cache import TrunkCache

PromptCache = EncoderCache | TrunkCache


def prompt_cache(model: LoadedModel, folder: Path, device: torch.device) -> PromptCache | None:
    """None if training changes how the article is read."""
    adapter = model.network.adapters.attached
    if adapter and adapter.invocation:
        return TrunkCache(folder, model.base or model, device)
    return EncoderCache(folder) if has_frozen_encoder(model.network) else None
