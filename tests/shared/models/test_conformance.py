"""What every family must do. A new one joins by an entry in `tiny_models.py`."""

import shutil

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn.functional import cross_entropy

from headsmith.v1 import generator_pb2 as pb
from headsmith_generator.engine.cuda.recorder import Recorder
from headsmith_generator.engine.runner import decoding_state
from headsmith_shared.cpu.layers import native
from headsmith_shared.cpu.library import open_kernels
from headsmith_shared.models import cached_model
from headsmith_shared.models.family import CacheLayout, NewModel, padded
from headsmith_shared.models.layers import swap_layers
from headsmith_shared.models.loader import FAMILIES, load_model
from headsmith_shared.prompts import build_prompt
from tests.support.churn import GRAPHS, SLOTS, churn
from tests.support.kernels import best_build
from tests.support.serving import generator_of, request, texts
from tests.support.tiny_models import END, KINDS, save_network

PROMPT, HEADLINE = [*range(10, 30)], [*range(40, 48)]


@pytest.fixture(scope="module", params=KINDS)
def folder(request, tiny_models):
    return tiny_models[request.param]


@pytest.fixture
def network(folder):
    return load_model(str(folder)).network.requires_grad_(False)


def test_no_family_is_left_out(tiny_models):
    assert {load_model(str(tiny_models[kind])).family for kind in KINDS} == set(FAMILIES)


@pytest.mark.parametrize(
    "layout", [CacheLayout(), SLOTS, GRAPHS], ids=["overflow", "slots", "graphs"]
)
def test_cached_equals_uncached(network, layout):
    churn(network, decoding_state(network, layout), lengths=(1, 7, 50, 90), widest=5)


def test_so_it_does_on_our_own_attention_norms_and_activations(network, folder):
    kernels = open_kernels(best_build())
    swap_layers(network, lambda layer: native(kernels, layer))
    churn(network, decoding_state(network, SLOTS), load_model(str(folder)).network)


@pytest.mark.parametrize("folder", ["gpt2", "t5-1.1", "qwen3", "phrase", "gru"], indirect=True)
def test_a_padded_step_can_be_recorded_once_and_replayed(network, monkeypatch):
    """As a CUDA graph does, a trace keeps the operations and drops the Python that chose them."""

    def record(_self, function, inputs):
        traced = make_fx(function)(*inputs)
        return lambda: traced(*inputs)

    monkeypatch.setattr(Recorder, "record", record)
    monkeypatch.setattr(cached_model.KVCacheState, "_decode", None)
    churn(network, decoding_state(network, GRAPHS))


def test_a_token_changes_what_follows_it_and_nothing_before(network):
    whole = network([PROMPT], [HEADLINE])[0]
    for at in range(len(HEADLINE) - 1):
        changed = network([PROMPT], [[*HEADLINE[:at], 99, *HEADLINE[at + 1 :]]])[0]
        torch.testing.assert_close(changed[: at + 1], whole[: at + 1], atol=1e-5, rtol=0)
        assert (changed[at + 1] - whole[at + 1]).abs().max() > 1e-3


def test_neither_padding_nor_a_batch_mate_changes_a_result(network):
    prompts = [PROMPT[:1], PROMPT[:2], PROMPT, PROMPT[::-1] * 3]
    headlines = [HEADLINE, HEADLINE[:1], HEADLINE[:5], HEADLINE[:2]]
    together = network(prompts, headlines)
    for logits, prompt, headline in zip(together, prompts, headlines, strict=True):
        alone = network([prompt], [headline])[0]
        torch.testing.assert_close(logits[: len(headline)], alone, atol=1e-4, rtol=0)


def test_it_survives_saving_and_loading(network, folder, tmp_path):
    for name in ("config.json", "tokenizer.json"):
        shutil.copy(folder / name, tmp_path)
    save_network(network, tmp_path)
    again = load_model(str(tmp_path))
    torch.testing.assert_close(again.network.state_dict(), network.state_dict(), atol=0, rtol=0)
    assert again.parameters == sum(each.numel() for each in network.parameters())


THINGS = ("council", "bridge", "city", "cables", "traffic", "the", "cars", "ferry")
DEEDS = ("closed", "voted", "will", "said")
PAIRS = {f"{thing} {deed}": f"{deed} to {thing}" for thing in THINGS for deed in DEEDS}


@pytest.fixture(scope="module")
def taught(folder):
    """A model that has been trained on the 32 pairs."""
    torch.manual_seed(0)
    can_only_copy = load_model(str(folder)).family == "headsmith-pointer"
    model = load_model(str(folder), "{article} to" if can_only_copy else "{article}<special1>")
    network = model.network
    if isinstance(network, NewModel):
        network.initialise()
    prompts = [build_prompt(model.prompts, article, 64).tokens for article in PAIRS]
    headlines = [[*model.prompts.headline(title), END] for title in PAIRS.values()]
    wanted, real = padded(headlines, network.device)
    optimizer = torch.optim.Adam(network.parameters(), 0.01, (0.9, 0.95))
    for _ in range(600):
        optimizer.zero_grad()
        logits = network(prompts, headlines)
        losses = cross_entropy(logits[real], wanted[real], reduction="none")
        losses.mean().backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1)
        optimizer.step()
        if losses.max() < 0.1:
            break
    assert all(each.grad is not None for each in network.parameters() if each.requires_grad)
    with generator_of(model) as generator:
        yield generator


async def test_it_memorises_32_pairs(taught):
    for article, title in PAIRS.items():
        response = await taught.generate(request(article, 1, preset=pb.PRESET_GREEDY, raw=True))
        assert texts(response)[0].strip() == title


async def test_it_is_served_with_every_decoder_rule_and_check(taught):
    article, title = "bridge closed", "Closed to bridge"
    for decoding in (
        {"preset": pb.PRESET_PAPER},
        {"preset": pb.PRESET_BEAM},
        {"sampling": pb.Sampling(seed=1, temperature=0.3)},
    ):
        response = await taught.generate(request(article, repeat_penalty=0, **decoding))
        assert title in texts(response)
    ruled = request(article, repeat_penalty=0)
    # A pointer model would get a prefix that the article lacks in its prompt, which it never saw.
    prefix = "closed" if taught.describe().family == "headsmith-pointer" else "closed to"
    ruled.rules.CopyFrom(pb.Rules(max_chars=22, require=["bridge"], ban=["voted"], prefix=prefix))
    assert "closed to bridge" in texts(await taught.generate(ruled))

    right, wrong = [
        await taught.check(pb.CheckRequest(article={"body": article}, headline=each))
        for each in (PAIRS[article], "closed to 9 cars")
    ]
    assert right.log_probability > -1
    assert wrong.log_probability < -1 or "only copies" in wrong.unscored
    assert "9" in [each.text for each in wrong.warnings]
