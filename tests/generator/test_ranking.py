import pytest

from headsmith.v1 import generator_pb2 as pb
from headsmith_shared.errors import HeadsmithError
from headsmith_shared.models.loader import load_model
from tests.generator.test_verification import inference
from tests.support.places import ARTICLE
from tests.support.scripted import reciting
from tests.support.serving import generator_of, request, texts


@pytest.fixture(scope="module")
def model():
    return load_model("google/flan-t5-small")


async def chosen_from(model, headlines, count):
    """The earlier in the list, the likelier."""
    wishes = {text: -at / 10 for at, text in enumerate(headlines)}
    with generator_of(reciting(model, wishes, -float("inf"))) as generator:
        return await generator.generate(request(ARTICLE, count, groups=1, beams=12, diversity=0))


async def test_an_unsupported_headline_comes_last_however_likely(model):
    response = await chosen_from(
        model, ["Brighton bridge to close", "Council closes bridge", "Free ferry"], 3
    )
    assert texts(response)[-1] == "Brighton bridge to close"
    assert [[each.text for each in s.warnings] for s in response.suggestions] == [
        [],
        [],
        ["Brighton"],
    ]
    assert all(
        s.evidence and s.evidence[0] in ARTICLE and 0 < s.support < 1 for s in response.suggestions
    )


async def test_a_near_copy_gives_way_to_another_angle(model):
    copies = [
        "Council to close Harbour Bridge to cars",
        "City council to close Harbour Bridge to cars",
    ]
    first, second = texts(
        await chosen_from(model, [*copies, "Shop owners fear losing customers"], 2)
    )
    assert (first in copies, second) == (True, "Shop owners fear losing customers")


async def test_a_rewording_beats_an_invented_name(model):
    copies = ["Council to close Harbour Bridge", "City council to close Harbour Bridge"]
    response = await chosen_from(model, ["Shops in Brighton fear for trade", *copies], 2)
    assert set(texts(response)) == set(copies)


async def test_a_dangling_headline_is_never_offered(model):
    unfinished = ["Council votes to close the", "Bridge shuts (for two years", "Mayor: 'We have no"]
    response = await chosen_from(model, [*unfinished, "Bridge to shut in March"], 4)
    assert texts(response) == ["Bridge to shut in March"]
    assert "unfinished" in response.shortfall


async def test_the_deep_check_sees_what_words_alone_cannot(tiny_models):
    article = pb.Article(body="Liverpool beat Chelsea in the final on Sunday, and won the cup.")
    with generator_of(load_model(str(tiny_models["gpt2"])), "google/flan-t5-base") as generator:

        async def support(headline, deep):
            asked = pb.CheckRequest(
                article=article, headline=headline, deep_check=deep, skip_scores=True
            )
            return (await generator.check(asked)).support

        true, false = "Liverpool won a trophy", "Liverpool lost the final"
        gaps = [await support(true, deep) - await support(false, deep) for deep in (False, True)]
        assert gaps[0] < 0 < gaps[1]
        assert generator.describe().judge_version.startswith("google/flan-t5-base@")


async def test_the_deep_check_feeds_the_ranking(model, monkeypatch):
    async def infer(_excerpt, claims, _deadline):
        return [inference(9 if "ferry" in headline else -9) for _, headline in claims]

    wishes = {"Council to close Harbour Bridge": 0, "Council to run a free ferry": -0.5}
    with generator_of(reciting(model, wishes, -float("inf")), "google/flan-t5-base") as generator:
        monkeypatch.setattr(generator.pipeline.verifiers.named.model, "infer", infer)
        asked = request(ARTICLE, 1, groups=1, beams=2)
        verified = texts(await generator.generate(asked))
        generator.pipeline.verifiers.named = None
        assert texts(await generator.generate(asked)) + verified == list(wishes)


async def test_a_deep_check_without_a_verifier_is_refused(tiny_models):
    asked = pb.GenerateRequest(article=pb.Article(body=ARTICLE), deep_check=True)
    with (
        generator_of(load_model(str(tiny_models["gpt2"]))) as generator,
        pytest.raises(HeadsmithError, match="--verifier"),
    ):
        await generator.generate(asked)


async def test_a_model_that_keeps_inventing_a_place_is_made_to_write_without_one(model):
    cities = (
        "London",
        "Paris",
        "Boston",
        "Chicago",
        "Sydney",
        "Berlin",
        "Dublin",
        "Toronto",
        "Miami",
    )
    wishes = {f"{city} shuts Harbour Bridge": 0 for city in cities} | {"Council shuts bridge": -60}
    with generator_of(reciting(model, wishes, -float("inf"))) as generator:
        assert texts(await generator.generate(request(ARTICLE, 1))) == ["Council shuts bridge"]
