"""The record of which articles were deleted, by which their later events are dropped."""

from collections.abc import Collection
from urllib.parse import quote, unquote

from sqlalchemy import Connection, select

from headsmith.v1 import evaluator_pb2 as pb
from headsmith_evaluator.brands.link import Kind, Link
from headsmith_evaluator.store.database import among, insert
from headsmith_evaluator.store.filters import storable
from headsmith_evaluator.store.keys import id_in, key_in_every_brand, key_of
from headsmith_evaluator.store.schema import deleted_articles, deleted_ids
from headsmith_shared.model_store.pointers import brand_key

_PAGE_ARTICLES = 1000


def note_deletion(connection: Connection, brand: str | None, article_id: str) -> None:
    """A brand of None stands for every brand."""
    key = key_in_every_brand(article_id) if brand is None else key_of(brand, article_id)
    insert(connection, deleted_articles, [(key, brand)])


def deleted_among(connection: Connection, article_keys: Collection[str]) -> set[str]:
    everywhere = {key: key_in_every_brand(id_in(key)) for key in article_keys}
    column = deleted_articles.c.article_key
    query = select(column).where(among(connection, column, {*everywhere, *everywhere.values()}))
    found = set(connection.scalars(query))
    return {key for key in article_keys if key in found or everywhere[key] in found}


def naming_deleted_ids(connection: Connection, links: Collection[Link]) -> set[Link]:
    """The links that name a generation, a suggestion or a test in `deleted_ids`."""
    if connection.scalar(select(deleted_ids.c.id).limit(1)) is None:
        return set()
    names = {link: names_in(link) for link in links}
    wanted = among(connection, deleted_ids.c.id, set[str]().union(*names.values()))
    found = set(connection.scalars(select(deleted_ids.c.id).where(wanted)))
    return {link for link in links if names[link] & found}


def names_in(link: Link) -> set[str]:
    names = {f"suggestion:{link.suggestion_id}"}
    if link.kind != Kind.OUTCOME:
        names.add(f"generation:{link.subject}")
    elif not link.article_id:  # A test of another article may have the same id.
        names.add(f"test:{link.subject}")
    return names


def deleted_page(
    connection: Connection, token: str, brands: Collection[str]
) -> pb.ListDeletedArticlesResponse:
    """With `brands`, only the deletions that hold for any of them."""
    column = deleted_articles.c.article_key
    query = select(deleted_articles).where(column > storable("page_token", unquote(token)))
    if brands:
        brand = deleted_articles.c.brand
        query = query.where(brand.is_(None) | among(connection, brand, set(map(brand_key, brands))))
    rows = connection.execute(query.order_by(column).limit(_PAGE_ARTICLES)).all()
    return pb.ListDeletedArticlesResponse(
        articles=[pb.DeletedArticle(article_id=id_in(key), brand=brand) for key, brand in rows],
        next_page_token=quote(rows[-1].article_key) if len(rows) == _PAGE_ARTICLES else "",
    )
