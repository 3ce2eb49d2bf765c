"""The adapter that a run starts from: the one that it was given, or a new one."""

import torch

from headsmith_shared.errors import invalid_setting
from headsmith_shared.model_store.adapter_folder import (
    AdapterConfig,
    base_keys,
    base_of,
    read_adapter_config,
)
from headsmith_shared.model_store.folder import is_adapter
from headsmith_shared.model_store.locate import ModelFolder
from headsmith_shared.models.adapter_files import new_adapter, read_adapter, targets_of
from headsmith_shared.models.family import HeadlineModel
from headsmith_shared.models.gpt2 import GPT2
from headsmith_trainer.recipes.recipe import Recipe


def attach_adapter(
    network: HeadlineModel, model: ModelFolder, recipe: Recipe, invocation: list[int]
) -> AdapterConfig:
    """Freeze the base's network, and give it an adapter to train. Returns that one's config.

    If its prompt has `invocation` tokens, a new adapter acts only from those on.
    """
    if not network.takes_adapters or not recipe.rank:
        raise invalid_setting("only T5, GPT-2 and Llama take adapters. Use the finetune recipe")
    base = base_keys(base_of(model))
    if is_adapter(model.path):
        network.adapters.attach(read_adapter(network, model.path))
        return read_adapter_config(model.path).model_copy(update=base)
    has_encoder = network.has_encoder
    config = AdapterConfig(
        peft_type="LORA",
        task_type="SEQ_2_SEQ_LM" if has_encoder else "CAUSAL_LM",
        r=recipe.rank,
        lora_alpha=2 * recipe.rank,
        target_modules=[
            name
            for name, target in targets_of(network).items()
            if recipe.adapt_encoder or not (has_encoder and network.is_in_prefill(target.layer))
        ],
        fan_in_fan_out=isinstance(network, GPT2),
        alora_invocation_tokens=invocation if invocation and not recipe.adapt_encoder else None,
        **base,
    )
    torch.manual_seed(recipe.seed)
    network.adapters.attach(new_adapter(network, config))
    return config
