"""Models of the real shapes with random weights, which cost as much to run as trained ones."""

import json
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from tokenizers import ByteLevelBPETokenizer

from benchmarks.speed.callers import EXAMPLE, UNWRITTEN
from headsmith_shared.model_store.locate import DEFAULT_MODEL, LIGHT_VERIFIER, QUICK_MODEL
from headsmith_shared.models.family import NewModel
from headsmith_shared.models.loader import FAMILIES

Config = dict[str, Any]

_GPT2 = {"model_type": "gpt2", "eos_token_id": 1}
_T5 = {"model_type": "t5", "feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}
_LLAMA = {"model_type": "llama", "eos_token_id": 1, "num_attention_heads": 9}
_LLAMA |= {"num_key_value_heads": 3, "tie_word_embeddings": True}
_OURS = {"vocab_size": 1000, "embedding_size": 32, "width": 64, "layers": 2, "dropout": 0}
_BERT = {"vocab_size": 1000, "hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2}
_BERT |= {"num_attention_heads": 4, "max_position_embeddings": 514}
_ROBERTA = {"model_type": "xlm-roberta", "eos_token_id": 1, "pad_token_id": 2, "type_vocab_size": 1}
_ROBERTA |= {"bos_token_id": 0, "layer_norm_eps": 1e-5, "hidden_act": "gelu"}
VERIFIER: Config = _BERT | {
    "layer_norm_eps": 1e-7,
    "hidden_act": "gelu",
    "pooler_hidden_act": "gelu",
    "position_buckets": 64,
    "norm_rel_ebd": "layer_norm",
    "pos_att_type": ["p2c", "c2p"],
    "relative_attention": True,
    "share_att_key": True,
    "position_biased_input": False,
    "type_vocab_size": 0,
    "id2label": {0: "entailment", 1: "neutral", 2: "contradiction"},
}
_SMALL_FAMILIES: dict[str, Config] = {
    "qwen3": _LLAMA
    | {"model_type": "qwen3", "vocab_size": 1000, "hidden_size": 72, "head_dim": 16}
    | {"intermediate_size": 96, "num_hidden_layers": 2},
    "smollm3": _LLAMA
    | {"model_type": "smollm3", "vocab_size": 1000, "hidden_size": 144, "intermediate_size": 96}
    | {"num_hidden_layers": 4},
    "pointer": {"model_type": "headsmith-pointer", "encoder": "random", "encoder_layers": 2}
    | {"width": 32, "dropout": 0, "encoder_config": _BERT | _ROBERTA},
    "gru": _OURS | {"model_type": "headsmith-gru"},
    "phrase": _OURS
    | {"model_type": "headsmith-transformer", "heads": 4, "inner_width": 128, "phrases": True},
}
REAL: dict[str, Config] = {
    "gpt2": _GPT2,
    "flan-t5-base": _T5 | {"d_model": 768, "num_layers": 12, "num_heads": 12, "dropout_rate": 0},
    "smollm2-135m": _LLAMA
    | {"vocab_size": 49152, "hidden_size": 576, "intermediate_size": 1536, "num_hidden_layers": 30},
    **_SMALL_FAMILIES,
    "large": _GPT2 | {"vocab_size": 50_000, "n_layer": 36, "n_head": 20, "n_embd": 1280},
}
_TINY_GPT2 = _GPT2 | {"vocab_size": 1000, "n_layer": 2, "n_head": 2, "n_embd": 16}
TINY: dict[str, Config] = {
    "gpt2": _TINY_GPT2,
    "flan-t5-base": _T5
    | {
        "vocab_size": 1000,
        "d_model": 16,
        "d_kv": 8,
        "d_ff": 32,
        "num_layers": 2,
        "dropout_rate": 0,
    },
    **_SMALL_FAMILIES,
    "large": _TINY_GPT2,
}
_SMOLLM3 = {"model_type": "smollm3", "vocab_size": 128_256, "eos_token_id": 1}
_SMOLLM3 |= {"tie_word_embeddings": True, "max_position_embeddings": 65_536}
DEFAULTS: dict[str, Config] = {
    DEFAULT_MODEL: _SMOLLM3
    | {"hidden_size": 2048, "intermediate_size": 11_008, "num_hidden_layers": 36}
    | {"num_attention_heads": 16, "num_key_value_heads": 4},
    QUICK_MODEL: _T5 | {"d_model": 1024, "d_ff": 2816, "num_layers": 24, "num_heads": 16},
    LIGHT_VERIFIER: VERIFIER
    | {"vocab_size": 128_100, "hidden_size": 768, "intermediate_size": 3072}
    | {"num_hidden_layers": 12, "num_attention_heads": 12}
    | {"max_position_embeddings": 512, "position_buckets": 256},
}
TINY_DEFAULTS: dict[str, Config] = {  # The grader reads the 20th layer.
    DEFAULT_MODEL: _SMOLLM3
    | {"vocab_size": 32_128, "hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 20}
    | {"num_attention_heads": 2, "num_key_value_heads": 1},
    QUICK_MODEL: _T5 | {"d_model": 16, "d_kv": 8, "d_ff": 16, "num_layers": 1, "num_heads": 2},
    LIGHT_VERIFIER: VERIFIER | {"vocab_size": 32_128},
}


def save_random_model(config: Config, folder: Path) -> str:
    torch.manual_seed(0)
    network = FAMILIES[config["model_type"]].from_config(config)
    if isinstance(network, NewModel):
        network.initialise()
    tokenizer = ByteLevelBPETokenizer()
    tokenizer.train_from_iterator(
        [EXAMPLE], min_frequency=1, special_tokens=["<sos>", "<eos>"], show_progress=False
    )
    if hasattr(network, "head"):
        network.get_parameter("head.weight").data[tokenizer.get_vocab_size() + UNWRITTEN] = 0
    folder.mkdir()
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "config.json").write_text(json.dumps(config))
    save_file(network.checkpoint_tensors(), folder / "model.safetensors")
    return str(folder)
