from contextlib import suppress
from math import inf

import pytest

from headsmith_generator.engine.job import Job
from headsmith_generator.engine.scheduler import Capacity, Scheduler
from headsmith_shared.decoding.settings import SearchSettings
from headsmith_shared.errors import HeadsmithError


def job(cost, deadline=inf):
    settings = SearchSettings(groups=2, beams=2, max_tokens=2)
    return Job([0] * (cost - 8), settings, (1,), deadline=deadline)


def scheduler_with(*jobs):
    scheduler = Scheduler(Capacity(token_budget=100, max_queue=3, max_wait_seconds=30))
    for each in jobs:
        scheduler.enqueue(each)
    return scheduler


def test_jobs_are_admitted_in_order_within_the_budget():
    first, second, large, small = job(40), job(40), job(60), job(10)
    scheduler = scheduler_with(first, second, large, small)
    assert [scheduler.admit(0) for _ in range(3)] == [{0: first}, {1: second}, {}]
    scheduler.finish(0)
    assert [scheduler.admit(0) for _ in range(2)] == [{2: large}, {}]


@pytest.mark.parametrize(("packs", "slots"), [(False, [0, 1, 2, 0, 1, 0]), (True, [0] * 6)])
def test_an_article_goes_back_to_its_slot_and_another_to_the_one_longest_unused(packs, slots):
    scheduler, given = Scheduler(Capacity(100, 9, 30, slots=3, packs_slots=packs)), []
    for cost in (10, 11, 12, 10, 13, 10):
        scheduler.enqueue(job(cost))
        given += scheduler.admit(0)
        scheduler.finish(given[-1])
    assert given == slots


def test_prompts_join_in_batches_until_the_slots_are_full():
    scheduler = Scheduler(Capacity(100, 9, 30, slots=3, prefill_batch=2))
    for cost in range(10, 14):
        scheduler.enqueue(job(cost))
    assert [list(scheduler.admit(0)) for _ in range(3)] == [[0, 1], [2], []]


def test_a_repeated_prompt_waits_to_copy_the_first_ones_prefill():
    scheduler = Scheduler(Capacity(100, 9, 30, slots=3, prefill_batch=2))
    for _ in range(2):
        scheduler.enqueue(job(10))
    assert [list(scheduler.admit(0)) for _ in range(2)] == [[0], [1]]


def test_a_job_that_could_never_fit_is_refused():
    with pytest.raises(HeadsmithError, match=r"101 tokens.*budget of 100"):
        scheduler_with(job(101))


def test_a_full_queue_refuses_until_a_caller_gives_up():
    scheduler = scheduler_with(job(10), job(10), last := job(10))
    with pytest.raises(HeadsmithError, match="3 requests are already waiting") as caught:
        scheduler.require_capacity(inf)
    assert caught.value.code == "RESOURCE_EXHAUSTED"
    last.future.cancel()
    scheduler.require_capacity(inf)
    with pytest.raises(HeadsmithError):
        scheduler.require_capacity(inf, also_waiting=1)


def taught(seconds_per_token, max_queue=3):
    scheduler = Scheduler(Capacity(token_budget=100, max_queue=max_queue, max_wait_seconds=30))
    scheduler.enqueue(job(10))
    [(slot, first)] = scheduler.admit(0).items()
    first.busy_seconds = 10 * seconds_per_token
    scheduler.finish(slot)
    return scheduler


def test_a_wait_past_the_deadline_is_refused_but_never_by_an_idle_engine():
    scheduler = taught(1 / 1.6)  # With the margin, a second for each token.
    scheduler.require_capacity(0.1, cost=10)

    scheduler.enqueue(job(15))
    scheduler.admit(0)
    scheduler.require_capacity(inf, cost=10)
    with pytest.raises(HeadsmithError, match=r"could be 25\.0 s, which is over 24\.0 s"):
        scheduler.require_capacity(24, cost=10)
    scheduler.enqueue(job(10))
    scheduler.require_capacity(36, cost=10)
    with pytest.raises(HeadsmithError, match=r"35\.0 s, which is over 34"):
        scheduler.require_capacity(34, cost=10)
    with pytest.raises(HeadsmithError, match=r"over 30\.0 s"):
        scheduler.require_capacity(inf, cost=10)
    for each in (*scheduler.waiting, *scheduler.running.values()):
        each.future.cancel()
    scheduler.require_capacity(0.1, cost=10)


def flooded(scheduler, seconds, patience):
    """A job is 0.5 s of prefill and ten steps of 0.05 s, and ten a second come.

    Returns how many were answered in time, and how many were queued in vain.
    """
    now, calls, queued, answered = 0.0, 0, 0, 0
    while now < seconds or scheduler.waiting or scheduler.running:
        while calls < 10 * min(now, seconds):
            calls += 1
            with suppress(HeadsmithError):
                scheduler.require_capacity(patience, cost=10)
                scheduler.enqueue(job(10, deadline=now + patience))
                queued += 1
        scheduler.drop_abandoned(now)
        admitted = scheduler.admit(now)
        for slot, each in list((admitted or scheduler.running).items()):
            each.busy_seconds += (spent := 0.5 if admitted else 0.05)
            now += spent
            if each.busy_seconds > 0.999:
                answered += now <= scheduler.finish(slot).deadline
        now += 0.001
    return answered, queued - answered


@pytest.mark.parametrize("first_guess", [0.02, 0.1, 0.3])
def test_under_lasting_overload_the_excess_is_refused_and_the_rest_are_in_time(first_guess):
    answered, in_vain = flooded(taught(first_guess, max_queue=256), 200, patience=3)
    assert (answered > 190, in_vain < 20) == (True, True), (answered, in_vain)


def test_nobody_is_queued_in_vain_when_a_flood_slows_the_engine_by_half_again():
    answered, in_vain = flooded(taught(0.1 / 1.5, max_queue=256), 200, patience=40)
    assert (answered > 200, in_vain) == (True, 0)


def test_cancelled_and_expired_jobs_are_swept_from_batch_and_queue():
    jobs = cancelled, expired, kept, expired_waiting = job(30), job(30, 5), job(30, 9), job(30, 5)
    scheduler = scheduler_with(*jobs)
    while scheduler.admit(0):
        pass
    cancelled.future.cancel()
    assert scheduler.drop_abandoned(now=6) == [0, 1]
    assert (scheduler.running, list(scheduler.waiting)) == ({2: kept}, [])
    for each in (expired, expired_waiting):
        assert each.future.exception().code == "DEADLINE_EXCEEDED"


@pytest.mark.parametrize(("marginal_cost", "accepted"), [(1, 5), (0.1, 22)])
def test_a_burst_is_admitted_by_what_batching_gains(marginal_cost, accepted):
    scheduler = taught(0.01 / 1.6)
    scheduler.capacity = Capacity(10_000, 256, 30, slots=8, marginal_cost=marginal_cost)
    with suppress(HeadsmithError):
        while True:
            scheduler.require_capacity(0.55, cost=10)
            scheduler.enqueue(job(10))
    assert len(scheduler.waiting) == accepted


def test_one_job_that_runs_out_of_memory_alone_does_not_shrink_the_batch():
    scheduler = scheduler_with(job(10), job(10), job(10))
    scheduler.admit(0)
    scheduler.shrink_batch()
    assert [list(scheduler.admit(0)) for _ in range(2)] == [[1], [2]]


def test_a_request_that_would_be_refused_once_prepared_is_refused_before():
    scheduler = taught(0.1 / 1.6, max_queue=9)
    scheduler.enqueue(job(50))  # With the margin, five seconds.
    scheduler.require_capacity(14)
    for seconds, others in ((9, 0), (14, 1)):
        with pytest.raises(HeadsmithError, match="wait could be"):
            scheduler.require_capacity(seconds, also_waiting=others)


def test_a_burst_at_an_idle_engine_is_cut_before_it_is_prepared_to_what_will_be_queued():
    scheduler, prepared = taught(0.1 / 1.6, max_queue=256), 0
    with suppress(HeadsmithError):
        while True:
            scheduler.require_capacity(20, also_waiting=prepared)
            prepared += 1
    with suppress(HeadsmithError):
        while True:
            scheduler.require_capacity(20, cost=10)
            scheduler.enqueue(job(10))
    assert prepared == len(scheduler.waiting) == 20
