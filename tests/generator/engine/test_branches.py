"""Prompts as trees: a branch gives what its tokens give as a flat prompt."""

import random

import pytest
import torch
from prometheus_client import CollectorRegistry

from headsmith_generator.engine.job import Job
from headsmith_generator.engine.loop import Engine
from headsmith_generator.engine.metrics import EngineMetrics
from headsmith_generator.engine.runner import decoding_state
from headsmith_generator.engine.scheduler import Capacity, Scheduler
from headsmith_shared.decoding.settings import SearchSettings
from headsmith_shared.models.adapter_files import random_adapter
from headsmith_shared.models.family import CacheLayout, Prefill, Reading
from headsmith_shared.models.loader import load_model
from headsmith_shared.precision import prepare_for_serving
from tests.support.tiny_models import VOCABULARY

SYSTEM = [7, 8, 9, 10]
TOKENS, TAIL = tuple(range(VOCABULARY)), 3
LAYOUTS = {
    "slots": CacheLayout(3, 40, 60),
    "graphs": CacheLayout(3, 40, 60, graph_rows=4),
    "overflow": CacheLayout(3, 16, 8),
}


def random_prefills(dice, trunks, slots):
    """Few different tokens, so that branches often start alike, or are one another's start."""
    prefills = []
    for slot in sorted(dice.sample(range(3), slots)):
        branches = [
            dice.choices((4, 5, 6), k=dice.randint(1, 7)) for _ in range(dice.randint(1, 5))
        ]
        read = dice.choice([None, Reading(TOKENS, (1, 2), tail=TAIL)])
        prefills.append(Prefill(slot, dice.choice(trunks), 15, None, branches, len(SYSTEM), read))
    return prefills


def run(state, prefills, dice, one_by_one=False):
    """Yields each row's logits and hidden states, with all the tokens that it has read."""
    for batch in [[each] for each in prefills] if one_by_one else [prefills]:
        list(state.prefill(batch))
    rows = []  # (slot, parent, tokens)
    for slot, trunk, _, _, branches, _, read in prefills:
        if read is None:
            rows += [(slot, at - len(branches), trunk + e) for at, e in enumerate(branches)]
        else:
            for logits, hidden, branch in zip(*state.readout(slot), branches, strict=True):
                yield logits, hidden[:, -len(branch) :], trunk + branch
    for _ in range(3 if rows else 0):
        columns = [(tokens[-1], parent, slot) for slot, parent, tokens in rows]
        for logits, (*_, tokens) in zip(state.step(*torch.tensor(columns).t()), rows, strict=True):
            yield logits, None, tokens
        rows = [
            (slot, at, [*tokens, dice.randrange(400)]) for at, (slot, _, tokens) in enumerate(rows)
        ]
    for each in prefills:
        state.release(each.slot)


def flat_layers(network, tokens, tail):
    def attend(_layer, *inputs):
        return network.attention(*inputs, is_causal=True)

    positions = torch.arange(len(tokens))[None]
    outputs = network.layer_outputs(torch.tensor([tokens]), positions, attend)
    return torch.stack([each[0, -tail:] for each in outputs])


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("kind", ["smollm3", "qwen3", "gpt2"])
@torch.inference_mode()
def test_any_branch_gives_what_a_flat_prompt_gives_alone_or_in_a_batch(tiny_models, kind, layout):
    network, dice = load_model(str(tiny_models[kind])).network, random.Random(0)
    state = decoding_state(network, LAYOUTS[layout])
    trunks = [SYSTEM + dice.choices(range(400), k=length) for length in (0, 1, 9, 30)]
    for _ in range(15):
        prefills = random_prefills(dice, trunks, dice.randint(1, 3))
        for logits, hidden, tokens in run(state, prefills, dice):
            torch.testing.assert_close(logits, network([tokens], [[0]])[0, 0], atol=1e-3, rtol=0)
            if hidden is not None:
                flat = flat_layers(network, tokens, hidden.size(1))
                torch.testing.assert_close(hidden, flat, atol=1e-3, rtol=0)


@torch.inference_mode()
def test_in_int8_no_bit_depends_on_the_cache_or_the_batch(tiny_models, monkeypatch):
    monkeypatch.setattr("headsmith_shared.precision.MAX_DIVERGENCE", 100)  # Its weights are random.
    model, dice = load_model(str(tiny_models["smollm3"])), random.Random(1)
    if prepare_for_serving(model, torch.device("cpu"), "int8") != "int8":
        pytest.skip("the kernels are not built")
    state = decoding_state(model.network, CacheLayout(3, 120, 60))
    trunks = [SYSTEM + dice.choices(range(400), k=length) for length in (5, 60, 100)]
    for _ in range(6):  # On a CPU, the engine prefills one prompt at a time.
        for logits, _, tokens in run(
            state, random_prefills(dice, trunks, 3), dice, one_by_one=True
        ):
            alone = decoding_state(model.network, CacheLayout())
            list(alone.prefill([Prefill(0, tokens, 1)]))
            assert logits.equal(alone.step(*torch.tensor([[tokens[-1]], [-1], [0]]))[0])


@pytest.mark.parametrize("layout", LAYOUTS)
@torch.inference_mode()
def test_only_a_system_prompt_or_a_whole_trunk_is_reused(tiny_models, layout):
    state = decoding_state(load_model(str(tiny_models["smollm3"])).network, LAYOUTS[layout])

    def tokens_read(slot, article):
        list(state.prefill([Prefill(slot, SYSTEM + article, 30, None, [[4, 5]], len(SYSTEM))]))
        read = state.tokens_read(slot)
        state.release(slot)
        return read

    asked = [(0, [1, 2, 3]), (1, [1, 2, 3]), (0, [1, 2, 4]), (0, [1, 2, 3])]
    assert [tokens_read(*each) for each in asked] == [7, 0, 3, 0]


@torch.inference_mode()
def test_a_searchs_branches_outlast_a_reading_but_serve_no_other_trunk_or_adapter(tiny_models):
    network = load_model(str(tiny_models["smollm3"])).network
    state, adapter = decoding_state(network, LAYOUTS["slots"]), random_adapter(network)
    adapter.changes_prefill = False
    search = Prefill(0, [*SYSTEM, 1], 4, None, [[4, 5, 6]], len(SYSTEM))

    def layers_and_logits(prefill):
        layers = len(list(state.prefill([prefill])))
        logits = state.step(*torch.tensor([[6], [-1], [prefill.slot]]))
        state.release(prefill.slot)
        return layers, logits

    _, first = layers_and_logits(search)
    list(state.prefill([search._replace(branches=[[9, 9, 9]], read=Reading((1,)))]))
    state.release(0)
    for slot in (0, 1):
        layers, again = layers_and_logits(search._replace(slot=slot))
        assert (layers, again.equal(first)) == (0, True)
    assert layers_and_logits(search._replace(adapter=adapter))[0] == 2
    assert layers_and_logits(search._replace(prompt=[*SYSTEM, 2]))[0] == 4


@pytest.mark.parametrize("pauses", range(1, 6))
@torch.inference_mode()
def test_a_slot_that_is_released_in_mid_prefill_harms_no_other(tiny_models, pauses):
    network = load_model(str(tiny_models["smollm3"])).network
    state = decoding_state(network, LAYOUTS["slots"])
    list(state.prefill([Prefill(2, [*SYSTEM, 1], 1, None, [[4]], len(SYSTEM))]))
    trunks = [[3, 2, 1, 0, 9], [*SYSTEM, 20, 21]]
    read = Reading(TOKENS)
    prefills = [Prefill(at, e, 1, None, [[4, 5]], len(SYSTEM), read) for at, e in enumerate(trunks)]
    for gone in (0, 1):
        layers = state.prefill(prefills)
        for _ in range(pauses):
            next(layers, None)
        state.release(gone)
        list(layers)
        expected = network([[*trunks[1 - gone], 4, 5]], [[0]])[0]
        torch.testing.assert_close(state.readout(1 - gone).logits, expected, atol=1e-3, rtol=0)
        state.release(1 - gone)


def test_the_groups_take_the_branches_in_turn_and_a_reading_needs_no_step(tiny_models):
    network, registry = load_model(str(tiny_models["smollm3"])).network, CollectorRegistry()
    engine = Engine(network, LAYOUTS["slots"], Capacity(999, 9, 99, 3), EngineMetrics(registry))
    trunk, branches = [*SYSTEM, 50, 60], ([4, 5, 6], [4, 300])
    try:
        read = engine.submit(Job.reading(trunk, branches, Reading((11, 12), (2,)))).result()
        assert registry.get_sample_value("headsmith_generated_tokens_total") == 0
        settings = SearchSettings(groups=3, max_tokens=5)
        tree = engine.submit(Job(trunk, settings, (1,), branches=branches)).result()
        greedy = SearchSettings(max_tokens=5)
        flat = [engine.submit(Job(trunk + e, greedy, (1,))).result().results[0] for e in branches]
    finally:
        engine.stop()
    assert flat[0].tokens != flat[1].tokens
    assert [each.tokens for each in tree.results] == [flat[at].tokens for at in (0, 1, 0)]
    expected = network([trunk + each for each in branches], [[0], [0]])[:, 0, 11:13]
    torch.testing.assert_close(read.logits, expected.detach(), atol=1e-3, rtol=0)
    assert read.hidden.shape == (2, 1, 1, 32)


@torch.inference_mode()
def test_a_reading_that_wants_no_logits_runs_no_layer_above_its_states(tiny_models):
    network, calls = load_model(str(tiny_models["smollm3"])).network, []
    state = decoding_state(network, LAYOUTS["slots"])
    list(state.prefill([Prefill(0, SYSTEM, 1, None, [[4]])]))
    state.release(0)
    network.blocks[1].register_forward_hook(lambda *_: calls.append(1))
    list(state.prefill([Prefill(0, SYSTEM, 1, None, [[4, 5]], read=Reading((), (1,)))]))
    assert not calls
    expected = flat_layers(network, [*SYSTEM, 4, 5], 1)[:1]
    torch.testing.assert_close(state.readout(0).hidden[0], expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize("packs_slots", [False, True])
def test_under_load_a_reading_goes_first_and_finds_its_trunk(packs_slots):
    scheduler = Scheduler(Capacity(999, 99, 99, 3, packs_slots=packs_slots, spare_slots=1))

    def run(job):
        scheduler.enqueue(job)
        [slot] = scheduler.admit(0)
        assert scheduler.running[slot] is job
        job.busy_seconds = 1
        return slot

    def search(number):
        return Job([number], SearchSettings(max_tokens=4), (1,), branches=([4],))

    scheduler.finish(run(Job.reading([0], ([4],), Reading((1,)))))
    first, _ = run(search(1)), run(search(2))
    for number in (3, 4):
        scheduler.enqueue(search(number))
    assert not scheduler.admit(0)
    scheduler.finish(first)
    assert first not in scheduler.admit(0)
    assert run(Job.reading([1], ([4],), Reading((1,)))) == first
