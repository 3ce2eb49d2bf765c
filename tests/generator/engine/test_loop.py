import sys
import time
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import replace
from functools import cache

import pytest
import torch
from prometheus_client import CollectorRegistry

from headsmith_generator.engine import loop
from headsmith_generator.engine.job import Job
from headsmith_generator.engine.loop import Engine
from headsmith_generator.engine.metrics import EngineMetrics
from headsmith_generator.engine.scheduler import Capacity
from headsmith_shared.decoding.settings import PAPER, SearchSettings
from headsmith_shared.errors import HeadsmithError
from headsmith_shared.models.family import CacheLayout
from headsmith_shared.models.loader import load_model
from headsmith_shared.precision import prepare_for_serving
from headsmith_shared.prompts import build_prompt
from tests.support.places import ARTICLE
from tests.support.reference_search import assert_matches, reference_search
from tests.support.scripted import ScriptedModel
from tests.support.serving import eventually


@contextmanager
def engine_of(network, token_budget=10_000, width=0):
    layout = CacheLayout(slots=4, prompt_tokens=64, rows=128, graph_rows=width)
    capacity = Capacity(token_budget, 256, 30, slots=4, prefill_batch=4 if width else 1)
    engine = Engine(network, layout, capacity, EngineMetrics(CollectorRegistry()))
    try:
        yield engine
    finally:
        engine.stop()


@pytest.mark.parametrize(
    "name",
    ["gpt2", "t5-1.0", "qwen3", "phrase", "gru", "google/flan-t5-small", "distilbert/distilgpt2"],
)
def test_a_batch_gives_the_tokens_of_the_cache_free_reference(name, tiny_models):
    model, plain = (load_model(str(tiny_models.get(name, name))) for _ in range(2))
    prepare_for_serving(model, torch.device("cpu"), "float32")
    end = model.network.end_token
    other = SearchSettings(
        groups=2, beams=3, diversity=2, repeat_penalty=1, decay=0.95, max_tokens=5
    )
    jobs = [
        Job(build_prompt(model.prompts, ARTICLE, room).tokens, settings, (end,))
        for room, settings in (
            (48, PAPER.model_copy(update={"max_tokens": 14 if name in tiny_models else 6})),
            (36, other),
        )
    ]
    by_shape = []
    for width in (0, 8):
        with engine_of(model.network, width=width) as engine:
            futures = [engine.submit(replace(job, future=Future())) for job in jobs]
            by_shape.append([future.result() for future in futures])

    for job, *results in zip(jobs, *by_shape, strict=True):

        @cache
        @torch.no_grad()
        def log_probs_after(tokens, prompt=tuple(job.prompt)):
            return plain.network([prompt], [[*tokens, 0]])[0, -1].log_softmax(0).tolist()

        expected = reference_search(log_probs_after, job.settings, end)
        for result in results:
            assert_matches(result, expected)


def never_ending(prompt, _written):
    if prompt == (13,):
        raise RuntimeError("unlucky")
    return torch.tensor([-torch.inf, torch.nan if prompt == (66,) else 0, -1])


def job(prompt, steps, **options):
    return Job([prompt], SearchSettings(max_tokens=steps), (0,), **options)


async def held_in_its_first_step(engine, model, first):
    model.gate.clear()
    future = engine.submit(first)
    await eventually(lambda: model.steps)
    return future


async def test_requests_join_and_leave_between_steps_and_are_prefilled_once():
    model = ScriptedModel(never_ending, 3, 0)
    with engine_of(model) as engine:
        long = await held_in_its_first_step(engine, model, job(1, steps=4))
        short = engine.submit(job(2, steps=2))
        model.gate.set()
        assert [len(each.result().results[0].tokens) for each in (long, short)] == [4, 2]
    assert model.steps == [[(1,)], [(1,), (2,)], [(1,), (2,)], [(1,)]]
    assert model.prefilled == [(1,), (2,)]
    assert model.state.prompts == {}


async def test_the_token_budget_holds_a_request_back():
    model = ScriptedModel(never_ending, 3, 0)
    with engine_of(model, token_budget=5) as engine:
        await held_in_its_first_step(engine, model, job(1, steps=2))
        second = engine.submit(job(2, steps=2))
        model.gate.set()
        second.result()
    assert model.steps == [[(1,)], [(1,)], [(2,)], [(2,)]]


@pytest.mark.parametrize("how", ["cancelled", "expired"])
async def test_an_abandoned_request_stops_costing_compute(how):
    model = ScriptedModel(never_ending, 3, 0)
    running, waiting = job(1, steps=99), job(2, steps=99)
    with engine_of(model) as engine:
        await held_in_its_first_step(engine, model, running)
        engine.submit(waiting)
        survivor = engine.submit(job(3, steps=2))
        for each in (running, waiting):
            if how == "cancelled":
                each.future.cancel()
            else:
                each.deadline = time.monotonic()
        model.gate.set()
        survivor.result()
    assert model.steps == [[(1,)], [(3,)], [(3,)]]
    assert model.prefilled == [(1,), (3,)]


def slowly(pauses):
    def layers(prefills):
        for _ in range(pauses if prefills[0].prompt == [2] else 0):
            time.sleep(0.002)
            yield

    return layers


async def test_a_running_request_goes_on_while_a_long_prompt_is_prefilled_and_then_abandoned():
    model = ScriptedModel(never_ending, 3, 0)
    model.prefill_layers = slowly(pauses=10**9)
    with engine_of(model) as engine:
        running = await held_in_its_first_step(engine, model, job(1, steps=5))
        endless = engine.submit(job(2, steps=1))
        model.gate.set()
        assert len(running.result(30).results[0].tokens) == 5
        assert model.prefilled == [(1,), (2,)]
        endless.cancel()
        engine.submit(job(3, steps=1)).result(30)
    assert model.state.prompts == {}


async def test_running_out_of_memory_fails_only_what_cannot_fit_alone_and_shrinks_the_batch():
    def cramped(prompt, written):
        if len(model.steps[-1]) > 2 or prompt == (9,):
            raise torch.OutOfMemoryError("CUDA out of memory")
        return never_ending(prompt, written)

    async def four_at_once():
        model.steps.clear()
        first = await held_in_its_first_step(engine, model, job(1, steps=9))
        futures = [first, *(engine.submit(job(prompt, steps=9)) for prompt in (2, 3, 4))]
        model.gate.set()
        assert [len(each.result().results[0].tokens) for each in futures] == [9] * 4
        return max(map(len, model.steps))

    model = ScriptedModel(cramped, 3, 0)
    with engine_of(model, width=8) as engine:
        assert [await four_at_once(), await four_at_once()] == [4, 2]
        error = engine.submit(job(9, steps=1)).exception()
        assert (error.code, "no memory" in str(error)) == ("RESOURCE_EXHAUSTED", True)
        engine.submit(job(1, steps=1)).result()


def test_the_engine_outlives_a_spell_in_which_nothing_at_all_fits():
    def no_memory(_prefills):
        raise torch.OutOfMemoryError("CUDA out of memory")

    model = ScriptedModel(never_ending, 3, 0)
    usual, model.prefill_layers = model.prefill_layers, no_memory
    with engine_of(model) as engine:
        assert engine.submit(job(1, steps=1)).exception().code == "RESOURCE_EXHAUSTED"
        model.prefill_layers = usual
        assert engine.submit(job(1, steps=1)).result().results[0].tokens == (1,)


class BrokenRule:
    def logit_bias(self):
        raise KeyError("a bug in a rule")


@pytest.mark.parametrize(
    ("culprit", "cause"),
    [
        (job(13, 3), "unlucky"),
        (job(66, 3), "not a number"),
        (job(5, 3, constraint=BrokenRule()), "a bug in a rule"),
    ],
)
async def test_a_failing_request_hurts_neither_its_batch_mates_nor_the_next(
    culprit, cause, monkeypatch
):
    logged = []
    monkeypatch.setattr(
        loop.log, "exception", lambda *_, **__: logged.append(repr(sys.exception()))
    )
    model = ScriptedModel(never_ending, 3, 0)
    with engine_of(model) as engine:
        before = await held_in_its_first_step(engine, model, job(1, steps=3))
        failing, after = engine.submit(culprit), engine.submit(job(2, steps=3))
        model.gate.set()
        with pytest.raises(HeadsmithError, match="log has the details") as caught:
            failing.result()
        assert cause in logged[-1]
        assert caught.value.code == "INTERNAL"
        for future in (before, after, engine.submit(job(3, steps=3))):
            assert future.result().results[0].tokens == (1, 1, 1)
    assert engine.ended.result() is None


async def test_a_dead_engine_fails_its_pending_calls_and_takes_no_more():
    def lost_device(_prompt, _written):
        raise RuntimeError("device lost")

    model = ScriptedModel(lost_device, 3, 0)
    with engine_of(model, token_budget=4) as engine:
        running = await held_in_its_first_step(engine, model, job(1, steps=3))
        waiting = engine.submit(job(2, steps=3))
        model.gate.set()
        for future in (running, waiting, engine.ended):
            assert future.exception().reason == "ENGINE_FAILED"
        with pytest.raises(HeadsmithError, match="the engine died"):
            engine.submit(job(3, steps=3))
