"""Exporting feedback in pages: first editors' picks by article id, then the tests' winners."""

from collections.abc import Collection
from typing import NamedTuple
from urllib.parse import quote, unquote

from sqlalchemy import Connection, select, tuple_

from headsmith.v1 import evaluator_pb2 as pb
from headsmith_evaluator.picks.feedback import Lesson, from_pick, from_test, with_pairs
from headsmith_evaluator.store.ab_reports import Search, page_token_of, tests_by_id
from headsmith_evaluator.store.database import among
from headsmith_evaluator.store.filters import matching, storable
from headsmith_evaluator.store.keys import id_in, key_of
from headsmith_evaluator.store.paging import PAGE_BYTES
from headsmith_evaluator.store.pick_summaries import events_by_article
from headsmith_evaluator.store.schema import article_texts, articles, events
from headsmith_shared.errors import invalid_setting

_PAGE = 200


class _Entry(NamedTuple):
    """A place in the export, which may turn out to teach nothing."""

    token: str  # Of the page that starts after it.
    lesson: Lesson | None


def feedback_page(
    connection: Connection, request: pb.ExportFeedbackRequest
) -> pb.ExportFeedbackResponse:
    kind, _, after = storable("page_token", request.page_token or "articles:").partition(":")
    if kind not in ("articles", "tests"):
        raise invalid_setting("page_token is not from an earlier response")
    found = (_of_articles if kind == "articles" else _of_tests)(connection, request, after)
    texts = _text_numbers(connection, [each.lesson for each in found if each.lesson])

    page, size = pb.ExportFeedbackResponse(), 0
    for next_token, lesson in found:
        if lesson:
            feedback = lesson.feedback
            keys = (key_of(feedback.brand, each) for each in lesson.generation_ids)
            if number := next((texts[key] for key in keys if key in texts), None):
                text = select(article_texts.c.text).where(article_texts.c.number == number)
                feedback.article_text = (connection.scalar(text) or b"").decode()
            if (size := size + feedback.ByteSize()) > PAGE_BYTES and page.feedback:
                return page
            page.feedback.append(feedback)
        page.next_page_token = f"{kind}:{next_token}"
    if len(found) < _PAGE:
        page.next_page_token = "tests:" if kind == "articles" else ""
    return page


def _of_articles(
    connection: Connection, request: pb.ExportFeedbackRequest, after: str
) -> list[_Entry]:
    wanted = request.filter
    last = tuple(storable("page_token", unquote(each)) for each in after.partition("/")[::2])
    columns = (articles.c.article_key, articles.c.slot)
    query = select(*columns).where(
        tuple_(*columns) > last, articles.c.picked_at.is_not(None), *matching(articles, wanted)
    )
    rows = connection.execute(query.order_by(*columns).limit(_PAGE)).all()
    by_article = events_by_article(connection, {key for key, _ in rows})
    return [
        _Entry(
            f"{quote(key, safe='')}/{quote(slot, safe='')}",
            from_pick(id_in(key), slot, by_article[key], request),
        )
        for key, slot in rows
    ]


def _of_tests(
    connection: Connection, request: pb.ExportFeedbackRequest, after: str
) -> list[_Entry]:
    tests = tests_by_id(connection, Search(request.filter), after, _PAGE)
    keys = {key_of(e.brand, e.article_id) for e in tests if e.winner or request.with_choices}
    by_article, entries = events_by_article(connection, keys), []
    for test in tests:
        its_events = by_article[key_of(test.brand, test.article_id)] if test.article_id else []
        lesson = from_test(test, its_events)
        if request.with_choices:
            lesson = with_pairs(lesson, test, its_events)
        entries.append(_Entry(page_token_of(test), lesson))
    return entries


def _text_numbers(connection: Connection, lessons: Collection[Lesson]) -> dict[str, int]:
    """By their keys, the numbers of the lessons' generations whose text has not expired."""
    keys = {key_of(each.feedback.brand, id_) for each in lessons for id_ in each.generation_ids}
    query = (
        select(events.c.subject, events.c.number)
        .join(article_texts, article_texts.c.number == events.c.number)
        .where(among(connection, events.c.subject, keys))
        .order_by(article_texts.c.time, events.c.id)
    )
    return dict(connection.execute(query).all())
