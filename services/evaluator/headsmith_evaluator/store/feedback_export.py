"""Exporting feedback in pages: first editors' picks by article id, then the tests' winners."""

from collections.abc import Collection
from urllib.parse import quote, unquote

from sqlalchemy import Connection, select, tuple_

from headsmith.v1 import evaluator_pb2 as pb
from headsmith_evaluator.picks.feedback import from_pick, from_test
from headsmith_evaluator.store.ab_reports import Search, tests_by_id
from headsmith_evaluator.store.database import among
from headsmith_evaluator.store.filters import matching, storable
from headsmith_evaluator.store.paging import PAGE_BYTES
from headsmith_evaluator.store.pick_summaries import events_by_article
from headsmith_evaluator.store.schema import article_texts, articles, events
from headsmith_shared.errors import invalid_setting

_PAGE = 200

FeedbackById = dict[str, pb.Feedback | None]  # By a test's id, or an article's and its slot.


def feedback_page(
    connection: Connection, wanted: pb.Filter, token: str
) -> pb.ExportFeedbackResponse:
    kind, _, after = storable("page_token", token or "articles:").partition(":")
    if kind not in ("articles", "tests"):
        raise invalid_setting("page_token is not from an earlier response")
    found = (_of_articles if kind == "articles" else _of_tests)(connection, wanted, after)
    texts = _text_numbers(connection, {each.article_id for each in found.values() if each})

    page, size = pb.ExportFeedbackResponse(), 0
    for key, feedback in found.items():
        if feedback:
            if number := texts.get(feedback.article_id):
                text = select(article_texts.c.text).where(article_texts.c.number == number)
                feedback.article_text = (connection.scalar(text) or b"").decode()
            if (size := size + feedback.ByteSize()) > PAGE_BYTES and page.feedback:
                return page
            page.feedback.append(feedback)
        page.next_page_token = f"{kind}:{key}"
    if len(found) < _PAGE:
        page.next_page_token = "tests:" if kind == "articles" else ""
    return page


def _of_articles(connection: Connection, wanted: pb.Filter, after: str) -> FeedbackById:
    article_id, _, slot = after.rpartition("/") if "/" in after else (after, "", "")
    key = (articles.c.article_id, articles.c.slot)
    query = select(*key).where(
        tuple_(*key) > (article_id, storable("page_token", unquote(slot))),
        articles.c.picked_at.is_not(None),
        *matching(articles, wanted),
    )
    rows = connection.execute(query.order_by(*key).limit(_PAGE)).all()
    by_article = events_by_article(connection, {each for each, _ in rows})
    return {
        f"{at}/{quote(slot, safe='')}": from_pick(at, slot, by_article[at]) for at, slot in rows
    }


def _of_tests(connection: Connection, wanted: pb.Filter, after: str) -> FeedbackById:
    tests = tests_by_id(connection, Search(wanted), after, _PAGE)
    by_article = events_by_article(connection, {each.article_id for each in tests if each.winner})
    return {each.test_id: from_test(each, by_article[each.article_id]) for each in tests}


def _text_numbers(connection: Connection, article_ids: Collection[str]) -> dict[str, int]:
    """For each article, the number of its latest generation whose text has not expired."""
    query = (
        select(events.c.article_id, events.c.number)
        .join(article_texts, article_texts.c.number == events.c.number)
        .where(among(connection, events.c.article_id, article_ids))
        .order_by(article_texts.c.time, events.c.id)
    )
    return dict(connection.execute(query).all())
