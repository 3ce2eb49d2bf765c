"""What the decoding state keeps, and for how long."""

import pytest
import torch

from headsmith_generator.engine.runner import decoding_state
from headsmith_shared.models.cached_model import KVCacheState
from headsmith_shared.models.family import CacheLayout, Prefill
from headsmith_shared.models.loader import load_model
from tests.support.churn import GRAPHS, SLOTS, churn

FIRST_ROW = torch.tensor([-1]), torch.tensor([0])


@pytest.fixture(autouse=True)
def _no_gradients():
    with torch.no_grad():
        yield


@pytest.mark.parametrize("kind", ["gpt2", "t5-1.1"])
def test_a_prompt_is_prefilled_again_only_if_its_slot_has_lost_it(kind, tiny_models):
    network = load_model(str(tiny_models[kind])).network
    state = decoding_state(network, SLOTS)

    def is_prefilled(prompt, give_up=False):
        pauses = state.prefill([Prefill(0, prompt, 4)])
        had_work = bool([next(pauses)] if give_up else list(pauses))
        state.release(0)
        return had_work

    article, other = [5, 6, 7], [5, 9, 7]
    assert [is_prefilled(each) for each in (article, article, other, other)] == [True, False] * 2
    is_prefilled(article, give_up=True)
    assert is_prefilled(other)
    state.reset()
    assert is_prefilled(other)


@pytest.mark.parametrize("kind", ["gpt2", "t5-1.1", "gru"])
def test_a_reset_clears_the_nan_that_a_failed_request_left(kind, tiny_models):
    network = load_model(str(tiny_models[kind])).network
    state = decoding_state(network, GRAPHS)
    network.embedding.weight[399], good = torch.nan, network.embedding.weight[399].clone()
    list(state.prefill([Prefill(0, [399] * 55, 4)]))
    assert state.step(torch.tensor([399]), *FIRST_ROW).isnan().all()
    network.embedding.weight[399] = good
    state.reset()
    churn(network, state)


@pytest.mark.parametrize("kind", ["gpt2", "t5-1.1"])
def test_the_cache_is_allocated_once_and_beams_share_it(kind, tiny_models):
    network = load_model(str(tiny_models[kind])).network
    state = decoding_state(network, CacheLayout(slots=2, prompt_tokens=208, rows=48))
    caches = {state._prompts, state._rows}
    slots = {cache.buffer.untyped_storage().data_ptr() for cache in caches}
    list(state.prefill([Prefill(0, [5] * 200, 33)]))
    state.step(torch.tensor([5]), *FIRST_ROW)
    state.step(torch.arange(32), *torch.zeros(2, 32, dtype=torch.long))
    assert {cache.storage[0].untyped_storage().data_ptr() for cache in caches} == slots
    held = sum(cache.buffer.nbytes for cache in caches)
    assert network.state_bytes(2 * 256) <= held <= network.state_bytes(2 * (256 + 32))


@pytest.mark.parametrize("kind", ["gpt2", "t5-1.1"])
def test_only_the_article_that_is_too_wide_for_a_graph_runs_eagerly(kind, tiny_models, monkeypatch):
    network, eager, mixed = load_model(str(tiny_models[kind])).network, KVCacheState._decode, []

    def noting(state, runs):
        assert all(len(each.distances) > GRAPHS.graph_rows for each in runs)
        mixed.append(len(runs) < len(state._trees))
        return eager(state, runs)

    monkeypatch.setattr(KVCacheState, "_decode", noting)
    churn(network, decoding_state(network, GRAPHS), widest=6)
    assert any(mixed)
