"""The gate and the record of a retrain. test_whole_loop.py has the training."""

import json
import random
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta
from threading import Event

import pytest

from headsmith_evaluator.evaluator import Evaluator
from headsmith_evaluator.options import EvaluatorOptions
from headsmith_evaluator.retraining.runs import last_run
from headsmith_evaluator.retraining.verdicts import Verdict, VerdictLog
from headsmith_shared.errors import HeadsmithError
from headsmith_shared.model_store.defaults import save_defaults
from headsmith_shared.model_store.locate import locate_model
from headsmith_shared.model_store.manifest import read_manifest
from headsmith_shared.model_store.pointers import Pointers
from headsmith_shared.model_store.store import ModelStore
from headsmith_shared.model_store.version import Version
from headsmith_workflows import Stopped, retrain
from tests.support.newsroom import bridge_story
from tests.support.processes import headsmith
from tests.support.training import train_here

pytestmark = pytest.mark.system

SUBJECTS = ("ferry", "bridge", "council", "cables", "harbour", "buses")
SHAPE = [
    "shape.width=32",
    "shape.embedding_size=32",
    "shape.layers=1",
    "shape.heads=2",
    "shape.inner_width=64",
]


def write_archive(path, days, *, shuffled=False, brand=""):
    subjects = [" and ".join(random.Random(day).sample(SUBJECTS, 2)) for day in days]
    titles = random.Random(0).sample(subjects, len(days)) if shuffled else subjects
    with path.open("w") as file:
        for day, subject, title in zip(days, subjects, titles, strict=True):
            date = datetime(2024, 1, 1, tzinfo=UTC) + timedelta(day)
            body = f"The {subject} is news for many in town today. {bridge_story(day)}"
            print(
                json.dumps(
                    {
                        "id": day,
                        "brand": brand,
                        "date": date.isoformat(),
                        "title": f"The {title} is news",
                        "body": body,
                    }
                ),
                file=file,
            )
    return path


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """Trained alike on the same articles, but for one the headlines were shuffled."""
    folder = tmp_path_factory.mktemp("models")
    for name in ("sound", "shuffled"):
        archive = write_archive(folder / f"{name}.jsonl", range(200), shuffled=name == "shuffled")
        assert (
            headsmith("corpus", "prepare", archive, "--out", folder / f"{name}-corpus").returncode
            == 0
        )
        train_here(
            "transformer",
            *SHAPE,
            "word2vec=false",
            "vocabulary_size=600",
            "article_tokens=4",
            "max_steps=250",
            learning_rate=0.005,
            corpus=folder / f"{name}-corpus",
            out=folder / name,
        )
        # Made to differ, so small a model garbles its later suggestions, which the gate refuses.
        plain = {"groups": 1, "beams": 8, "repeat_penalty": 20}
        save_defaults(locate_model(str(folder / name)), folder / name, plain, None)
    return folder


class Newsroom:
    """A model store, an empty database and a fresh archive for a retrain to work on."""

    def __init__(self, folder):
        self.folder, self.store = folder, ModelStore(str(folder / "store"))
        write_archive(folder / "fresh.jsonl", range(100, 400))
        with closing(Evaluator(EvaluatorOptions(str(folder / "events.db")))):
            pass

    def serve(self, model):
        version = self.store.add(locate_model(str(model))).id
        return self.store.change(lambda now: now.promoted(version)).current

    def retrain(self, *flags):
        paths = ("--store=store", "--database=events.db", "--work=work")
        return headsmith("retrain", "fresh.jsonl", *paths, "--min-new=100", *flags, cwd=self.folder)


@pytest.fixture
def newsroom(tmp_path):
    return Newsroom(tmp_path)


def test_a_model_trained_on_shuffled_headlines_is_refused_and_the_reason_is_kept(newsroom, models):
    sound = newsroom.serve(models / "sound")
    assert read_manifest(models / "sound").trained_through == datetime(
        2024, 1, 1, tzinfo=UTC
    ) + timedelta(189)
    done = newsroom.retrain("--challenger", models / "shuffled")
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("Refused shuffled@")
    shown = headsmith("models", "show", "shuffled", "--store", newsroom.store).stdout
    assert (f"Refused against {sound}" in shown, shown.count("\nPublished  ")) == (True, 10)
    assert newsroom.store.pointers().current == sound
    [verdict] = VerdictLog(newsroom.store).verdicts()
    assert verdict.reasons[0].startswith("ROUGE-L, first: -")
    assert (verdict.counts["new"], verdict.counts["older"], verdict.counts["test"]) == (210, 0, 210)
    assert (verdict.finding, "for training" in done.stdout) == ("worse", False)
    again = newsroom.retrain("--challenger", models / "shuffled").stdout
    assert f"retrain {verdict.id} refused a model on these articles (worse)" in again
    stricter = ("--challenger", models / "shuffled", "--rouge-margin=1", "--fail-if-refused")
    assert newsroom.retrain(*stricter).returncode == 3


def test_a_better_one_becomes_the_candidate_even_if_the_run_died_just_before(newsroom, models):
    store = newsroom.store
    shuffled = newsroom.serve(models / "shuffled")
    shutil.copytree(newsroom.folder / "store/history", newsroom.folder / "history")
    printed = json.loads(
        newsroom.retrain("--challenger", models / "sound", "--share=0.2", "--json").stdout
    )
    assert list(printed) == ["rounds"]
    [verdict] = printed["rounds"]
    assert (verdict["outcome"], verdict["checks"][0]["difference"]["low"] > 0) == (
        "candidate",
        True,
    )

    shutil.rmtree(newsroom.folder / "store/history")
    (newsroom.folder / "history").rename(newsroom.folder / "store/history")
    assert "finishing an earlier retrain" in newsroom.retrain().stderr
    now = store.pointers()
    assert (now.current, now.candidate, now.share) == (shuffled, verdict["challenger"], 0.2)
    store.change(Pointers.rolled_back)
    assert not VerdictLog(store).promote(VerdictLog(store).verdicts()[0])


async def test_the_library_call_stops_resumes_and_promotes_in_silence(newsroom, models, capfd):
    newsroom.serve(models / "shuffled")
    folder, stop, notes = newsroom.folder, Event(), []
    archive = folder / "fresh.jsonl"
    options = {"store": folder / "store", "database": folder / "events.db", "work": folder / "work"}
    options |= {"min_new": 100, "challenger": models / "sound", "verifier": "none"}
    capfd.readouterr()

    def stop_in_the_gate(progress):
        if progress.total and progress.done:
            stop.set()

    with ThreadPoolExecutor() as pool, pytest.raises(Stopped):
        pool.submit(retrain, archive, progress=stop_in_the_gate, stop=stop, **options).result()
    # An event loop is running here, as it is in a notebook.
    [result] = retrain(archive, progress=lambda each: notes.append(each.message), **options).rounds
    assert f"resuming retrain {result.verdict.id}" in notes
    assert result.outcome == "promoted"
    assert newsroom.store.pointers().current == result.verdict.challenger
    assert VerdictLog(newsroom.store).verdicts()[0].reasons == result.reasons
    assert result.verdict_path == f"{newsroom.store}/retrains/{result.verdict.id}.json"
    assert capfd.readouterr() == ("", "")


def test_each_brand_gets_its_own_round_and_one_that_fails_holds_back_no_other(newsroom, models):
    store, folder = newsroom.store, newsroom.folder
    default = newsroom.serve(models / "shuffled")
    own = store.add(locate_model(str(models / "shuffled")), "broken").id
    store.for_brand("Broken").change(lambda now: now.promoted(own))
    (folder / "store/versions" / own / "model.safetensors").write_bytes(b"half")
    days = {"Broken": range(1000, 1120), "Post": range(400, 640), "Small": range(700, 750)}
    archives = [write_archive(folder / f"{k}.jsonl", v, brand=k) for k, v in days.items()]
    options = {
        "store": folder / "store",
        "work": folder / "work",
        "min_new": 100,
        "verifier": "none",
    }
    options |= {"overrides": ["max_steps=250", "learning_rate=0.005"]}

    planned, shared = retrain(archives[1:], dry_run=True, **options).rounds
    assert (planned.brand, planned.plan.training, planned.plan.counts["test"]) == (
        "Post",
        "full",
        60,
    )
    assert planned.plan.training_seconds > 0
    assert shared.reasons == ["50 new articles (Small has 50), and --min-new is 100"]
    assert (len(store.ids()), last_run(store)) == (2, None)

    with pytest.raises(
        HeadsmithError, match=r"Broken failed: .*not as it was stored.*Post: promoted"
    ):
        retrain(archives, **options)
    assert "Broken failed" in last_run(store).error
    assert (store.current(), store.for_brand("post").current()[:5]) == (default, "post-")

    earlier = write_archive(folder / "back.jsonl", range(200, 320), brand="Post")
    [again] = retrain(archives[1], dry_run=True, **options).rounds
    [more] = retrain([archives[1], earlier], dry_run=True, **options).rounds
    assert (again.outcome, more.plan.counts["new"]) == ("too little data", 120 + 60)


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"min_new": 0}, "min_new"), ({"shares": 0.2}, "shares"), ({"share": 1}, "over 0")],
)
def test_the_library_call_refuses_a_bad_option(options, cause):
    with pytest.raises(HeadsmithError, match=cause):
        retrain(**options)


def verdict_on_b(store, **values):
    store.write("versions/b/version.json", Version(id="b", added=0, source={}, sha256={}))
    empty = {"settings": {}, "counts": {}, "reasons": [], "checks": [], "examples": []}
    now = store.pointers().time
    usual = {"current": "a", "challenger": "b", "passed": True, "share": None}
    return Verdict(id="1", through=now, last_change=now, **empty | usual | values)


def test_a_verdict_on_the_candidate_is_reported_truly_and_never_undoes_a_rollback(tmp_path):
    log = VerdictLog(store := ModelStore(str(tmp_path)))
    store.change(lambda now: now.promoted("a").on_trial("b", 0.2))
    assert not log.promote(verdict_on_b(store, passed=False, share=0.2))
    assert log.promote(verdict := verdict_on_b(store, share=0.2))
    assert not log.is_pending(verdict)
    store.change(Pointers.rolled_back)
    assert not log.is_pending(verdict)


def test_an_overtaken_verdict_stays_void_when_its_rival_returns(tmp_path):
    log = VerdictLog(store := ModelStore(str(tmp_path)))
    store.change(lambda now: now.promoted("a").promoted("hotfix"))
    assert not log.promote(verdict := verdict_on_b(store))
    store.change(Pointers.rolled_back)
    assert not log.is_pending(verdict)
    assert log.is_pending(verdict_on_b(store))


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--share=1", "--share must be"),
        ("absent.xml", "absent.xml: No such file"),
        ("--work=s3://newsroom/work", "cannot be a URI"),
        ("--ray-address=nonsense", "a Ray address is"),
        ("--set=out=x", "a retrain sets that itself"),
        ("--set=preferences.beta=1", "'beta' is not a key of a recipe"),
    ],
)
def test_mistakes_are_refused_before_any_work(newsroom, flag, cause):
    done = newsroom.retrain(flag)
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr
