"""Keys, each of which is an id together with its brand.

The tables know articles, generations and tests only by these, so no query can mix two brands.
"""

from collections.abc import Collection
from functools import lru_cache
from hashlib import sha256

from sqlalchemy import Connection, select

from headsmith_evaluator.brands.link import Kind
from headsmith_evaluator.brands.resolution import NO_BRAND
from headsmith_evaluator.store.database import among
from headsmith_evaluator.store.schema import brands, events
from headsmith_shared.errors import HeadsmithError, Reason, shorten

_SEPARATOR = "\x1f"  # It sorts before any printable character, so keys are in the order of ids.


def key_of(brand: str, id_: str) -> str:
    return f"{id_}{_SEPARATOR}{_digest(brand)}"


def key_in_every_brand(id_: str) -> str:
    """The key of a deletion that holds for all brands."""
    return f"{id_}{_SEPARATOR}*"


def id_in(key: str) -> str:
    return key.rpartition(_SEPARATOR)[0]


def beside(key: str, id_: str) -> str:
    """The key of another id in the same brand."""
    return f"{id_}{_SEPARATOR}{key.rpartition(_SEPARATOR)[2]}"


def keys_by_brand(connection: Connection, id_: str) -> dict[str, str]:
    """The key that the id would have in each brand that is known."""
    known = [NO_BRAND, *connection.scalars(select(brands.c.brand))]
    return {brand: key_of(brand, id_) for brand in known}


def brands_with_article(connection: Connection, article_id: str) -> set[str]:
    keys = keys_by_brand(connection, article_id).values()
    query = select(events.c.brand).where(among(connection, events.c.article_key, keys))
    return set(connection.scalars(query.distinct()))


def brands_with_test(connection: Connection, test_id: str) -> set[str]:
    """It leaves out erased tests, and reads one event of each of the others."""
    found = set()
    for brand, key in keys_by_brand(connection, test_id).items():
        its = select(events.c.number).where(
            events.c.subject == key, events.c.kind == Kind.OUTCOME, events.c.payload.is_not(None)
        )
        if connection.scalar(its.limit(1)):
            found.add(brand)
    return found


def only_brand(found: Collection[str], what: str, id_: str) -> str | None:
    """The brand that a call means when it names none, or None if no brand has the id."""
    if len(found) > 1:
        listed = ", ".join(repr(each) for each in sorted(found))
        message = (
            f"several brands have the {what} {shorten(id_, 80)!r}, so name one: {shorten(listed)}"
        )
        raise HeadsmithError(Reason.AMBIGUOUS_ID, message)
    return next(iter(found), None)


@lru_cache(maxsize=1024)
def _digest(brand: str) -> str:
    """A name may have 1,536 bytes, and all of a PostgreSQL key must fit in 2,704."""
    return sha256(brand.encode()).hexdigest()[:16] if brand else ""
