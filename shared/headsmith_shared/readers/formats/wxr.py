"""WordPress's export format, which is RSS with more in each item."""

import re
from collections.abc import Iterator
from urllib.parse import unquote

from headsmith_shared.readers.elements import Element, feed_title, markup_of, text_of
from headsmith_shared.readers.entries import Entry, Fields, NotAnArticle
from headsmith_shared.readers.formats import rss
from headsmith_shared.readers.source import Source
from headsmith_shared.readers.xml_records import read_records
from headsmith_shared.text.custom_fields import prose_in
from headsmith_shared.text.markup import strip_markup

# A site may keep its articles under a custom post type, so this lists the types to exclude.
_NOT_ARTICLES = re.compile(
    r"attachment|revision|nav_menu_item|custom_css|customize_changeset|oembed_cache|user_request"
    r"|feedback|product|(?:wp_|acf-|wpcf7_|elementor_|flamingo_|shop_).*"
)
# Headsmith's plug-in notes what it puts before the site's post ids, as on a network of sites.
_ID_PREFIX = re.compile(r'<!-- headsmith id_prefix="([^"]*)" -->')


def recognises(source: Source) -> bool:
    return rss.recognises(source) and bool(
        re.search(r"wordpress\.org/export/|<wp:wxr_", source.opening)
    )


def read(source: Source) -> Iterator[Entry]:
    brand = feed_title(source.opening, "item")
    noted = _ID_PREFIX.search(source.opening.partition("<rss")[0])
    prefix = unquote(noted[1]) if noted else ""
    return read_records(source, "item", lambda item: _fields(item, prefix) | {"brand": brand})


def _fields(element: Element, id_prefix: str) -> Fields:
    item = rss.children(element)
    if _NOT_ARTICLES.fullmatch(kind := text_of(item.get("wp:post_type"))):
        raise NotAnArticle(f"is a WordPress {kind[:40]}")
    dates = (text_of(item.get(name)) for name in ("wp:post_date_gmt", "wp:post_date", "pubDate"))
    post_id = text_of(item.get("wp:post_id"))
    return rss.fields(item) | {
        "lead": markup_of(item.get("excerpt:encoded")),
        "body": _with_custom_fields(markup_of(item.get("content:encoded")), element),
        # A draft's date is zeros, or the year -1.
        "date": next((date for date in dates if date and not re.search("^0000|-0001 ", date)), ""),
        "id": id_prefix + post_id if post_id else "",
        "status": text_of(item.get("wp:status")),
        "draft": bool(text_of(item.get("wp:post_password"))),
        "pretrain_only": kind == "page",  # A page's title, such as "About us", is not a headline.
    }


def _with_custom_fields(content: str, item: Element) -> str:
    """A page builder keeps the story in custom fields, and leaves the content all but empty."""
    meta = {
        text_of(each.find("{*}meta_key")): text_of(each.find("{*}meta_value"))
        for each in item.iterfind("{*}postmeta")
    }
    # A key that starts with "_" is internal. Numbers in a key give a section's place.
    keys = [key for key in meta if key[:1] != "_" or key == "_elementor_data"]
    keys.sort(key=lambda key: [int(each) for each in re.findall(r"_(\d{1,6})_", key)])
    if not (story := prose_in({key: meta[key] for key in keys})):
        return content
    own = len(strip_markup(content).strip())
    is_built = any(k[:1] == "_" or meta.get(f"_{k}", "").startswith("field_") for k in keys)
    return f"{content}\n\n{story}" if not own or (is_built and len(story) > 2 * own) else content
