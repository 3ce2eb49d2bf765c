"""Training a byte-level BPE tokenizer."""

from collections.abc import Iterable

from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

START, END, UNKNOWN = "<sos>", "<eos>", "<unk>"
_SPECIAL_TOKENS = [START, END, UNKNOWN, "<special1>", "<special2>", "<special3>"]


def train_bpe(texts: Iterable[str], size: int) -> str:
    """The content of a tokenizer.json. Little text gives fewer than `size` tokens."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=size,
        min_frequency=2,
        special_tokens=_SPECIAL_TOKENS,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(texts, trainer)
    return str(tokenizer.to_str())
