"""The pointer recipe: its encoder, its extracts, its loss and a whole run."""

import pytest
import torch
import transformers

from headsmith.v1.generator_pb2 import CheckRequest
from headsmith_generator.writers.base import Draft
from headsmith_generator.writers.local.copied_drafts import copied_drafts
from headsmith_shared.errors import HeadsmithError
from headsmith_shared.models.loader import load_model
from headsmith_shared.prompts import words_by_token
from headsmith_shared.text.words import words_of
from headsmith_trainer.data.batches import ExtractBatch, PairBatch
from headsmith_trainer.data.extracts import extract
from headsmith_trainer.runs.estimate import estimate
from headsmith_trainer.runs.new_pointer import new_pointer
from tests.support.places import ARTICLE
from tests.support.serving import generator_of, request, texts
from tests.support.training import assert_same_run, corpus_of, recipe_of, train_here

FINNISH = (
    "Satamasilta on ollut huonossa kunnossa jo vuosia. Kaupunginvaltuusto päätti maanantaina "
    "pitkän kokouksen jälkeen sulkea satamasillan autoilta, koska sen vaijerit ovat ruostuneet."
)


@pytest.fixture
def small(tiny_models):
    encoder = f"shape.encoder={tiny_models['xlm-roberta']}"
    return "pointer", encoder, "shape.encoder_layers=2", "shape.width=16", "batch_size=8"


@pytest.fixture
def copyable_corpus(tmp_path):
    return corpus_of(tmp_path / "corpus", title=lambda body: " ".join(body.split()[1:6]))


@pytest.mark.parametrize(
    ("text", "headline", "expected"),
    [
        (
            FINNISH,
            "Kaupunginvaltuusto päätti sulkea satamasillan autoilta",
            "Kaupunginvaltuusto päätti sulkea satamasillan autoilta,",
        ),
        (  # The article's inflections are kept, and so is its verb where the headline has another.
            "Как стало известно, мэр города перекрыл старый мост, сообщила пресс-служба.",
            "Мэр города закрывает старые мосты",
            "мэр города перекрыл старый мост,",
        ),
        (FINNISH, "Tätä et olisi ikinä arvannut sillasta", ""),
    ],
)
def test_an_extract_is_the_part_of_a_sentence_that_is_like_the_headline(text, headline, expected):
    assert extract(text, headline) == expected


def test_each_token_is_given_its_word(tiny_models):
    vocabulary = load_model(str(tiny_models["pointer"])).vocabulary
    tokens = [0, *vocabulary.encode("Yhtiö-sillat, «Мост» 12"), 1]
    words = words_by_token(tokens, vocabulary)
    assert len(words) == len(tokens)
    assert list(dict.fromkeys(words)) == ["", "yhtiö", "sillat", "мост", "12"]


def test_the_encoder_is_the_published_ones_lower_layers(small, tiny_models, tmp_path):
    prompt, published = [0, *range(10, 30), 1], tiny_models["xlm-roberta"]
    theirs = transformers.AutoModel.from_pretrained(published, output_hidden_states=True)
    ours = new_pointer(recipe_of(*small), tmp_path).network.encode(prompt)
    torch.testing.assert_close(ours, theirs(torch.tensor([prompt])).hidden_states[2][0])


def test_the_loss_over_positions_is_the_loss_over_tokens(tiny_models):
    network = load_model(str(tiny_models["pointer"])).network
    prompts, extracts = [[0, 5, 6, 5, 7, 1], [0, 8, 9, 1]], [[5, 7, 1], [9, 1]]
    torch.nn.init.zeros_(network.decoder.salience.weight)
    torch.nn.init.zeros_(network.decoder.salience.bias)  # So each target adds log 2.
    salient = [[0] * len(each) for each in prompts]
    loss = ExtractBatch(prompts, extracts, salient, type(network).encode).loss(network, 0)
    expected = PairBatch(prompts, extracts).loss(network, 0) + 5 * torch.tensor(2).log()
    torch.testing.assert_close(loss, expected, atol=1e-3, rtol=0)

    no_extract = ExtractBatch(prompts, [[], []], salient, type(network).encode)
    assert no_extract.loss(network, 0).item() == pytest.approx(2 * 0.6931, abs=1e-3)


async def test_it_learns_resumes_exactly_and_is_ranked_by_salience(
    small, copyable_corpus, tmp_path
):
    keys = {"corpus": copyable_corpus, "max_steps": 40, "warmup_steps": 2, "learning_rate": 0.02}
    for out, stop_at in (("whole", None), ("resumed", 3), ("resumed", None)):
        train_here(*small, stop_at=stop_at, out=tmp_path / out, **keys)
    assert_same_run(tmp_path / "resumed", tmp_path / "whole")
    model = load_model(str(tmp_path / "whole"))
    source = model.manifest.source
    assert source["scores"]["loss"] < source["scores_before"]["loss"] / 2
    assert model.languages == ("en",)
    assert estimate(recipe_of(*small, **keys)).parameters == model.parameters

    with generator_of(model) as generator:
        generator.writer.ranking = generator.writer.ranking.model_copy(update={"salience": 1e6})
        liked = await generator.generate(request(ARTICLE, 1))
        generator.writer.ranking = generator.writer.ranking.model_copy(update={"salience": -1e6})
        disliked = await generator.generate(request(ARTICLE, 1))
    assert liked.suggestions[0].text != disliked.suggestions[0].text


async def test_it_offers_only_whole_words_of_the_article_or_the_prefix(tiny_models):
    model = load_model(str(tiny_models["pointer"]))
    ruled = request("The council voted to close the bridge", groups=8, beams=4, max_tokens=16)
    ruled.rules.prefix = "Zq:"
    with generator_of(model) as generator:
        offered = texts(await generator.generate(ruled))
        scored = await generator.check(CheckRequest(article=ruled.article, headline="Zq shuts"))
    assert offered
    assert set(words_of(" ".join(offered))) <= {"zq", *words_of(ruled.article.body)}
    assert "only copies" in scored.unscored


@pytest.mark.parametrize(
    ("text", "log_probability", "is_whole"),
    [
        ("Silta suljetaan kesäksi", -1, True),
        ("Lautta kulkee joka tunti.", -1, True),
        ("Lautta kulkee joka tunti", -5, False),
        ("Silta suljetaan", -1, False),
        ("koska vaijerit ovat ruostuneet", -1, False),
        ("Silta ruostuneet", -1, False),
    ],
)
def test_only_a_likely_opening_clause_counts_as_whole(text, log_probability, is_whole):
    source = "Silta suljetaan kesäksi, koska vaijerit ovat ruostuneet. Lautta kulkee joka tunti."
    [draft] = copied_drafts([Draft(text, log_probability=log_probability)], source, {})
    assert draft.may_be_fragment != is_whole


async def test_with_no_whole_clause_it_offers_one_and_says_so(tiny_models):
    ruled = request("The council voted to close the bridge", groups=8, beams=4, max_tokens=16)
    ruled.rules.prefix = "Zq:"
    with generator_of(load_model(str(tiny_models["pointer"]))) as generator:
        answer = await generator.generate(ruled)
    assert len(answer.suggestions) == 1
    assert "not a fragment" in answer.shortfall


def test_a_pointer_model_can_be_fine_tuned_further(tiny_models, copyable_corpus, tmp_path):
    keys = {"model": tiny_models["pointer"], "corpus": copyable_corpus, "learning_rate": 0.01}
    train_here("finetune", **keys, out=tmp_path / "out")
    source = load_model(str(tmp_path / "out")).manifest.source
    assert source["scores"]["loss"] < source["scores_before"]["loss"]


def test_what_it_cannot_learn_from_is_refused(small, tiny_models, tmp_path):
    keys = {"corpus": corpus_of(tmp_path / "c", title="Xyzzy plugh quux"), "out": tmp_path / "out"}
    with pytest.raises(HeadsmithError, match="nothing to copy"):
        train_here(*small, **keys)
    with pytest.raises(HeadsmithError, match=r"must be an xlm-roberta model, and .* is a gpt2"):
        train_here(*small, f"shape.encoder={tiny_models['gpt2']}", **keys, overwrite=True)
    with pytest.raises(HeadsmithError, match="encoder_layers must be at most the encoder's 3"):
        train_here(*small, "shape.encoder_layers=4", **keys, overwrite=True)
