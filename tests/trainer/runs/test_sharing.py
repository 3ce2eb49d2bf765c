"""What is safe to share: a model folder with others, and an object store between runs."""

import subprocess
import sys
import time
from datetime import timedelta

import pytest

from headsmith_shared.errors import HeadsmithError
from headsmith_shared.storage import object_lock
from headsmith_trainer.runs.run import open_run
from tests.support.processes import until
from tests.support.traces import files_with
from tests.support.training import corpus_of, recipe_of, steps_of, train_here

HOLDER = """
import sys, time
from headsmith_shared.storage.filesystem import Storage
with Storage(sys.argv[1], None).claimed(".lock"):
    print("held", flush=True)
    time.sleep(600)
"""


def test_a_model_folder_does_not_quote_the_corpus(tiny_models, tmp_path):
    corpus = corpus_of(tmp_path / "corpus", 8, 2, title="Zeppelin over the town")
    out = tmp_path / "out"
    metrics = train_here("adapter", model=tiny_models["gpt2"], corpus=corpus, out=out, max_steps=2)
    last = metrics.of_kind("validation")[-1]
    quoted = [last["headlines"][0]["published"], last["prompt"].strip()[:30]]
    assert quoted[0] == "Zeppelin over the town"
    assert files_with(quoted, out) == []
    assert steps_of(out, "step") == [(1,), (2,)]


@pytest.fixture
def recipe(tiny_models, small_corpus, object_store, tmp_path, monkeypatch):
    monkeypatch.setattr(object_lock, "RENEWAL_SECONDS", 0.2, raising=False)
    monkeypatch.setattr(object_lock, "EXPIRY", timedelta(seconds=3), raising=False)
    keys = {"model": tiny_models["gpt2"], "corpus": small_corpus, "out": tmp_path / "out"}
    return recipe_of("adapter", **keys, storage=object_store)


def test_a_run_keeps_its_object_store_for_longer_than_a_claim_lasts(recipe):
    with open_run(recipe) as run:
        time.sleep(4)
        with pytest.raises(HeadsmithError, match="in use by a run that is still going") as refusal:
            open_run(recipe).__enter__()
        run.save_record()
    assert "secret" not in str(refusal.value)
    with open_run(recipe) as resumed:
        assert resumed.record.id == run.record.id


def test_a_killed_runs_lock_is_waited_out(recipe):
    command = [sys.executable, "-c", HOLDER, recipe.storage]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as holder:
        try:
            assert holder.stdout.readline() == b"held\n"
        finally:
            holder.kill()
    with open_run(recipe) as run:
        assert len(run.storage.names_in(".lock")) == 1


def test_a_run_that_lost_its_lock_deletes_nothing(recipe):
    with open_run(recipe) as run:

        def take_over():
            run.storage.delete(".lock")
            run.require_lock()

        with pytest.raises(OSError, match="has taken the lock"):
            until(take_over, 20)
        with pytest.raises(OSError, match="has taken the lock"):
            run.reset()
