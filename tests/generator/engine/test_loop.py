import time
from contextlib import contextmanager
from functools import cache

import pytest
import torch
from prometheus_client import CollectorRegistry

from headsmith_generator.engine.devices import place
from headsmith_generator.engine.job import Job
from headsmith_generator.engine.loop import Engine
from headsmith_generator.engine.metrics import EngineMetrics
from headsmith_generator.engine.scheduler import Capacity
from headsmith_shared.decoding.settings import PAPER, SearchSettings
from headsmith_shared.errors import HeadsmithError
from headsmith_shared.models.loading import load_model
from tests.support.places import ARTICLE
from tests.support.reference_search import assert_matches, reference_search
from tests.support.scripted import ScriptedModel
from tests.support.serving import eventually
from tests.support.tiny_models import KINDS


@contextmanager
def engine_of(network, token_budget=10_000):
    engine = Engine(network, Capacity(token_budget, 256, 30), EngineMetrics(CollectorRegistry()))
    try:
        yield engine
    finally:
        engine.stop()


@pytest.mark.parametrize("name", [*KINDS, "google/flan-t5-small", "distilbert/distilgpt2"])
def test_a_batch_gives_the_tokens_of_the_cache_free_reference(name, tiny_models):
    model, plain = (load_model(str(tiny_models.get(name, name))) for _ in range(2))
    place(model.network, torch.device("cpu"), None)
    end = model.network.end_token
    other = SearchSettings(
        groups=2, beams=3, diversity=2, repeat_penalty=1, decay=0.95, max_tokens=5
    )
    jobs = [
        Job(model.prompts.build(ARTICLE, room).tokens, settings, (end,))
        for room, settings in ((48, PAPER.model_copy(update={"max_tokens": 14})), (36, other))
    ]
    with engine_of(model.network) as engine:
        outcomes = [future.result() for future in list(map(engine.submit, jobs))]

    for job, outcome in zip(jobs, outcomes, strict=True):

        @cache
        @torch.no_grad()
        def log_probs_after(tokens, prompt=tuple(job.prompt)):
            return plain.network([prompt], [[*tokens, 0]])[0, -1].log_softmax(0).tolist()

        assert_matches(outcome, reference_search(log_probs_after, job.settings, end))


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


async def test_requests_join_and_leave_between_steps_and_are_read_once():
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


class BrokenRule:
    def guidance(self):
        raise KeyError("a bug in a rule")


@pytest.mark.parametrize(
    ("culprit", "cause"),
    [
        (job(13, 3), "unlucky"),
        (job(66, 3), "not a number"),
        (job(5, 3, constraint=BrokenRule()), "a bug in a rule"),
    ],
)
async def test_a_failing_request_hurts_neither_its_batch_mates_nor_the_next(culprit, cause):
    model = ScriptedModel(never_ending, 3, 0)
    with engine_of(model) as engine:
        before = await held_in_its_first_step(engine, model, job(1, steps=3))
        failing, after = engine.submit(culprit), engine.submit(job(2, steps=3))
        model.gate.set()
        with pytest.raises(HeadsmithError, match=cause) as caught:
            failing.result()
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
        with pytest.raises(HeadsmithError, match="device lost"):
            engine.submit(job(3, steps=3))
