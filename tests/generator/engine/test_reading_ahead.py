"""Who waits for whom: checks, searches, and articles that are read ahead."""

import threading
import time
from dataclasses import replace

import pytest

from headsmith_generator.engine.job import Job
from headsmith_generator.engine.scheduler import Capacity, Scheduler
from headsmith_generator.engine.slot_choice import SlotChoice
from headsmith_shared.decoding.settings import SearchSettings
from headsmith_shared.models.family import Reading
from tests.generator.engine.test_loop import engine_of, job, never_ending
from tests.support.scripted import ScriptedModel
from tests.support.serving import eventually

LONG = 2  # The prompt whose prefill goes on until it is let finish.


@pytest.fixture
def model():
    model = ScriptedModel(never_ending, 3, 0)
    model.layers_done, model.may_finish = 0, threading.Event()

    def layers(prefills):
        while prefills[0].prompt[0] == LONG and not model.may_finish.is_set():
            model.layers_done += 1
            time.sleep(0.001)
            yield

    model.prefill_layers = layers
    return model


def idle_event():
    idle = threading.Event()
    idle.set()
    return idle


async def test_a_check_waits_neither_for_anothers_prefill_nor_for_a_check_of_that_article(model):
    with engine_of(model) as engine:
        search = engine.submit(Job([LONG] * 9, SearchSettings(max_tokens=1), (0,)))
        await eventually(lambda: model.layers_done)
        same, other = (engine.submit(Job.reading(e, (), Reading((1,)))) for e in ([LONG] * 9, [1]))
        assert other.result(30).logits.tolist() == [[0]]
        assert (search.done(), same.done()) == (False, False)
        model.may_finish.set()
        assert search.result(30).results
        assert same.result(30).logits.tolist() == [[0]]


@pytest.mark.parametrize("width", [0, 8], ids=["one at a time", "in batches"])
async def test_reading_ahead_does_no_work_while_the_server_is_busy(model, width):
    idle = idle_event()
    with engine_of(model, width=width) as engine:
        ahead = engine.submit(job(LONG, steps=9, idle=idle))
        await eventually(lambda: model.layers_done)
        idle.clear()
        engine.submit(job(1, steps=3)).result(30)
        paused_at = model.layers_done
        engine.submit(job(3, steps=3)).result(30)
        assert model.layers_done == paused_at
        model.may_finish.set()
        idle.set()
        assert ahead.result(30) is None
    assert not any((LONG,) in each for each in model.steps)


async def test_a_request_for_the_same_article_takes_over_what_has_been_read(model):
    idle = idle_event()
    with engine_of(model) as engine:
        ahead = engine.submit(job(LONG, steps=9, idle=idle))
        await eventually(lambda: model.layers_done)
        idle.clear()
        search, before = engine.submit(job(LONG, steps=1)), model.layers_done
        await eventually(lambda: model.layers_done > before + 3)
        assert model.prefilled == [(LONG,)]
        model.may_finish.set()
        assert search.result(30).results
        assert ahead.done()


async def test_reading_ahead_gives_up_the_room_that_a_request_needs(model):
    with engine_of(model, token_budget=12) as engine:
        ahead = engine.submit(job(LONG, steps=9, idle=idle_event()))
        await eventually(lambda: model.layers_done)
        assert engine.submit(job(1, steps=9)).result(30).results
        assert ahead.result(0) is None


def test_reading_ahead_counts_against_nobodys_admission():
    scheduler = Scheduler(Capacity(999, max_queue=1, max_wait_seconds=0))
    for prompt in (1, 2):
        scheduler.enqueue(Job([prompt], SearchSettings(), (0,), idle=idle_event()))
    assert list(scheduler.admit(0)) == [0]
    assert not scheduler.admit(0)
    scheduler.require_capacity(seconds_left=-1)


def draft_of(prompt):
    return job(prompt, 1, idle=idle_event())


def test_many_drafts_read_ahead_leave_half_the_slots_to_articles_in_use():
    slots = SlotChoice(6, packs=False)
    in_use = {prompt: slots.take(job(prompt, 1), ()) for prompt in range(6)}
    taken = {slots.take(draft_of(draft), ()) for draft in range(10, 30)}
    assert taken == {in_use[0], in_use[1], in_use[2]}
    assert slots.take(job(5, 1), ()) == in_use[5]


def test_a_second_copy_of_an_article_goes_before_another_article_does():
    slots = SlotChoice(3, packs=False)
    oldest, first = slots.take(job(1, 1), ()), slots.take(job(2, 1), ())
    copy = slots.take(job(2, 1), running=[first])
    assert slots.take(job(3, 1), ()) in {first, copy} - {oldest}


def test_on_a_gpu_lone_searches_stay_low_after_drafts_scores_and_cancelled_calls():
    slots = SlotChoice(8, packs=True)
    slots.keep_for_its_reading(slots.take(job(99, 1), ()))  # No reading follows.
    for prompt in range(20):
        assert slots.take(draft_of(prompt), ()) >= 4
        lowest = slots.take(job(prompt, 1), ())
    assert lowest == 0

    scheduler = Scheduler(Capacity(999, 9, 9, packs_slots=True))
    score = replace(Job.reading([0], ([4],), Reading((1,))), verifies=False)
    for each in (score, *(job(prompt, 1, branches=([4],)) for prompt in (1, 2, 3))):
        scheduler.enqueue(each)
        assert list(scheduler.admit(0)) == [0]
        each.busy_seconds = 1
        scheduler.finish(0)
