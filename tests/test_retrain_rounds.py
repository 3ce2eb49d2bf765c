"""Which rounds a retrain runs, week after week. Training and the gate's finding are scripted."""

import json
import random
import shutil
from itertools import count

import pytest

from headsmith_evaluator.retraining.gate import Check
from headsmith_shared.errors import HeadsmithError
from headsmith_shared.model_store.locate import locate_model
from headsmith_shared.model_store.seen import SEEN, Seen, article_key, read_seen
from headsmith_shared.model_store.store import ModelStore
from headsmith_shared.storage import object_lock
from headsmith_trainer.corpus.sources import existing_sources
from headsmith_workflows.options import RetrainOptions
from headsmith_workflows.retrain_job import RetrainJob
from headsmith_workflows.writing.data import articles_of
from headsmith_workflows.writing.method import LearningToWrite
from tests.support.places import ARTICLE
from tests.support.training import quiet_caller


class Newsroom:
    """A store and an archive. The gate refuses the brands in `refused`, and `failing` ones fail."""

    def __init__(self, folder, model):
        self.folder, self.model, self.numbers = folder, model, count()
        self.store, self.refused, self.failing = ModelStore(str(folder / "store")), set(), set()
        self.location = str(self.store)
        self.promote(self.new_model(Seen()))

    def new_model(self, seen):
        copy = shutil.copytree(self.model, self.folder / f"model-{(number := next(self.numbers))}")
        (copy / SEEN).write_text(Seen(keys={*seen.keys, str(number)}).model_dump_json())
        with (copy / "config.json").open("a") as config:
            config.write(" " * number)  # So that it is another version.
        return locate_model(str(copy))

    def promote(self, model):
        version = self.store.add(model).id
        self.store.change(lambda now: now.promoted(version))
        return version

    def publish(self, **counts):
        with (self.folder / "archive.jsonl").open("a") as file:
            for brand in (name for name, each in counts.items() for _ in range(each)):
                words = random.Random(next(self.numbers)).choices(ARTICLE.split(), k=120)
                story = {"title": " ".join(words[:7]), "body": " ".join(words), "brand": brand}
                print(json.dumps(story), file=file)

    def retrain(self, **options):
        options |= {"store": self.location, "work": self.folder / "work", "min_new": 100}
        options["learn"] = "write"
        quiet = quiet_caller()
        archive = existing_sources(str(self.folder / "archive.jsonl"))
        self.rounds = RetrainJob(archive, RetrainOptions(**options), quiet).run().rounds
        return {each.brand: each.outcome for each in self.rounds}


@pytest.fixture
def newsroom(tmp_path, tiny_models, monkeypatch):
    room = Newsroom(tmp_path, tiny_models["gpt2"])

    def train(_method, space, this, current):
        assert this.brand not in room.failing
        keys = {article_key(each.text) for each in articles_of(space.folder, "train")}
        return room.new_model(read_seen(current) | Seen(keys=keys))

    def gate(_method, _space, this, _current, _challenger):
        passed = this.brand not in room.refused
        found = {"passed": passed, "finding": "better" if passed else "worse"}
        return [Check(measure="rougeL", brand=None, articles=25, margin=2, **found)], []

    monkeypatch.setattr(LearningToWrite, "_train", train)
    monkeypatch.setattr(LearningToWrite, "_run_gate", gate)
    return room


def test_a_shared_round_knows_every_brand_that_would_get_its_model(newsroom):
    newsroom.publish(Large=110, Own=110, Mail=60, Post=60)
    newsroom.refused = {"Large"}
    assert newsroom.retrain() == {"Large": "refused", "Own": "promoted", "": "promoted"}
    assert sorted(newsroom.rounds[-1].verdict.serves) == ["Large", "Mail", "Post"]


def test_articles_that_were_left_for_later_get_a_round_unless_the_last_was_rolled_back(newsroom):
    newsroom.publish(Post=330)
    for _ in range(2):
        assert newsroom.retrain(max_new=100) == {"Post": "promoted"}
    newsroom.store.for_brand("Post").roll_back("", print)
    assert newsroom.retrain(max_new=100) == {"Post": "too little data"}


def test_what_was_tried_outlasts_the_verdicts_and_refused_articles_wait(newsroom):
    newsroom.publish(Post=110)
    newsroom.refused = {"Post"}
    assert newsroom.retrain() == {"Post": "refused"}
    shutil.rmtree(newsroom.folder / "store/retrains")
    newsroom.publish(Post=50)
    assert newsroom.retrain() == {"Post": "too little data"}
    assert "50 have come since" in newsroom.rounds[0].reasons[0]
    assert newsroom.retrain(rouge_margin=3) == {"Post": "refused"}


def test_damaged_records_of_one_brand_hold_back_no_other(newsroom):
    newsroom.publish(Mail=110, Post=110)
    newsroom.retrain(only=["Mail"])
    for pattern in ("brands/*/*.json", "retrains/*.json"):
        next((newsroom.folder / "store").glob(pattern)).write_text("{")
    with pytest.raises(HeadsmithError, match=r"Mail failed: .*Post: promoted"):
        newsroom.retrain()


def test_one_brands_retrain_leaves_anothers_unfinished_round(newsroom):
    newsroom.publish(Mail=110, Post=110)
    newsroom.failing = {"Mail"}
    with pytest.raises(HeadsmithError):
        newsroom.retrain()
    newsroom.retrain(only=["Post"])
    assert len(list(newsroom.folder.glob("work/*/mail-*/round.json"))) == 1


def test_prune_keeps_the_version_that_a_rollback_would_really_take(newsroom):
    first = newsroom.store.current()
    damaged, _ = (newsroom.promote(newsroom.new_model(Seen())) for _ in range(2))
    (newsroom.folder / "store/versions" / damaged / SEEN).write_text("{}")
    assert newsroom.store.unneeded(keep=0) == []
    assert newsroom.store.roll_back("", print).current == first


@pytest.mark.parametrize("kind", ["folder", "object store"])
def test_two_retrains_of_one_brand_cannot_share_a_store(newsroom, kind, request, monkeypatch):
    if kind == "object store":
        monkeypatch.setattr(object_lock, "RENEWAL_SECONDS", 0.2)
        newsroom.location = request.getfixturevalue("object_store")
        newsroom.store = ModelStore(newsroom.location)
        newsroom.promote(newsroom.new_model(Seen()))
    newsroom.publish(Mail=110, Post=110)
    refusal = r"Mail failed: another retrain of Mail is still running.*Post: promoted"
    with (
        newsroom.store.for_brand("mail").retraining(),
        pytest.raises(HeadsmithError, match=refusal),
    ):
        newsroom.retrain()
    assert newsroom.retrain()["Mail"] == "promoted"
