"""A shared round's files, when two brands use the same ids."""

from datetime import UTC, datetime
from types import SimpleNamespace

from headsmith.v1 import evaluator_pb2 as pb
from headsmith_shared.model_store.deletions import Deletions
from headsmith_shared.model_store.seen import Seen
from headsmith_trainer.corpus.mix import Mix
from headsmith_trainer.corpus.stories import stories_of
from headsmith_workflows.options import RetrainOptions
from headsmith_workflows.writing.data import articles_of, preferences_of, write_round_data
from tests.support.newsroom import bridge_story

IDS = 50


def test_each_brands_article_has_only_its_own_headline_pairs_and_suggestions(tmp_path):
    feedback = []
    for number in range(2 * IDS):
        brand, name = ("courier", "post")[number // IDS], str(number % IDS)
        picked = pb.Feedback(
            article_id=name,
            brand=brand,
            article_text=bridge_story(number),
            headline=f"Chosen by {brand} for {name}",
            passed_over=[f"Passed over by {brand}"],
            suggested=brand == "post",
            chooser=pb.CHOOSER_EDITOR,
        )
        feedback.append(picked)
    deleted = Deletions([pb.DeletedArticle(article_id="17", brand="courier")])
    mix = Mix(Seen(), 1000, 0)
    for story in stories_of(feedback, None, [], deleted, datetime.now(UTC)):
        mix.add(story)
    counts = write_round_data(
        tmp_path, mix, RetrainOptions(), SimpleNamespace(status=lambda _: None)
    )

    articles = [
        e for split in ("train", "validation", "test") for e in articles_of(tmp_path, split)
    ]
    assert counts["new"] == len(articles) == 2 * IDS - 1
    assert [each.brand for each in articles if each.id == "17"] == ["post"]
    preferences = preferences_of(tmp_path)
    for each in articles:
        assert each.title == f"Chosen by {each.brand} for {each.id}"
        assert preferences.pairs_for(each) == [(each.title, f"Passed over by {each.brand}")]
        assert preferences.was_suggested(each) == (each.brand == "post")
