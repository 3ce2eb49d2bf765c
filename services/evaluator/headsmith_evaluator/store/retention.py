"""Deleting articles, and letting their text expire.

An erased event leaves its ids behind, so that it is recognised as a duplicate if it comes again.
"""

import json
from collections.abc import Collection

from sqlalchemy import ColumnElement, Connection, delete, or_, select, update

from headsmith.v1 import evaluator_pb2 as pb
from headsmith_evaluator.brands.link import Kind
from headsmith_evaluator.brands.resolution import NO_BRAND
from headsmith_evaluator.store import dead_letters, schema
from headsmith_evaluator.store.ab_summaries import forget_tests, tests_mentioning
from headsmith_evaluator.store.database import among
from headsmith_evaluator.store.deletions import note_deletion
from headsmith_evaluator.store.keys import brands_with_article, id_in, key_of, only_brand
from headsmith_evaluator.store.pick_summaries import summarise_articles
from headsmith_evaluator.store.schema import UNFILED, article_texts, events, links
from headsmith_shared.model_store.pointers import brand_key


def articles_meant(
    connection: Connection, article_id: str, allowed: Collection[str]
) -> list[pb.DeletedArticle]:
    """What a deletion with no brand means. `allowed` are its token's brands, if any.

    While no event shows whose the article is, it is that of every brand. Otherwise it is one
    brand's, together with what has come, or will come, under its id with no brand.
    """
    found = brands_with_article(connection, article_id)
    made = select(events.c.number).where(
        events.c.article_key == key_of(NO_BRAND, article_id), events.c.kind == Kind.GENERATION
    )
    if not connection.scalar(made.limit(1)):
        found.discard(NO_BRAND)
    if allowed:
        own = set(map(brand_key, allowed))
        found = found & own or own
    brands = [only_brand(found, "article", article_id)]
    if brands[0] and not allowed:
        brands.append(NO_BRAND)
    return [pb.DeletedArticle(article_id=article_id, brand=each) for each in brands]


def delete_article(
    connection: Connection,
    article: pb.DeletedArticle,
    ids: set[str],
    counts: pb.DeleteArticleResponse,
) -> None:
    """Erase an article's events and dead letters, count them, and remember that it was deleted.

    `ids` are those `ids_within` it. The summaries must be up to date, since they link events
    without an article id to the article.
    """
    brand = article.brand if article.HasField("brand") else None
    note_deletion(connection, brand, article.article_id)
    key = key_of(article.brand, article.article_id)
    counts.events += erase_articles(connection, [key])
    counts.set_aside += dead_letters.erase_naming(connection, brand, article.article_id, ids)
    # An event that several brands fit may be this article's, if this brand has such an article.
    may_be_its = [links.c.brand == article.brand]
    if brand is None or brand in brands_with_article(connection, article.article_id):
        may_be_its.append(links.c.brand.is_(None))
    naming = select(links.c.digest).where(
        links.c.digest == events.c.link,
        or_(*may_be_its),
        or_(links.c.article_id == article.article_id, among(connection, links.c.subject, ids)),
    )
    erase_events(connection, (events.c.subject == UNFILED) & naming.exists())


def erase_articles(connection: Connection, article_keys: Collection[str]) -> int:
    test_keys = tests_mentioning(connection, article_keys)
    of_tests = among(connection, events.c.subject, test_keys) & (events.c.kind == Kind.OUTCOME)
    erased = erase_events(connection, among(connection, events.c.article_key, article_keys))
    erased += erase_events(connection, of_tests)
    summarise_articles(connection, article_keys)
    forget_tests(connection, test_keys)
    return erased


def erase_events(connection: Connection, which: ColumnElement[bool]) -> int:
    erasing = update(events).where(which, events.c.payload.is_not(None)).values(payload=None)
    numbers = connection.scalars(erasing.returning(events.c.number)).all()
    texts = among(connection, article_texts.c.number, numbers)
    connection.execute(delete(article_texts).where(texts))
    dead_letters.erase(connection, among(connection, schema.dead_letters.c.event, numbers))
    return len(numbers)


def expire_texts(connection: Connection, before: int) -> int:
    """Delete article text from before this time, and erase dead letters that may contain any."""
    texts = connection.execute(delete(article_texts).where(article_texts.c.time < before)).rowcount
    return texts + dead_letters.erase(connection, schema.dead_letters.c.expires_from < before)


def ids_within(connection: Connection, article: pb.DeletedArticle) -> set[str]:
    """The ids of an article's generations, suggestions and tests."""
    article_key = key_of(article.brand, article.article_id)
    ids = set(map(id_in, tests_mentioning(connection, [article_key])))
    query = (
        select(links.c.subject, links.c.offered)
        .join(events, events.c.link == links.c.digest)
        .where(events.c.article_key == article_key)
    )
    for subject, offered in connection.execute(query.distinct()):
        ids |= {subject, *json.loads(offered)}
    return ids - {""}
