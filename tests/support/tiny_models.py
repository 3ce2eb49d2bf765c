"""Small models with random weights, saved as their makers' library saves them."""

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from tests.support.places import ARTICLE

KINDS = ("gpt2", "t5-1.0", "t5-1.1", "mt5")
VOCABULARY = 400
END = 1
SPECIAL_TOKENS = ["<sos>", "<eos>", "<unk>", "<special1>"]


def save_tiny_model(kind, folder):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY,
        special_tokens=SPECIAL_TOKENS,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator([ARTICLE], trainer)
    tokenizer.save(str(folder / "tokenizer.json"))

    torch.manual_seed(0)
    model = _random_model("t5-1.1" if kind == "writer" else kind)
    with torch.no_grad():
        # At their first values, norms and biases would hide a mistake in loading them.
        for parameter in model.parameters():
            parameter += 0.2 * torch.randn_like(parameter)
        if kind == "writer":
            _make_it_write_a_word(model, tokenizer)
    model.save_pretrained(folder)
    return folder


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
