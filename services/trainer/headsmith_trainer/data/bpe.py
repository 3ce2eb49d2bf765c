"""Training a byte-level BPE tokenizer."""

from collections.abc import Iterable

from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers

from headsmith_trainer.recipes.recipe import Recipe

START, END, UNKNOWN = "<sos>", "<eos>", "<unk>"
_SPECIAL_TOKENS = [START, END, UNKNOWN, "<special1>", "<special2>", "<special3>"]


def train_bpe(texts: Iterable[str], recipe: Recipe) -> str:
    """Return the content of a tokenizer.json. A small corpus may give a smaller vocabulary."""
    tokenizer = Tokenizer(models.BPE())
    if recipe.lower_case:
        tokenizer.normalizer = normalizers.Lowercase()
    # With a prefix space, a headline's first word gets the same token as it has in the article.
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=recipe.stage == "finetune")
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=recipe.vocabulary_size,
        min_frequency=2,
        special_tokens=_SPECIAL_TOKENS,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(texts, trainer)
    return str(tokenizer.to_str())
