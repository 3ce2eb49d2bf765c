"""A deleted article's words leave every file of retraining, and no model is taught them."""

import json
import os
import signal
import subprocess
import threading
from contextlib import closing, contextmanager
from types import SimpleNamespace
from unittest.mock import patch
from urllib.request import Request, urlopen

import pytest
from tokenizers import Tokenizer

from headsmith.v1 import evaluator_pb2 as pb
from headsmith_evaluator.evaluator import Evaluator
from headsmith_evaluator.options import EvaluatorOptions
from headsmith_evaluator.retraining.erasure import erase_from_retrains
from headsmith_evaluator.retraining.verdicts import VerdictLog
from headsmith_shared.model_store.locate import locate_model
from headsmith_shared.model_store.seen import article_key
from headsmith_shared.model_store.store import ModelStore
from headsmith_trainer import Progress, Stopped
from headsmith_trainer.corpus.sources import existing_sources
from headsmith_workflows.options import RetrainOptions
from headsmith_workflows.retrain_job import RetrainJob
from headsmith_workflows.writing import method
from tests.support.events import DAY, generation, pick, record
from tests.support.newsroom import bridge_story
from tests.support.processes import HEADSMITH, evaluator_process, headsmith, server_process
from tests.support.traces import files_with
from tests.support.training import run_here

ARTICLES = 100
TRAINED, ALSO_TRAINED, TESTED, ALSO_TESTED = 3, 5, 99, 98
QUICKLY = ["max_steps=2", "min_overlap=0", "headline_tokens=60"]


def words_of(number):
    """Of its text, of its headline, and of a suggestion for it."""
    return [f"{word}{number:03}" for word in ("quokka", "zeppelin", "yak")]


def text_of(number):
    return f"The {words_of(number)[0]} is news. {bridge_story(number)}"


class Newsroom:
    """An archive, and a database that has picks for four of its articles."""

    def __init__(self, folder, model, within):
        self.folder, self.archive = folder / "kept", folder / "archive.jsonl"
        self.database, self.model = self.folder / "home/evaluator.db", model
        self.database.parent.mkdir(parents=True)
        self.store = ModelStore(str(self.folder / within / "store"))
        self.work, self.notes = self.folder / within / "retrain", []
        self.first = self.store.add(locate_model(str(model))).id
        self.store.change(lambda now: now.promoted(self.first))
        with self.archive.open("w") as file:
            for n in range(ARTICLES):
                date = f"2020-01-01T{n // 60:02}:{n % 60:02}:00Z"
                title = f"The {words_of(n)[1]} is news"
                print(
                    json.dumps({"id": n, "date": date, "title": title, "body": text_of(n)}),
                    file=file,
                )
        with closing(Evaluator(EvaluatorOptions(str(self.database)))) as evaluator:
            for n in (TRAINED, ALSO_TRAINED, TESTED, ALSO_TESTED):
                _, title, suggestion = words_of(n)
                about = {"article": str(n), "time": DAY}
                made = generation(f"g{n}", headlines=[suggestion], article_text=text_of(n), **about)
                chosen = pick(f"g{n}", headline=f"A {title}", shown=[f"g{n}.1"], **about)
                record(evaluator, made, chosen)

    def traces_of(self, number):
        decode = Tokenizer.from_file(str(self.model / "tokenizer.json")).decode
        return files_with(words_of(number), self.folder, decode=decode)

    def delete(self, number):
        with closing(Evaluator(EvaluatorOptions(str(self.database), store=str(self.store)))) as it:
            return it.call(pb.DeleteArticleRequest(article_id=str(number))).note

    def delete_in_the_database_alone(self, number):
        """As an evaluator on another machine does, which knows of no store."""
        with (
            patch.dict(os.environ, HEADSMITH_HOME=str(self.archive.with_name("remote"))),
            closing(Evaluator(EvaluatorOptions(str(self.database)))) as evaluator,
        ):
            evaluator.call(pb.DeleteArticleRequest(article_id=str(number)))

    def retrain(self, on_status=lambda _: None, overrides=QUICKLY):
        """In this process. `on_status` gets each status message, and each event's kind."""

        @contextmanager
        def deferring_stop():
            self.stop = threading.Event()
            try:
                yield self.stop
            finally:
                caller.is_stopping = self.stop.is_set()

        caller = SimpleNamespace(
            note=self.notes.append,
            status=lambda message, *_: on_status(message),
            send=lambda progress: on_status(progress.kind),
            deferring_stop=deferring_stop,
            is_stopping=False,
        )
        options = {"store": str(self.store), "work": self.work, "min_new": 90, "verifier": "none"}
        options = RetrainOptions(**options, overrides=overrides)
        [result] = RetrainJob(existing_sources(self.archive), options, caller).run().rounds
        return result

    def taught(self):
        """Which of the articles with picks any stored model has been trained on."""
        keys = set().union(*(self.store.seen_by(each).keys for each in self.store.ids()))
        return {n for n in (TRAINED, ALSO_TRAINED) if article_key(text_of(n)) in keys}


@pytest.fixture
def newsroom(tmp_path, tiny_models, monkeypatch, request):
    def train_without_ray(recipe, caller, _ray, screen, on_progress):
        with caller.deferring_stop():
            run_here(recipe, watch=lambda each: on_progress(Progress(each["kind"], metrics=each)))
        return recipe.out, {"step": 2}

    monkeypatch.setattr(method, "run_training", train_without_ray)
    monkeypatch.setenv("HEADSMITH_HOME", str(tmp_path / "kept/home"))
    return Newsroom(tmp_path, tiny_models["writer"], getattr(request, "param", "elsewhere"))


def once(message, action):
    """Act the first time that a retrain reports `message`."""
    waiting = [action]

    def on_status(reported):
        if reported == message and waiting:
            waiting.pop()()

    return on_status


def interrupt_in_the_gate(newsroom):
    with pytest.raises(Stopped):
        newsroom.retrain(once("Testing both models", lambda: newsroom.stop.set()))


def test_an_interrupted_round_is_erased_and_goes_on_without_the_article(newsroom):
    interrupt_in_the_gate(newsroom)
    kinds = {each.suffix for each in newsroom.traces_of(TRAINED)}
    assert kinds >= {".db", ".parquet", ".npy", ".jsonl"}
    assert newsroom.delete(TRAINED) == ""
    assert newsroom.traces_of(TRAINED) == []
    assert not list(newsroom.work.rglob("*.safetensors"))
    assert newsroom.retrain().verdict.counts["new"] == ARTICLES - 1  # The archive still has it.
    assert newsroom.taught() == {ALSO_TRAINED}

    assert newsroom.traces_of(TESTED)
    assert newsroom.delete(TESTED) == ""
    assert newsroom.traces_of(TESTED) == []
    assert len(VerdictLog(newsroom.store).verdicts()[0].examples) == 9


def test_a_round_that_learns_a_taste_is_erased_too(newsroom):
    reading = "Writing headlines for the archive"
    with pytest.raises(Stopped):
        newsroom.retrain(once(reading, lambda: newsroom.stop.set()), overrides=[])
    assert "cases.jsonl" in {each.name for each in newsroom.traces_of(TRAINED)}
    assert newsroom.delete(TRAINED) == ""
    assert newsroom.traces_of(TRAINED) == []
    assert not list(newsroom.work.glob("round-*/*/*"))


@pytest.mark.system
def test_the_next_retrain_finishes_what_the_evaluator_could_not(newsroom):
    interrupt_in_the_gate(newsroom)
    newsroom.delete_in_the_database_alone(TRAINED)
    newsroom.retrain()
    assert (newsroom.traces_of(TRAINED), newsroom.taught()) == ([], {ALSO_TRAINED})
    newsroom.delete_in_the_database_alone(TESTED)
    assert newsroom.traces_of(TESTED)
    assert newsroom.retrain().outcome == "too little data"
    assert newsroom.traces_of(TESTED) == []


@pytest.mark.system
def test_deleting_another_article_lets_a_round_resume(newsroom):
    interrupt_in_the_gate(newsroom)
    newsroom.delete(ARTICLES + 1)
    assert f"resuming retrain {newsroom.retrain().verdict.id}" in newsroom.notes


@pytest.mark.system
@pytest.mark.parametrize(
    ("moment", "way"),
    [
        ("Reading the archive", Newsroom.delete),
        ("Writing 100 articles", Newsroom.delete),
        ("step", Newsroom.delete),
        ("Testing both models", Newsroom.delete),
        ("Testing both models", Newsroom.delete_in_the_database_alone),
    ],
)
def test_a_deletion_during_a_retrain_is_honoured_before_anything_is_stored(newsroom, moment, way):
    result = newsroom.retrain(once(moment, lambda: way(newsroom, TRAINED)))
    assert (result.verdict.counts["new"], len(newsroom.store.ids())) == (ARTICLES - 1, 2)
    assert (newsroom.traces_of(TRAINED), newsroom.taught()) == ([], {ALSO_TRAINED})


@pytest.mark.system
def test_a_deletion_while_the_model_is_copied_takes_it_out_of_the_store_again(
    newsroom, monkeypatch
):
    add, delete = ModelStore.add, once("add", lambda: newsroom.delete(TRAINED))

    def add_and_delete(*arguments):
        version = add(*arguments)
        delete("add")
        return version

    monkeypatch.setattr(ModelStore, "add", add_and_delete)
    newsroom.retrain()
    assert newsroom.taught() == {ALSO_TRAINED}


@pytest.mark.system
def test_a_request_to_stop_outlasts_a_deletion(newsroom):
    def stop_and_delete():
        newsroom.stop.set()
        assert "A running retrain had it" in newsroom.delete(TRAINED)

    with pytest.raises(Stopped):
        newsroom.retrain(once("step", stop_and_delete))
    assert newsroom.traces_of(TRAINED) == []


@pytest.mark.system
def test_deleting_one_brands_article_leaves_anothers_that_has_its_id(newsroom):
    articles = list(map(json.loads, newsroom.archive.read_text().splitlines()))
    for number, each in enumerate(articles):
        each |= {"id": f"post-{number // 2}", "brand": ("Courier", "Post")[number % 2]}
    newsroom.archive.write_text("\n".join(map(json.dumps, articles)))
    assert newsroom.retrain().verdict.counts["new"] == ARTICLES
    assert newsroom.traces_of(94)
    couriers = pb.DeletedArticle(article_id="post-47", brand="courier")
    assert erase_from_retrains(couriers, str(newsroom.store)) == []
    assert (newsroom.traces_of(94), len(newsroom.traces_of(95))) == ([], 1)


def post_deletion(server, number):
    body = json.dumps({"article_id": str(number)}).encode()
    headers = {"Content-Type": "application/json"}
    with urlopen(Request(f"http://{server.http}/v1/articles/delete", body, headers)) as response:
        return json.load(response).get("note", "")


def model_page(server, version):
    with urlopen(f"http://{server.http}/model?id={version}") as response:
        return response.read().decode()


@pytest.mark.system
@pytest.mark.parametrize("newsroom", ["home"], indirect=True)
def test_up_erases_an_example_from_the_store_and_the_models_page(newsroom):
    version = newsroom.retrain().verdict.challenger
    with server_process("--threads=1", serve=["up"], drain_log=True) as server:
        assert words_of(TESTED)[1] in model_page(server, version)
        assert post_deletion(server, TESTED) == ""
        assert newsroom.traces_of(TESTED) == []
        newsroom.delete_in_the_database_alone(ALSO_TESTED)
        page = model_page(server, version)
    assert [words_of(n)[1] in page for n in (TESTED, ALSO_TESTED, 97)] == [False, False, True]


@pytest.mark.system
@pytest.mark.timeout(1200)
def test_the_commands_erase_a_killed_and_a_running_retrain_on_ray(newsroom):
    retrain = ["retrain", newsroom.archive, "--store", newsroom.store, "--work", newsroom.work]
    retrain += ["--min-new=90", *(f"--set={each}" for each in QUICKLY)]

    @contextmanager
    def training(*flags):
        command = [*HEADSMITH, *map(str, retrain), *flags]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            said = []
            assert any(said.append(e) or "step 0: " in e for e in process.stderr), said
            yield process
            said += process.stderr
        assert '"' not in "".join(each for each in said if "validation loss " in each)

    with training("--set=max_steps=100000") as process:
        process.send_signal(signal.SIGTERM)
    assert {".parquet", ".npy"} <= {each.suffix for each in newsroom.traces_of(TRAINED)}
    deleted = headsmith("events", "delete", TRAINED)  # It is told of neither place.
    assert (deleted.returncode, deleted.stderr, newsroom.traces_of(TRAINED)) == (0, "", [])

    with evaluator_process("--store", newsroom.store) as evaluator:
        at = ("--evaluator", evaluator.grpc)
        with training(*at, "--set=max_steps=40") as process:
            assert "A running retrain had it" in post_deletion(evaluator, ALSO_TRAINED)
        assert process.returncode == 0
        assert (newsroom.traces_of(ALSO_TRAINED), newsroom.taught()) == ([], set())
        assert (len(newsroom.store.ids()), bool(newsroom.traces_of(TESTED))) == (2, True)
        assert headsmith("events", "delete", TESTED, *at).stderr == ""
        assert newsroom.traces_of(TESTED) == []
