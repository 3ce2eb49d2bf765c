"""How a job in a child process is stopped, and how its failures reach the caller."""

import importlib
import os
import signal
import subprocess
import sys
from functools import partial
from threading import Event

import pytest

from headsmith_shared.errors import HeadsmithError
from headsmith_trainer.child_process import Stopped, run_in_child
from tests.support.processes import until

JOBS = """
import hashlib, operator, os, signal, time
from functools import partial
from headsmith_trainer import Stopped

def train(checkpoint, caller):
    with caller.deferring_stop() as stopping:
        caller.status("training")
        assert stopping.wait(60)
        time.sleep(0.5)
        caller.status("saving")
        checkpoint.touch()
    raise Stopped(7)

def prepare(caller):
    caller.status("preparing")
    time.sleep(60)

def compute_then_block_in_c(caller):
    compute = partial(hashlib.pbkdf2_hmac, "sha256", b"", b"", 3_000_000)
    list(map(operator.call, [partial(caller.status, "reading"), compute, partial(time.sleep, 60)]))

def die(caller):
    os.kill(os.getpid(), signal.SIGKILL)

def divide(caller):
    1 / 0

def read_absent_file(caller):
    open("absent.txt")
"""


@pytest.fixture
def jobs(tmp_path, monkeypatch):
    (tmp_path / "example_jobs.py").write_text(JOBS)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    return importlib.import_module("example_jobs")


def test_the_stop_event_lets_training_save_and_interrupts_other_work(jobs, tmp_path):
    for job, step in ((partial(jobs.train, tmp_path / "saved"), 7), (jobs.prepare, None)):
        stop = Event()
        with pytest.raises(Stopped) as stopped:
            run_in_child(job, lambda _, stop=stop: stop.set(), stop)
        assert stopped.value.step == step
    assert (tmp_path / "saved").exists()


@pytest.mark.timeout(30)
def test_a_stop_just_before_a_blocking_call_is_not_lost(jobs):
    stop = Event()
    with pytest.raises(Stopped):
        run_in_child(jobs.compute_then_block_in_c, lambda _: stop.set(), stop)


def test_keyboard_interrupt_is_raised_only_after_the_checkpoint(jobs, tmp_path):
    interrupt = partial(signal.default_int_handler, signal.SIGINT)
    with pytest.raises(KeyboardInterrupt):
        run_in_child(partial(jobs.train, tmp_path / "saved"), interrupt, None)
    assert (tmp_path / "saved").exists()


def test_sigterm_to_a_script_and_all_its_processes_still_saves(jobs, tmp_path):
    script = f"""
import functools, pathlib, example_jobs
from headsmith_trainer.child_process import run_in_child
job = functools.partial(example_jobs.train, pathlib.Path({str(tmp_path / "saved")!r}))
run_in_child(job, lambda each: print(each.message, flush=True), None)
"""
    command = [sys.executable, "-c", script]
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as caller:
        assert caller.stdout.readline() == b"training\n"
        os.killpg(caller.pid, signal.SIGTERM)
    until((tmp_path / "saved").exists, 30)


def test_a_killed_child_and_a_system_error_are_headsmith_errors(jobs):
    with pytest.raises(HeadsmithError, match="died with status -9"):
        run_in_child(jobs.die, None, None)
    with pytest.raises(HeadsmithError, match=r"absent\.txt: No such file"):
        run_in_child(jobs.read_absent_file, None, None)
    with pytest.raises(HeadsmithError, match="ZeroDivisionError"):
        run_in_child(jobs.divide, None, None)


def test_a_script_that_asks_for_a_stop_and_ends_still_saves(jobs, tmp_path):
    script = f"""
import functools, os, pathlib, threading, example_jobs
from headsmith_trainer.child_process import run_in_child
job = functools.partial(example_jobs.train, pathlib.Path({str(tmp_path / "saved")!r}))
stop = threading.Event()
def ask_and_end(_):
    stop.set()
    threading.Timer(0.2, os._exit, [0]).start()
run_in_child(job, ask_and_end, stop)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    until((tmp_path / "saved").exists, 30)
