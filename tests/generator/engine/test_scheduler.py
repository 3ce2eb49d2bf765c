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


def test_jobs_are_admitted_in_order_within_the_budget_and_slots_are_reused():
    first, second, large, small = job(40), job(40), job(60), job(10)
    scheduler = scheduler_with(first, second, large, small)
    assert [scheduler.admit() for _ in range(3)] == [(0, first), (1, second), None]
    scheduler.finish(0)
    assert [scheduler.admit() for _ in range(2)] == [(0, large), None]


def test_a_job_that_could_never_fit_is_refused():
    with pytest.raises(HeadsmithError, match=r"101 tokens.*budget of 100"):
        scheduler_with(job(101))


def test_a_full_queue_refuses_until_a_caller_gives_up():
    scheduler = scheduler_with(job(10), job(10), last := job(10))
    with pytest.raises(HeadsmithError, match="3 requests are already waiting") as caught:
        scheduler.require_room(None)
    assert caught.value.code == "RESOURCE_EXHAUSTED"
    last.future.cancel()
    scheduler.require_room(None)
    with pytest.raises(HeadsmithError):
        scheduler.require_room(None, also_waiting=1)


def test_a_wait_past_the_deadline_is_refused_but_never_on_an_empty_queue():
    scheduler = scheduler_with(slow := job(10))
    slow.busy_seconds = 20
    scheduler.finish(scheduler.admit()[0])
    scheduler.require_room(0.1)

    scheduler.enqueue(job(10))
    scheduler.require_room(None)
    with pytest.raises(HeadsmithError, match=r"expected wait of 20\.0 s is over 19\.0 s"):
        scheduler.require_room(19)
    scheduler.enqueue(job(10))
    scheduler.require_room(41)
    with pytest.raises(HeadsmithError, match=r"over 30\.0 s"):
        scheduler.require_room(None)


def test_cancelled_and_expired_jobs_are_swept_from_batch_and_queue():
    jobs = cancelled, expired, kept, expired_waiting = job(30), job(30, 5), job(30, 9), job(30, 5)
    scheduler = scheduler_with(*jobs)
    while scheduler.admit():
        pass
    cancelled.future.cancel()
    assert scheduler.sweep(now=6) == [0, 1]
    assert (scheduler.running, list(scheduler.waiting)) == ({2: kept}, [])
    for each in (expired, expired_waiting):
        assert each.future.exception().code == "DEADLINE_EXCEEDED"
