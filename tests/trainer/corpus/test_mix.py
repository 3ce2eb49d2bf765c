from datetime import UTC, datetime, timedelta

import pytest

from headsmith.v1 import evaluator_pb2 as pb
from headsmith_shared.model_store.deletions import Deletions
from headsmith_shared.model_store.seen import Seen, article_key
from headsmith_shared.text.article import Article
from headsmith_trainer.corpus.mix import Mix, mixes_by_brand
from headsmith_trainer.corpus.stories import of_one_slot, stories_of


def day(number):
    return datetime(2026, 1, 1, tzinfo=UTC) + timedelta(number)


def picked(name, number, text="", chooser=pb.CHOOSER_EDITOR, headline="Picked", **fields):
    fields = {"article_time": day(number), "choice_time": day(number), "brand": "post"} | fields
    return pb.Feedback(
        article_id=name,
        chooser=chooser,
        headline=headline,
        article_text=text,
        **fields,
    )


def archived(name, number, brand="Post"):
    return Article(f"Archived {name}", "", "Filed", name, brand, date=number and day(number))


def mixed(feedback, archive, seen=None, held_out=(), most=100, ratio=3, deleted=()):
    seen = seen or Seen(through=day(10))
    marked = ((each, each.id not in held_out) for each in archive)
    stories = stories_of(feedback, None, marked, deletions(*deleted), day(30))
    return mixes_by_brand(stories, lambda brand: Mix(seen, most, ratio, brand))


def deletions(*brands):
    """Of article 17. None is every brand."""
    return Deletions(pb.DeletedArticle(article_id="17", brand=each) for each in brands)


def articles_in(mix):
    return [[each.article for each in stories] for stories in mix.stories()]


def new_ids(mix):
    return [each.id for each in articles_in(mix)[0]]


def test_the_archive_supplies_text_by_id_and_adds_what_nobody_asked_about():
    feedback = [picked("kept", 20, "Stored"), picked("expired", 21), picked("lost", 22)]
    feedback += [
        picked("twin", 22),
        picked("kept", 20, chooser=pb.CHOOSER_READERS, headline="Winner"),
    ]
    archive = [archived("kept", 19), archived("expired", 23), archived("twin", 24, "Courier")]
    archive += [archived("unasked", 25), archived("unasked", 25), archived("misdated", 9999)]
    mixes = mixed(feedback, archive, held_out={"expired"})
    new, older = articles_in(mix := mixes["post"])
    assert [(each.id, each.text, each.title, each.date) for each in new] == [
        ("kept", "Stored", "Picked", day(19)),
        ("expired", "Archived expired", "Picked", day(21)),
        ("unasked", "Archived unasked", "Filed", day(25)),
    ]
    assert new_ids(mixes["courier"]) == ["twin"]
    assert [(each.id, each.date) for each in older] == [("misdated", None)]
    assert (mix.without_text, mix.through, mix.count_not_in(Seen(through=day(21)))) == (
        2,
        day(25),
        1,
    )


def test_older_articles_are_a_sample_that_ignores_the_order_and_spares_a_test_split():
    feedback = [picked(f"new{n}", 20, f"Text {n}") for n in range(10)]
    archive = [archived(str(n), n % 10) for n in range(200)]
    held_out = {str(n) for n in range(100)}

    def older(archive, seen=None):
        return articles_in(mixed(feedback, archive, seen, held_out, most=10)["post"])[1]

    assert len(older(archive)) == 30
    assert not held_out & {each.id for each in older(archive)}
    assert older(archive[::-1]) == older(archive) != older(archive, Seen(through=day(11)))


def test_a_late_result_is_learned_but_its_article_keeps_its_date():
    [late], _ = articles_in(mixed([picked("old", 5, "Text", choice_time=day(20))], [])["post"])
    assert late.date == day(5)


def test_what_was_not_trained_on_is_new_whatever_its_date_and_the_other_brands():
    trained = [archived("early", 5), archived("late", 28, "Courier")]
    unseen = [archived("since", 6), archived("back catalogue", 1), archived("undated", None)]
    mixes = mixed([], trained + unseen, Seen(keys={article_key(each.text) for each in trained}))
    assert new_ids(mixes["post"]) == ["undated", "back catalogue", "since"]
    assert not mixes["courier"].new


def test_only_the_latest_of_a_large_archive_are_held_when_brands_are_pooled():
    archive = [archived(str(n), n, ("Post", "Courier")[n % 2]) for n in range(11, 29)]
    pooled = Mix(Seen(), 3, 1)
    for each in mixed([], archive, most=3).values():
        pooled.absorb(each)
    assert (new_ids(pooled), len(pooled.new)) == (["26", "27", "28"], 18)


def test_each_brand_learns_from_one_slot():
    slots = {"post": ["push", "push", "web", ""], "mail": ["home", "home", "push"]}
    feedback = [
        pb.Feedback(brand=brand, slot=slot, chooser=pb.CHOOSER_EDITOR)
        for brand, names in slots.items()
        for slot in names
    ]
    feedback.append(pb.Feedback(brand="mail", chooser=pb.CHOOSER_READERS))
    assert [e.slot for e in of_one_slot(feedback, None)] == ["web", "", "home", "home", ""]
    assert [e.slot for e in of_one_slot(feedback, "Push")] == ["push", "push", "push", ""]


def seventeens(feedback, archive, deleted=()):
    """What is learnt of article 17, given the brands that picked for it and that filed it."""
    picks = [picked("17", 20, brand=each, headline=f"Picked by {each}") for each in feedback]
    filed = [Article(f"Text of {each}", "", "Filed", "17", each, date=day(19)) for each in archive]
    mixes = mixed(picks, filed, deleted=deleted)
    return {(key, e.text, e.title) for key, mix in mixes.items() for e in articles_in(mix)[0]}


def test_two_brands_with_one_id_each_keep_their_own_text_headline_and_feedback():
    picks = [picked("17", 20, f"Text of {e}", brand=e, headline=e) for e in ("post", "courier")]
    for brand, mix in mixed(picks, []).items():
        [story], _ = mix.stories()
        assert (story.article.text, story.article.title) == (f"Text of {brand}", brand)
        assert [each.brand for each in story.feedback] == [brand]
    assert seventeens(["post", "courier"], ["Courier", "Post"]) == {
        ("post", "Text of Post", "Picked by post"),
        ("courier", "Text of Courier", "Picked by courier"),
    }


@pytest.mark.parametrize(
    ("feedback", "archive", "deleted", "learnt"),
    [
        (["post"], [""], [], {("post", "Text of", "Picked by post")}),
        ([""], [""], [], {("", "Text of", "Picked by ")}),
        (["post", "courier"], [""], [], set()),
        (["post", ""], [""], [], set()),
        (["post"], ["", "Mail"], [], {("mail", "Text of Mail", "Filed")}),
        (["post"], [""], ["courier"], set()),
        # A single site names no brand, though its export does.
        ([""], ["Mail"], [], {("mail", "Text of Mail", "Picked by ")}),
        (
            [""],
            ["Mail", "Post"],
            [],
            {(e.lower(), f"Text of {e}", "Filed") for e in ("Mail", "Post")},
        ),
    ],
)
def test_text_is_lent_without_a_brand_only_if_one_brand_has_the_id(
    feedback, archive, deleted, learnt
):
    assert seventeens(feedback, archive, deleted) == learnt


@pytest.mark.parametrize(
    ("feedback", "archive", "deleted", "left"),
    [
        ([], ["Courier", "Post"], "COURIER", {"post"}),
        (["post"], ["Courier", "Post"], "courier", {"post"}),
        (["post"], ["Courier", "Post"], None, set()),
        ([], [""], "courier", set()),
        ([], ["Mail"], "", set()),
        ([""], ["Mail"], "", set()),
        (["post"], ["Post"], "", {"post"}),
        (["post"], [""], "courier", set()),
    ],
)
def test_a_deleted_article_is_left_out_whether_it_is_deleted_before_or_after_the_mixing(
    feedback, archive, deleted, left
):
    assert {brand for brand, *_ in seventeens(feedback, archive, [deleted])} == left
    picks = [picked("17", 20, brand=each) for each in feedback]
    mixes = mixed(picks, [archived("17", 19, each) for each in archive])
    for each in mixes.values():
        each.forget(deletions(deleted))
    assert {brand for brand, mix in mixes.items() if mix.new or new_ids(mix)} == left
