import aiohttp
import pytest
import torch

from headsmith.v1 import generator_pb2 as pb
from headsmith_shared.client import AsyncClient
from headsmith_shared.errors import HeadsmithError
from headsmith_shared.models.loader import load_model
from headsmith_shared.prompts import build_prompt
from tests.support.places import ARTICLE
from tests.support.serving import generator_of, request, server_of

HEADLINE = "Harbour Bridge to close"


def checking(headline, body=ARTICLE, **fields):
    return pb.CheckRequest(article=pb.Article(body=body), headline=headline, **fields)


@pytest.mark.parametrize("kind", ["gpt2", "t5-1.1"])
async def test_scores_equal_a_plain_forward_pass(tiny_models, kind):
    model = load_model(str(tiny_models[kind]))
    prompt = build_prompt(model.prompts, ARTICLE, model.network.prompt_room(48)).tokens
    tokens = model.prompts.headline(HEADLINE)
    with torch.no_grad():
        log_probs = model.network([prompt], [[*tokens, 0]])[0].log_softmax(-1)
    ends = [model.network.end_token, *model.vocabulary.encode("\n")]
    total = log_probs[range(len(tokens)), tokens].sum() + log_probs[-1, ends].max()
    with generator_of(model) as generator:
        answer = await generator.check(checking(f" {HEADLINE}\n"))
    assert answer.log_probability == pytest.approx(total.item(), abs=1e-3)
    assert answer.mean_log_probability == pytest.approx(total.item() / (len(tokens) + 1), abs=1e-3)
    entropy = -(log_probs.exp() * log_probs).sum(-1).mean()
    assert answer.entropy == pytest.approx(entropy.item(), abs=1e-3)


async def test_a_real_model_scores_its_own_headline_alike_and_says_what_it_cannot_write():
    with generator_of(load_model("google/flan-t5-small")) as generator:
        [own] = (
            await generator.generate(request(ARTICLE, preset=pb.PRESET_GREEDY, raw=True))
        ).suggestions
        answer = await generator.check(checking(own.text))
        assert (answer.log_probability, answer.entropy) == pytest.approx(
            (own.log_probability, own.entropy), abs=1e-3
        )
        assert not (
            await generator.check(checking("“Łódź” </s> votes", "Łódź has voted."))
        ).unscored

        finnish = "Kaupunginvaltuusto päätti maanantaina sulkea sataman sillan kahdeksi vuodeksi."
        for asked, cause in (
            (checking("Мост закроют"), "vocabulary lacks"),
            (checking("bridge " * 130), "writes at most 128"),
            (checking("Silta suljetaan", finnish), "language 'fi'"),
        ):
            answer = await generator.check(asked)
            assert (cause in answer.unscored, answer.HasField("entropy")) == (True, False)
        assert (
            await generator.check(checking("Silta", finnish, allow_any_language=True))
        ).entropy > 0


async def test_both_ports_answer_and_refuse_alike(tiny_models):
    model = load_model(str(tiny_models["t5-1.1"]))
    async with server_of(model) as server, AsyncClient(server.address) as client:
        answer = await client.check(ARTICLE, HEADLINE)
        body = {"article": {"body": ARTICLE}, "headline": HEADLINE}
        async with aiohttp.request(
            "POST", f"http://{server.http_address}/v1/check", json=body
        ) as http:
            assert (await http.json())["entropy"] == pytest.approx(answer.entropy)
        for headline, cause in ((" ", "headline is empty"), ("a" * 20_000, "the limit is 1,000")):
            with pytest.raises(HeadsmithError, match=cause) as refused:
                await client.check(ARTICLE, headline)
            assert refused.value.code == "INVALID_ARGUMENT"
