"""Promoting by hand a version that the gate refused."""

import json
import shutil

import pytest

from headsmith_evaluator.retraining.verdicts import Verdict, VerdictLog
from headsmith_shared.model_store.locate import locate_model
from headsmith_shared.model_store.store import ModelStore
from tests.support.places import ROOT
from tests.support.processes import headsmith

REASON = "Unsupported suggestions, %: +4.1"


@pytest.fixture
def store(tmp_path, tiny_models):
    store = ModelStore(str(tmp_path / "store"))
    base = store.add(locate_model(str(tiny_models["gpt2"])), "base").id
    store.change(lambda now: now.promoted(base))
    store.add(locate_model(str(tiny_models["writer"])), "new")
    return store


def rule(store, number, brand, passed):
    now = store.pointers().time
    verdict = Verdict(
        id=str(number),
        brand=brand,
        current=store.current(),
        challenger=store.resolve("new"),
        settings={},
        through=now,
        last_change=now,
        counts={"new": 400, "train": 0, "test": 100},
        passed=passed,
        finding="better" if passed else "worse",
        share=None,
        reasons=[REASON],
        checks=[],
        examples=[],
    )
    VerdictLog(store).write(verdict)


def models(store, *words):
    done = headsmith("models", *words, "--store", store)
    assert done.returncode == 0, done.stderr
    return done


def test_it_says_so_and_the_history_records_it(store):
    rule(store, 1, "Post", passed=False)
    rule(store, 2, "Courier", passed=True)
    refusal = f"retrain 1 refused it for Post (worse). {REASON}"
    assert refusal in models(store, "promote", "new", "--brand=post", "--reason=Try it").stderr
    assert models(store, "promote", "new", "--brand=Courier").stderr == ""
    recorded = f"for post: Try it. Against the gate's verdict: {refusal}"
    assert models(store, "list").stdout.count(recorded) == 1
    assert models(store, "show", "new").stdout.count(recorded) == 1
    assert store.for_brand("Post").roll_back("", print).refusal == ""


def test_a_trial_and_a_copy_under_another_name_say_so_too(store, tiny_models):
    rule(store, 1, "", passed=False)
    assert (
        REASON
        in json.loads(models(store, "promote", "new", "--share=0.2", "--json").stdout)["refusal"]
    )
    assert REASON in models(store, "add", tiny_models["writer"], "--name=copy", "--promote").stderr
    assert [bool(each.refusal) for each in store.history()] == [False, True, True]


def test_a_model_that_was_only_compared_with_itself_was_not_refused(tmp_path):
    store = shutil.copytree(ROOT / "tests/release/ebb2404/stored/store", tmp_path / "store")
    assert models(store, "promote", "tiny", "--brand=Post").stderr == ""
    history = json.loads(models(store, "list", "--json").stdout)["history"]
    assert [each["refusal"] for each in history] == [""] * 5
