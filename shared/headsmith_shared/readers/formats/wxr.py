"""WordPress's export format, which is RSS with more in each item."""

import re
from collections.abc import Iterator

from headsmith_shared.readers.elements import feed_title, markup_of, text_of
from headsmith_shared.readers.entries import Entry, Fields, NotAnArticle
from headsmith_shared.readers.formats import rss
from headsmith_shared.readers.source import Source
from headsmith_shared.readers.xml_records import Element, read_records

# A site may keep its articles under a custom post type, so this lists the types to exclude.
_NOT_ARTICLES = re.compile(
    r"attachment|revision|nav_menu_item|custom_css|customize_changeset|oembed_cache|user_request"
    r"|(?:wp_|acf-|wpcf7_|elementor_).*"
)


def recognises(source: Source) -> bool:
    return rss.recognises(source) and bool(
        re.search(r"wordpress\.org/export/|<wp:wxr_", source.opening)
    )


def read(source: Source) -> Iterator[Entry]:
    brand = feed_title(source.opening, "item")
    return read_records(source, "item", lambda item: _fields(item) | {"brand": brand})


def _fields(element: Element) -> Fields:
    item = rss.children(element)
    if _NOT_ARTICLES.fullmatch(kind := text_of(item.get("wp:post_type"))):
        raise NotAnArticle(f"is a WordPress {kind[:40]}")
    dates = (text_of(item.get(name)) for name in ("wp:post_date_gmt", "wp:post_date", "pubDate"))
    return rss.fields(item) | {
        "lead": markup_of(item.get("excerpt:encoded")),
        "body": markup_of(item.get("content:encoded")),
        # A draft's date is zeros, or the year -1.
        "date": next((date for date in dates if date and not re.search("^0000|-0001 ", date)), ""),
        "id": text_of(item.get("wp:post_id")),
        "status": text_of(item.get("wp:status")),
        "pretrain_only": kind == "page",  # A page's title, such as "About us", is not a headline.
    }
