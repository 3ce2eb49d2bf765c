"""Small models with random weights, saved as their makers' library saves them."""

import torch
import transformers
from safetensors.torch import save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

from headsmith_shared.models.loader import FAMILIES
from tests.support.places import ARTICLE

_STRETCH = {"factor": 8.0, "original_max_position_embeddings": 32}
_LLAMA3 = _STRETCH | {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0}
_LLAMAS = {
    "llama3": ("llama", {"rope_parameters": _LLAMA3 | {"rope_theta": 500.0}}),
    "llama-linear": (
        "llama",
        {"rope_parameters": {"rope_type": "linear", "factor": 2.0, "rope_theta": 1e4}}
        | {"attention_bias": True, "mlp_bias": True, "num_key_value_heads": 4},
    ),
    "smollm3": ("smollm3", {"no_rope_layers": [0, 1], "pad_token_id": 2}),
    "qwen2": ("qwen2", {"tie_word_embeddings": True}),
    "qwen3": (
        "qwen3",
        {"rope_parameters": _STRETCH | {"rope_type": "yarn", "rope_theta": 1e3}, "head_dim": 12},
    ),
}
_TRANSFORMER = {"model_type": "headsmith-transformer", "heads": 4, "inner_width": 48}
_OURS = {
    "transformer": _TRANSFORMER,
    "phrase": _TRANSFORMER | {"phrases": True},
    "universal": _TRANSFORMER | {"universal": True},
    "gru": {"model_type": "headsmith-gru"},
    "pointer": {"model_type": "headsmith-pointer", "encoder": "xlm-roberta", "encoder_layers": 2},
}
IN_TRANSFORMERS = ("gpt2", "t5-1.0", "t5-1.1", "mt5", *_LLAMAS)
KINDS = (*IN_TRANSFORMERS, *_OURS)
VOCABULARY = 400
END = 1
SPECIAL_TOKENS = ["<sos>", "<eos>", "<unk>", "<special1>"]


def save_tiny_model(kind, folder):
    tokenizer = Tokenizer(models.BPE())
    copies = kind in ("pointer", "xlm-roberta")  # So a first word must be spelled as any other.
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=copies)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY,
        special_tokens=SPECIAL_TOKENS,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator([ARTICLE], trainer)
    if kind == "nli" or copies:
        tokenizer.post_processor = processors.BertProcessing(("<eos>", END), ("<sos>", 0))
    tokenizer.save(str(folder / "tokenizer.json"))

    torch.manual_seed(0)
    model = _random_model("t5-1.1" if kind == "writer" else kind)
    with torch.no_grad():
        # At their first values, norms and biases would hide a mistake in loading them.
        for parameter in model.parameters():
            parameter += 0.2 * torch.randn_like(parameter)
        if kind == "writer":
            _make_it_write_a_word(model, tokenizer)
    if kind in _OURS:
        save_network(model, folder)
        (folder / "config.json").write_text(model.config.model_dump_json())
    else:
        model.save_pretrained(folder, max_shard_size="50KB" if kind in _LLAMAS else "1GB")
    return folder


def save_network(network, folder):
    save_file(network.checkpoint_tensors(), folder / "model.safetensors")


def _make_it_write_a_word(model, tokenizer):
    """A random model never ends a headline, and so would offer none."""
    words = [n for text, n in tokenizer.get_vocab().items() if len(text) > 3 and text.isalpha()]
    for embedding in (model.shared, model.decoder.embed_tokens):
        embedding.weight[[0, *words], 0] = 30  # So the last layer's first feature is large.
    for block in model.decoder.block:  # Which word it is depends on the prompt.
        block.layer[1].EncDecAttention.o.weight[1:] *= 4
    model.lm_head.weight[:, 0] = 0
    model.lm_head.weight[words, 0] = 15
    model.lm_head.weight[END, 0] = 30


def _random_model(kind):
    shared = {"vocab_size": VOCABULARY, "eos_token_id": END}
    if kind == "xlm-roberta":
        shape = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 3}
        shape |= {"num_attention_heads": 4, "max_position_embeddings": 259, "pad_token_id": 2}
        config = transformers.XLMRobertaConfig(**shape, **shared, type_vocab_size=1)
        return transformers.XLMRobertaForMaskedLM(config)
    if kind == "pointer":
        encoder = _random_model("xlm-roberta").config.to_dict()
        shape = _OURS[kind] | {"encoder_config": encoder, "width": 32}
        return FAMILIES[shape["model_type"]].from_config(shape)
    if kind in _OURS:
        shape = _OURS[kind] | shared | {"embedding_size": 24, "width": 32, "layers": 2}
        network = FAMILIES[shape["model_type"]].from_config(shape)
        network.initialise()
        return network
    if kind in _LLAMAS:
        family, own = _LLAMAS[kind]
        shape = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2}
        shape |= {"num_attention_heads": 4, "num_key_value_heads": 2, "bos_token_id": 0}
        shape |= {"max_position_embeddings": 256, **shared, **own}
        config = transformers.AutoConfig.for_model(family, **shape)
        return transformers.AutoModelForCausalLM.from_config(config)
    if kind == "nli":
        shape = {"hidden_size": 32, "intermediate_size": 48, "pooler_hidden_size": 32}
        shape |= {"num_hidden_layers": 2, "num_attention_heads": 4, "vocab_size": VOCABULARY}
        shape |= {"max_position_embeddings": 64, "position_buckets": 16, "share_att_key": True}
        shape |= {"relative_attention": True, "position_biased_input": False}
        shape |= {"pos_att_type": ["p2c", "c2p"], "norm_rel_ebd": "layer_norm"}
        labels = dict(enumerate(("CONTRADICTION", "ENTAILMENT", "NEUTRAL")))
        config = transformers.DebertaV2Config(**shape, id2label=labels)
        return transformers.DebertaV2ForSequenceClassification(config)
    if kind == "gpt2":
        shape = {"n_positions": 256, "n_embd": 32, "n_layer": 2, "n_head": 4, "bos_token_id": 0}
        return transformers.GPT2LMHeadModel(transformers.GPT2Config(**shape, **shared))
    shape = {"d_model": 32, "d_kv": 6, "d_ff": 48, "num_layers": 2, "num_decoder_layers": 3}
    shape |= {"num_heads": 4, "decoder_start_token_id": 0, "relative_attention_max_distance": 40}
    if kind == "mt5":
        return transformers.MT5ForConditionalGeneration(transformers.MT5Config(**shape, **shared))
    if kind == "t5-1.1":
        shape |= {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}
    return transformers.T5ForConditionalGeneration(transformers.T5Config(**shape, **shared))
