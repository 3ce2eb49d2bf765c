from datetime import UTC, datetime, timedelta

from headsmith.v1 import evaluator_pb2 as pb
from headsmith_shared.text.article import Article
from headsmith_trainer.corpus.mix import NEVER, Mix


def day(number):
    return datetime(2026, 1, 1, tzinfo=UTC) + timedelta(number)


def picked(name, number, text="", chooser=pb.CHOOSER_EDITOR, headline="Picked", **fields):
    times = {"article_time": day(number), "choice_time": day(number)} | fields
    return pb.Feedback(
        article_id=name,
        brand="post",
        chooser=chooser,
        headline=headline,
        article_text=text,
        **times,
    )


def archived(name, number, brand="Post"):
    return Article(f"Archived {name}", "", "Filed", name, brand, date=number and day(number))


def mixed(feedback, archive, since=None, held_out=()):
    mix = Mix(since or day(10), day(30))
    mix.add_feedback(feedback)
    mix.add_archive((each, each.id not in held_out) for each in archive)
    return mix


def test_the_archive_supplies_text_by_id_and_adds_what_nobody_asked_about():
    feedback = [
        picked("kept", 20, "Stored"),
        picked("expired", 21),
        picked("lost", 22),
        picked("twin", 22),
    ]
    feedback += [picked("kept", 20, chooser=pb.CHOOSER_READERS, headline="Winner")]
    archive = [archived("kept", 19), archived("expired", 23), archived("twin", 24, "Courier")]
    archive += [archived("unasked", 25), archived("unasked", 25), archived("misdated", 9999)]
    mix = mixed(feedback, archive, held_out={"expired"})
    new, older = mix.articles(1)
    assert [(each.id, each.text, each.title, each.date) for each in new] == [
        ("kept", "Stored", "Picked", day(19)),
        ("expired", "Archived expired", "Picked", day(21)),
        ("twin", "Archived twin", "Filed", day(24)),
        ("unasked", "Archived unasked", "Filed", day(25)),
    ]
    assert [(each.id, each.date) for each in older] == [("misdated", None)]
    assert (mix.without_text, mix.through, mix.count_after(day(21))) == (2, day(25), 2)


def test_older_articles_are_a_sample_that_ignores_the_order_and_spares_a_test_split():
    feedback = [picked(f"new{n}", 20, f"Text {n}") for n in range(10)]
    archive = [archived(str(n), n % 10) for n in range(200)]
    held_out = {str(n) for n in range(100)}
    older = mixed(feedback, archive, held_out=held_out).articles(3)[1]
    assert len(older) == 30
    assert not held_out & {each.id for each in older}
    assert mixed(feedback, archive[::-1], held_out=held_out).articles(3)[1] == older
    assert mixed(feedback, archive, day(11), held_out).articles(3)[1] != older


def test_a_late_result_is_learned_but_its_article_keeps_its_date():
    [late], _ = mixed([picked("old", 5, "Text", choice_time=day(20))], []).articles(1)
    assert late.date == day(5)


def test_to_a_model_that_was_never_trained_the_whole_archive_is_not_new():
    archive = [archived("before", 5), archived("since", 25)]
    new, older = mixed([picked("a", 20, "Text")], archive, NEVER).articles(1)
    assert ([each.id for each in new], [each.id for each in older]) == (["a", "since"], ["before"])
    assert mixed([], archive, NEVER).count_after(NEVER) == 0
