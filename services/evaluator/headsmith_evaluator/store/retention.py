"""Deleting articles, and letting their text expire.

An erased event leaves its ids behind, so that it is recognised as a duplicate if it comes again.
"""

import json
from collections.abc import Collection

from sqlalchemy import Connection, delete, or_, select, update

from headsmith.v1 import evaluator_pb2 as pb
from headsmith.v1.events_pb2 import Event
from headsmith_evaluator.store import dead_letters, schema
from headsmith_evaluator.store.ab_summaries import forget_tests, tests_mentioning
from headsmith_evaluator.store.database import among, insert
from headsmith_evaluator.store.pick_summaries import summarise_articles
from headsmith_evaluator.store.schema import Kind, article_texts, deleted_articles, events

_PAGE_ARTICLES = 1000


def delete_article(connection: Connection, article_id: str) -> pb.DeleteArticleResponse:
    """Erase an article's events and dead letters, and remember that it was deleted.

    The summaries must be up to date, since they link events without an article id to the article.
    """
    insert(connection, deleted_articles, [(article_id,)])
    # A dead letter may be undecodable, so search its bytes for the ids of the article and of its
    # generations, suggestions and tests.
    ids = tests_mentioning(connection, [article_id])
    own = select(events.c.subject, events.c.payload).where(events.c.article_id == article_id)
    for subject, payload in connection.execute(own):
        suggestions = Event.FromString(payload or b"").generation.suggestions
        ids |= {subject, *(each.id for each in suggestions)}
    names = [Event(article_id=article_id).SerializeToString(), *_in_json(article_id)]
    names += [each for name in ids - {""} for each in (*_in_json(name), _in_protobuf(name))]
    letter = schema.dead_letters.c
    candidates = select(letter.number, letter.payload).where(
        dead_letters.PENDING, among(connection, letter.article_id, {"", *ids})
    )
    naming = [
        number
        for number, payload in connection.execute(candidates)
        if any(name in payload for name in names)
    ]
    its = or_(letter.article_id == article_id, among(connection, letter.number, naming))
    response = pb.DeleteArticleResponse(
        events=erase_articles(connection, [article_id]),
        set_aside=dead_letters.erase(connection, its),
    )
    if not (response.events or response.set_aside):
        response.note = "Nothing was stored under this id. Its later events will be dropped."
    return response


def deleted_page(connection: Connection, after: str) -> pb.ListDeletedArticlesResponse:
    column = deleted_articles.c.article_id
    query = select(column).where(column > after).order_by(column).limit(_PAGE_ARTICLES)
    ids = connection.scalars(query).all()
    return pb.ListDeletedArticlesResponse(
        articles=[pb.DeletedArticle(article_id=each) for each in ids],
        next_page_token=ids[-1] if len(ids) == _PAGE_ARTICLES else "",
    )


def erase_articles(connection: Connection, article_ids: Collection[str]) -> int:
    test_ids = tests_mentioning(connection, article_ids)
    erased: list[int] = []
    for which in (
        among(connection, events.c.article_id, article_ids),
        among(connection, events.c.subject, test_ids) & (events.c.kind == Kind.OUTCOME),
    ):
        erasing = update(events).where(which, events.c.payload.is_not(None)).values(payload=None)
        erased += connection.scalars(erasing.returning(events.c.number))
    connection.execute(
        delete(article_texts).where(among(connection, article_texts.c.number, erased))
    )
    summarise_articles(connection, article_ids)
    forget_tests(connection, test_ids)
    return len(erased)


def expire_texts(connection: Connection, before: int) -> int:
    """Delete article text from before this time, and erase dead letters that may contain any."""
    texts = connection.execute(delete(article_texts).where(article_texts.c.time < before)).rowcount
    return texts + dead_letters.erase(connection, schema.dead_letters.c.expires_from < before)


def _in_json(name: str) -> list[bytes]:
    return [json.dumps(name, ensure_ascii=escaped).encode() for escaped in (True, False)]


def _in_protobuf(name: str) -> bytes:
    """The string as it appears in any protobuf field, with its length in front."""
    return Event(id=name).SerializeToString()[1:]
