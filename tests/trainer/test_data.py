import random
from collections import Counter
from itertools import islice

import numpy as np
import pytest
import torch
import transformers
from tokenizers import Tokenizer

from headsmith_shared.model_store.manifest import PromptSpec
from headsmith_shared.models.loader import load_model
from headsmith_shared.models.prompt import PromptTemplate
from headsmith_shared.prompts import build_prompt
from headsmith_shared.text.article import Article
from headsmith_trainer.data import examples
from headsmith_trainer.data.bpe import train_bpe
from headsmith_trainer.data.cross_entropy import IGNORED, summed_cross_entropy
from headsmith_trainer.data.rows import PackedRows, PairRows
from headsmith_trainer.data.shards import open_shards, write_shards
from tests.support.places import ARTICLE
from tests.support.tiny_models import END
from tests.support.training import recipe_of


def tokens(draw, longest):
    return [draw.randrange(4, 400) for _ in range(draw.randint(1, longest))]


def test_bpe_has_the_published_tokens_and_loses_no_character():
    tokenizer = Tokenizer.from_str(train_bpe([ARTICLE], recipe_of("tiny", vocabulary_size=300)))
    assert [
        tokenizer.id_to_token(n) for n in range(6)
    ] == "<sos> <eos> <unk> <special1> <special2> <special3>".split()
    assert tokenizer.get_vocab_size() == 300
    assert tokenizer.decode(tokenizer.encode("Łódź €5 😊\n\nsää").ids) == "Łódź €5 😊\n\nsää"


def test_packed_texts_get_the_loss_that_transformers_gives_them_apart(tiny_models, tmp_path):
    draw = random.Random(0)
    texts = [[0, *tokens(draw, 40), END] for _ in range(20)]
    write_shards(tmp_path, ([text] for text in texts))
    rows = PackedRows(open_shards(tmp_path), 64, END)
    batch = rows.batch(np.arange(len(rows)))
    assert set(rows.lengths[:-1]) == {64}
    assert batch.targets == sum(len(text) - 1 for text in texts)

    oracle, expected, start = (
        transformers.AutoModelForCausalLM.from_pretrained(tiny_models["gpt2"]),
        0,
        0,
    )
    for text in texts:  # One that runs on into the next row starts afresh there.
        cuts = [at for at in range(len(text) - 1) if at == 0 or (start + at) % 64 == 0]
        for first, last in zip(cuts, [*cuts[1:], len(text) - 1], strict=True):
            logits = oracle(torch.tensor([text[first:last]])).logits[0]
            expected += torch.nn.functional.cross_entropy(
                logits, torch.tensor(text[first + 1 : last + 1]), reduction="sum"
            ).item()
        start += len(text)
    assert batch.loss(load_model(str(tiny_models["gpt2"])).network, 0).item() == pytest.approx(
        expected, rel=1e-5
    )


@pytest.mark.parametrize("kind", ["gpt2", "t5-1.1"])
def test_only_headlines_count_in_a_pairs_loss(tiny_models, tmp_path, kind):
    draw, expected = random.Random(0), 0
    pairs = [[tokens(draw, 30), [*tokens(draw, 6), END]] for _ in range(9)]
    write_shards(tmp_path, pairs, shard_tokens=50)
    rows = PairRows(shards := open_shards(tmp_path))
    assert (len(shards) > 2, isinstance(shards[0].tokens, np.memmap)) == (True, True)
    auto = (
        transformers.AutoModelForCausalLM if kind == "gpt2" else transformers.AutoModelForSeq2SeqLM
    )
    oracle = auto.from_pretrained(tiny_models[kind])
    for prompt, headline in pairs:
        given = (
            (prompt + headline, [-100] * len(prompt) + headline)
            if kind == "gpt2"
            else (prompt, headline)
        )
        expected += oracle(
            torch.tensor(given[:1]), labels=torch.tensor(given[1:])
        ).loss.item() * len(headline)
    batch, network = rows.batch(np.arange(9)), load_model(str(tiny_models[kind])).network
    assert batch.loss(network, 0).item() == pytest.approx(expected, rel=1e-5)
    assert batch.loss(network, 0.1).item() != pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("smoothing", [0, 0.1])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_our_cross_entropy_and_its_gradient_equal_torchs(smoothing, dtype):
    torch.manual_seed(0)
    leaf, wanted = (
        (3 * torch.randn(70, 40_000)).to(dtype).requires_grad_(),
        torch.randint(40_000, (70,)),
    )
    wanted[::7] = IGNORED
    ours = summed_cross_entropy(leaf.clone(), wanted, smoothing)
    theirs = torch.nn.functional.cross_entropy(
        leaf.double(), wanted, reduction="sum", label_smoothing=smoothing
    )
    torch.testing.assert_close(ours, theirs.float())
    gradients = (torch.autograd.grad(4 * each, leaf) for each in (ours, theirs))
    torch.testing.assert_close(*gradients, rtol=max(1e-5, torch.finfo(dtype).eps), atol=1e-7)


def test_an_epoch_has_every_row_once_in_batches_of_like_length(tmp_path):
    draw = random.Random(0)
    write_shards(tmp_path, ([tokens(draw, 500), [END]] for _ in range(1001)))
    rows = PairRows(open_shards(tmp_path))
    batches = [each.tolist() for each in islice(rows.in_batches(16, seed=0), 126)]
    for epoch in (batches[:63], batches[63:]):
        assert sorted(row for batch in epoch for row in batch) == list(range(1001))
        assert (
            sum(rows.lengths[batch].max() * len(batch) for batch in epoch)
            < 1.05 * rows.lengths.sum()
        )
    assert batches[:63] != batches[63:]
    assert [each.tolist() for each in islice(rows.in_batches(16, 0, first_step=60), 66)] == batches[
        60:
    ]


def test_headlines_are_not_batched_by_their_length(tmp_path):
    write_shards(tmp_path, ([[5] * 20, [5] * (1 + n % 2 * 9)] for n in range(320)))
    rows = PairRows(open_shards(tmp_path))
    assert all(16 < rows.batch(each).targets < 160 for each in islice(rows.in_batches(16, 0), 20))


def test_control_tokens_in_an_article_are_text(tiny_models):
    model, article = load_model(str(tiny_models["gpt2"])), Article("a <eos> b <sos>", title="<eos>")
    [[text]] = examples.texts([[article]], model)
    [[prompt, headline]] = examples.pairs([[article]], model, 48, Counter(), training=True)
    assert (text.count(0), text.count(END), prompt.count(END), headline.count(END)) == (1, 1, 0, 1)


def test_a_brand_is_text_in_any_case_and_an_unknown_one_is_none(tiny_models):
    vocabulary = load_model(str(tiny_models["gpt2"])).vocabulary
    prompts = PromptTemplate(
        vocabulary, "<sos>{brand}: {article}<special1>", PromptSpec(brands=["The <eos> Post"])
    )
    known, unknown = (
        build_prompt(prompts, ARTICLE, 40, brand).tokens for brand in ("the <EOS> post", "Other")
    )
    assert vocabulary.decode(known).startswith(f"The <eos> Post: {ARTICLE[:9]}")
    assert (len(known), END in known, unknown) == (
        40,
        False,
        build_prompt(prompts, ARTICLE, 40).tokens,
    )
