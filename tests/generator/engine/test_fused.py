"""The GPU's fused state, with its kernels in Triton's interpreter."""

import random
import sys

import pytest
import torch
from structlog.testing import capture_logs

from headsmith_generator.engine.cuda.graphs import GraphState
from headsmith_generator.engine.cuda.start import graph_state
from headsmith_shared.models.adapter_files import random_adapter
from headsmith_shared.models.cached_model import KVCacheState
from headsmith_shared.models.family import CacheLayout, Prefill, Reading
from headsmith_shared.models.layers import RmsNorm
from headsmith_shared.models.loader import load_model
from tests.support.launches import launches_outside_graphs

pytest.importorskip("triton")
from headsmith_generator.engine.cuda import adapter_bank, kernels
from headsmith_generator.engine.cuda.adapter_bank import AdapterBank
from headsmith_generator.engine.cuda.fused_state import FusedState

LAYOUT = CacheLayout(slots=2, prompt_tokens=80, rows=32, graph_rows=8)
PROMPT = [*range(10, 80)]  # More than one block of the attention kernel.


@pytest.fixture(autouse=True)
def _inference_mode():
    with torch.inference_mode():
        yield


def network_of(folder, dtype=torch.float32):
    network = load_model(str(folder)).network.requires_grad_(False)
    network.set_precision(dtype)
    return network


def strong_adapter(network, rank=4, seed=0):
    adapter = random_adapter(network, rank, seed)
    for each in adapter.updates.values():
        each.scale *= 4
    return adapter


def logits_of(network, state, adapters):
    """Of a first step, and of one in which each article has its own number of beams."""
    dice, slots = random.Random(0), range(len(adapters))
    list(state.prefill([Prefill(at, PROMPT[50 * at :], 32, adapters[at]) for at in slots]))
    first = [(network.first_token(PROMPT), -1, slot) for slot in slots]
    second = [(dice.randrange(400), slot, slot) for slot in slots for _ in range(3 + slot)]
    logits = torch.cat([state.step(*torch.tensor(rows).t()) for rows in (first, second)])
    for slot in slots:
        state.release(slot)
    return logits.float()


@pytest.mark.parametrize(
    ("kind", "dtype", "error"),
    [
        ("t5-1.1", torch.float32, 1e-3),
        ("gpt2", torch.float32, 1e-3),
        ("qwen3", torch.float32, 1e-3),
        ("smollm3", torch.float16, 0.05),
    ],
)
def test_it_starts_and_gives_the_plain_logits_with_no_eager_step(
    tiny_models, monkeypatch, kind, dtype, error
):
    network = network_of(tiny_models[kind], dtype)
    adapters = [strong_adapter(network), None]
    plain = network.decoding_state(CacheLayout())
    expected, bare = (logits_of(network, plain, each) for each in (adapters, [None, None]))
    assert (expected - bare).abs().max() > 10 * error
    state = graph_state(network, LAYOUT, may_fuse=True)
    assert isinstance(state, FusedState)
    for eager in ("_decode", "_read_whole", "_read_run"):
        monkeypatch.setattr(KVCacheState, eager, None)
    torch.testing.assert_close(logits_of(network, state, adapters), expected, atol=error, rtol=0)


def fused_state(network):
    """Only its attention and its adapters are on the kernels, which is quicker to interpret."""
    state = FusedState(network, LAYOUT)
    state.capture()
    return state


def test_captured_prefill_reads_the_rest_of_a_trunk_and_its_branches(tiny_models):
    network = network_of(tiny_models["smollm3"])
    adapter, branches = strong_adapter(network), [[4, 5, 6], [4, 7], [8]]
    adapter.changes_prefill = False

    def outputs(state):
        list(state.prefill([Prefill(0, PROMPT[:9], 1, None, [[4]], 5)]))
        state.release(0)
        for read in (Reading(range(400), (1,), 2), Reading((), (1,))):
            list(state.prefill([Prefill(1, PROMPT, 1, adapter, branches, 5, read)]))
            yield from state.readout(1)
            state.release(1)
        list(state.prefill([Prefill(0, PROMPT, 8, None, branches, 5)]))
        yield state.step(*torch.tensor([[6, 7, 8], [-3, -2, -1], [0, 0, 0]]))

    expected = list(outputs(network.decoding_state(LAYOUT)))
    torch.testing.assert_close(list(outputs(fused_state(network))), expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize("rank", [24, 80], ids=["two places", "too large"])
def test_an_adapter_of_any_rank_gives_its_logits(tiny_models, rank):
    network = network_of(tiny_models["gpt2"])
    adapters, state = [None, strong_adapter(network, rank)], fused_state(network)
    expected = logits_of(network, network.decoding_state(CacheLayout()), adapters)
    torch.testing.assert_close(logits_of(network, state, adapters), expected, atol=1e-3, rtol=0)
    assert max(each.passes for each in state._graphs) == {24: 2, 80: 0}[rank]


def test_the_bank_evicts_the_longest_unused_adapter_but_never_one_in_use(tiny_models):
    network = network_of(tiny_models["gpt2"])
    bank, (a, b, c) = AdapterBank(network, 2), (random_adapter(network, seed=n) for n in range(3))
    assert [bank.places_for(each, ()) for each in (a, b, a, c)] == [[0], [1], [0], [1]]
    assert bank.places_for(b, in_use=[a, c]) == []
    assert bank.places_for(b, in_use=[a]) == [1]
    [update] = b.by_layer["blocks.0.expand"]
    assert bank._down["blocks.0.expand"][1, :4].equal(update.down)


def test_a_step_with_adapters_launches_few_operations_outside_its_graph(tiny_models, monkeypatch):
    network = network_of(tiny_models["gpt2"])
    adapters = [random_adapter(network, seed=each) for each in range(2)]
    with launches_outside_graphs(monkeypatch) as launches:
        state = fused_state(network)
        list(state.prefill([Prefill(at, PROMPT[:5], 8, e) for at, e in enumerate(adapters)]))
        rows = torch.tensor([[7, 7], [-1, -1], [0, 1]])
        launches.clear()
        state.step(*rows)
    assert launches.count("replay") == 1
    assert len(launches) <= 12, launches  # Six of them send its inputs.


def wrong_kernel(monkeypatch):
    right = kernels.rms_norm
    monkeypatch.setattr(kernels, "rms_norm", lambda *given: -right(*given))


def idle_adapter_kernels(monkeypatch):
    monkeypatch.setattr(adapter_bank, "add_updates", lambda *_: None)


def no_compiler(monkeypatch):
    def fail(*_, **__):
        raise RuntimeError("Failed to find C compiler")

    monkeypatch.setattr(kernels, "attend", fail)


def no_triton(monkeypatch):
    monkeypatch.setitem(sys.modules, "headsmith_generator.engine.cuda.fused_layers", None)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (wrong_kernel, "logits are off"),
        (idle_adapter_kernels, "logits are off"),
        (no_compiler, "C compiler"),
        (no_triton, "ModuleNotFound"),
    ],
)
def test_kernels_that_differ_or_cannot_compile_are_left_out(tiny_models, monkeypatch, fault, cause):
    network = network_of(tiny_models["smollm3"])
    expected = logits_of(network, network.decoding_state(CacheLayout()), [None])
    fault(monkeypatch)
    with capture_logs() as logs:
        state = graph_state(network, LAYOUT, may_fuse=True)
    assert (type(state), type(network.norm)) == (GraphState, RmsNorm)
    assert cause in logs[0]["cause"]
    torch.testing.assert_close(logits_of(network, state, [None]), expected, atol=1e-3, rtol=0)
