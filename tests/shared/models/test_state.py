"""The decoding state in each layout, against the same model with no cache."""

import random

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx

from headsmith_shared.models import graphs, transformer
from headsmith_shared.models.family import Layout, Reading
from headsmith_shared.models.kernels.layers import native
from headsmith_shared.models.kernels.library import open_kernels
from headsmith_shared.models.layers import swap_layers
from headsmith_shared.models.loading import load_model
from tests.support.kernels import best_build
from tests.support.tiny_models import KINDS

LANES = Layout(lanes=3, prompt_tokens=56, rows=100)
FIXED = LANES._replace(width=4)
FIRST_ROW = torch.tensor([-1]), torch.tensor([0])


@pytest.fixture(autouse=True)
def _no_gradients():
    with torch.no_grad():
        yield


def churn(network, state, plain=None, lengths=(1, 7, 50), widest=4):
    """Rows branch, die and reorder while slots come and go, and prompts come back."""
    dice, prompts, rows = random.Random(0), {}, []
    pool = [dice.choices(range(400), k=length) for length in lengths]
    for _ in range(20):
        for slot in [slot for slot in prompts if dice.random() < 0.2]:
            state.release(slot)
            del prompts[slot]
        batch = []  # (slot, parent, token, what the row has written)
        for slot in prompts:
            own = [index for index, row in enumerate(rows) if row[0] == slot]
            for parent in dice.choices(own, k=dice.randint(1, widest)):
                token = dice.randrange(400)
                batch.append((slot, parent, token, [*rows[parent][3], token]))
        new = {slot: dice.choice(pool) for slot in {*dice.sample(range(3), 2)} - prompts.keys()}
        list(state.prefill([Reading(slot, prompt, 100) for slot, prompt in new.items()]))
        batch += [(slot, -1, network.first_token(prompt), []) for slot, prompt in new.items()]
        prompts |= new
        rows = sorted(batch, key=lambda row: row[0])

        slots, parents, tokens = torch.tensor([row[:3] for row in rows]).t()
        for logits, row in zip(state.step(tokens, parents, slots), rows, strict=True):
            expected = (plain or network)([prompts[row[0]]], [[*row[3], 0]])[0, -1]
            torch.testing.assert_close(logits, expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize("layout", [Layout(), LANES, FIXED], ids=["aside", "lanes", "fixed"])
@pytest.mark.parametrize("kind", KINDS)
def test_every_layout_gives_the_logits_of_the_model_without_a_cache(kind, layout, tiny_models):
    network = load_model(str(tiny_models[kind])).network
    churn(network, network.decoding_state(layout), lengths=(1, 7, 50, 90), widest=5)


@pytest.mark.parametrize("kind", KINDS)
def test_so_do_our_own_attention_norms_and_activations(kind, tiny_models):
    network, plain = (load_model(str(tiny_models[kind])).network for _ in range(2))
    kernels = open_kernels(best_build())
    swap_layers(network, lambda layer: native(kernels, layer))
    churn(network, network.decoding_state(LANES), plain)


@pytest.mark.parametrize("kind", ["gpt2", "t5-1.1"])
def test_a_fixed_step_can_be_recorded_once_and_replayed(kind, tiny_models, monkeypatch):
    """As a CUDA graph does, a trace keeps the operations and drops the Python that chose them."""

    def record(_self, function, inputs):
        traced = make_fx(function)(*inputs)
        return lambda: traced(*inputs)

    network = load_model(str(tiny_models[kind])).network
    monkeypatch.setattr(graphs.Recorder, "record", record)
    monkeypatch.setattr(transformer, "ExactStep", None)
    churn(network, network.decoding_state(FIXED))


@pytest.mark.parametrize("kind", ["gpt2", "t5-1.1"])
def test_a_prompt_is_read_again_only_if_its_lane_has_lost_it(kind, tiny_models):
    network = load_model(str(tiny_models[kind])).network
    state = network.decoding_state(LANES)

    def is_read(prompt, give_up=False):
        pauses = state.prefill([Reading(0, prompt, 4)])
        had_work = bool([next(pauses)] if give_up else list(pauses))
        state.release(0)
        return had_work

    article, other = [5, 6, 7], [5, 9, 7]
    assert [is_read(each) for each in (article, article, other, other)] == [True, False] * 2
    is_read(article, give_up=True)
    assert is_read(other)
    state.reset()
    assert is_read(other)


@pytest.mark.parametrize("kind", ["gpt2", "t5-1.1"])
def test_a_reset_clears_the_nan_that_a_failed_request_left(kind, tiny_models):
    network = load_model(str(tiny_models[kind])).network
    state = network.decoding_state(FIXED)
    network.embedding.weight[399], good = torch.nan, network.embedding.weight[399].clone()
    list(state.prefill([Reading(0, [399] * 55, 4)]))
    assert state.step(torch.tensor([399]), *FIRST_ROW).isnan().all()
    network.embedding.weight[399] = good
    state.reset()
    churn(network, state)


@pytest.mark.parametrize("kind", ["gpt2", "t5-1.1"])
def test_the_cache_is_allocated_once_and_beams_share_it(kind, tiny_models):
    network = load_model(str(tiny_models[kind])).network
    state = network.decoding_state(Layout(lanes=2, prompt_tokens=208, rows=48))
    caches = {state._prompts, state._rows}
    lanes = {cache.lanes.untyped_storage().data_ptr() for cache in caches}
    list(state.prefill([Reading(0, [5] * 200, 33)]))
    state.step(torch.tensor([5]), *FIRST_ROW)
    state.step(torch.arange(32), *torch.zeros(2, 32, dtype=torch.long))
    assert {cache.of[0][0][0].untyped_storage().data_ptr() for cache in caches} == lanes
    held = sum(cache.lanes.nbytes for cache in caches)
    assert network.state_bytes(2 * 256) <= held <= network.state_bytes(2 * (256 + 32))
