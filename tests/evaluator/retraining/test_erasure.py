"""What a deletion erases of the files that retrains have left, and what it says of the rest."""

import os
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from headsmith.v1 import evaluator_pb2 as pb
from headsmith_evaluator.retraining import work_folders
from headsmith_evaluator.retraining.erasure import erase_from_retrains
from headsmith_evaluator.retraining.verdicts import Example, Verdict, VerdictLog
from headsmith_evaluator.retraining.work_folders import NAMES, RoundArticles
from headsmith_shared.model_store.deletions import ArticleName
from headsmith_shared.model_store.store import ModelStore
from tests.support.places import ROOT
from tests.support.traces import files_with

COURIERS = pb.DeletedArticle(article_id="17", brand="courier")
NOBODY = 65534


@pytest.fixture
def folder(monkeypatch):
    """Unlike tmp_path, another user can enter it."""
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        monkeypatch.setenv("HEADSMITH_HOME", f"{name}/home")
        yield Path(name)


def write_verdict(store, number, brand, examples):
    now = store.pointers().time
    about = {"current": "a", "challenger": "b", "passed": False, "share": None, "finding": "worse"}
    about |= {"settings": {}, "counts": {}, "reasons": [], "checks": [], "examples": examples}
    verdict = Verdict(id=str(number), brand=brand, through=now, last_change=now, **about)
    VerdictLog(store).write(verdict)


def example(text, name=None):
    return Example(published=text, current=[text], challenger=[text], article=name)


def leave_rounds(store, work):
    """Courier and Post each have an article 17, in an unfinished round and in a shared verdict."""
    work.mkdir(parents=True, exist_ok=True)
    work_folders.register(rounds := work_folders.rounds_folder(work, store), store)
    examples = []
    for brand in ("courier", "post"):
        name = ArticleName(brand, "17", "this brand")
        (rounds / brand).mkdir()
        (rounds / brand / NAMES).write_text(RoundArticles(names=[name]).model_dump_json())
        (rounds / brand / "preferences.jsonl").write_text(f"Secret of {brand}")
        examples.append(example(f"Secret of {brand}", name))
    write_verdict(store, 1, "", examples)
    return rounds


def published(store):
    return [[each.published for each in its.examples] for its in VerdictLog(store).verdicts()]


@contextmanager
def read_only(folder):
    """Root may write anything, so it acts as another user."""
    paths = [folder, *folder.rglob("*")]
    for path in paths:
        path.chmod(0o555)
    user = os.geteuid()
    os.seteuid(user or NOBODY)
    try:
        yield
    finally:
        os.seteuid(user)
        for path in paths:
            path.chmod(0o755)


@pytest.mark.parametrize("found_by", ["the store", "the home", "default"])
def test_one_brands_article_is_erased_and_anothers_with_its_id_is_not(folder, found_by):
    within = folder / "home" if found_by == "default" else folder
    store = ModelStore(str(within / "store"))
    leave_rounds(store, within / "retrain")
    (killed := within / "store/retrains/.2.json.partial-x").mkdir()
    (killed / "new").write_text("Secret of courier")
    if found_by == "the store":
        shutil.rmtree(folder / "home")
    assert erase_from_retrains(COURIERS, str(store) if found_by == "the store" else None) == []
    assert files_with(["Secret of courier"], folder) == []
    assert [e.name for e in files_with(["Secret of post"], folder)] == [
        "preferences.jsonl",
        "1.json",
    ]


def test_a_retrain_that_keeps_adding_files_does_not_stop_the_erasure(folder, monkeypatch):
    rounds = leave_rounds(store := ModelStore(str(folder / "store")), folder / "work")
    rmdir = os.rmdir

    def after_another_file(path, **options):
        (rounds / "courier").mkdir(exist_ok=True)
        (rounds / "courier/step.log").write_text("step 1")
        rmdir(path, **options)

    with work_folders.lock_of(rounds, timeout=0), monkeypatch.context() as patched:
        patched.setattr(os, "rmdir", after_another_file)
        [note] = erase_from_retrains(COURIERS, str(store))
    assert note.startswith("A running retrain had it")
    assert files_with(["Secret of courier"], folder) == []


def test_an_object_store_is_erased_too_and_is_named_if_it_was_not_given(folder, object_store):
    leave_rounds(store := ModelStore(object_store), folder / "work")
    [note] = erase_from_retrains(COURIERS, None)
    assert ("s3://newsroom/" in note, "secret" in note) == (True, False)
    assert erase_from_retrains(COURIERS, object_store) == []
    assert published(store) == [["Secret of post"]]
    assert files_with(["Secret of courier"], folder) == []


def test_examples_that_name_no_article_go_from_each_verdict_that_could_have_it(folder):
    old = shutil.copytree(ROOT / "tests/release/ebb2404/stored/store", folder / "store")
    store = ModelStore(str(old))
    before = VerdictLog(store).verdicts()
    for number, brand in enumerate(("Courier", "Post"), 3):
        write_verdict(store, number, brand, [example(brand)])
    assert erase_from_retrains(COURIERS, str(store)) == []
    assert published(store) == [[], [], [], ["Post"]]
    kept = [each.model_copy(update={"examples": []}) for each in before]
    assert VerdictLog(store).verdicts()[:2] == kept != before


def test_rounds_that_list_no_articles_are_erased_but_nothing_beside_them(folder):
    (rounds := folder / "home/retrain/round-0123456789abcdef").mkdir(parents=True)
    (rounds / "post").mkdir()
    for path in (rounds / "post/round.json", rounds / "round.json", rounds.with_name("notes")):
        path.write_text('"Secret"')
    assert erase_from_retrains(COURIERS, None) == []
    assert files_with(["Secret"], folder) == [rounds.with_name("notes")]


def test_a_read_only_place_is_noted_only_if_it_has_the_article(folder):
    leave_rounds(store := ModelStore(str(folder / "store")), folder / "work")
    another = pb.DeletedArticle(article_id="18")
    assert erase_from_retrains(another, str(store)) == []
    with read_only(folder):
        assert erase_from_retrains(another, str(store)) == []
        in_verdict, in_round = erase_from_retrains(COURIERS, str(store))
    assert f"may stay in a verdict (the model store {store}" in in_verdict
    assert f"unfinished retrain's files in {folder / 'work'}" in in_round


def test_what_is_out_of_reach_or_damaged_is_noted(folder):
    rounds = leave_rounds(store := ModelStore(str(folder / "store")), folder / "work")
    shutil.rmtree(folder / "work")  # As if it were on another machine.
    (folder / "store/retrains/2.json").write_text('{"examples": [{"published": "Secret of cou')
    absent, damaged, elsewhere = erase_from_retrains(COURIERS, str(folder / "absent"))
    assert "absent is not within reach" in absent
    assert "2.json: is damaged" in damaged
    assert (str(rounds) in elsewhere, published(store)) == (True, [["Secret of post"]])
