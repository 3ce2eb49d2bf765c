"""A saved web page, from which the story is extracted without the site's boilerplate."""

import re
import warnings
from collections.abc import Iterator
from difflib import SequenceMatcher

import lxml.html
from lxml import etree

from headsmith_shared.readers.entries import Deferred, Fields, Unreadable
from headsmith_shared.readers.fields import deferred
from headsmith_shared.readers.mapping import shipped_mappings
from headsmith_shared.readers.options import ReadOptions
from headsmith_shared.readers.source import Source
from headsmith_shared.readers.xml_records import check_depth, root_name
from headsmith_shared.text.markup import strip_markup, without_unclosed_strikes
from headsmith_shared.text.words import fold

_SITE_SEPARATOR = re.compile(r"(\s[|\-–—·•»:]{1,2}\s)")
_KICKER = re.compile(r"(?i)kicker|eyebrow|overline|topline|label|dachzeile|hidden|sr-only")
_CAPTIONS = ["//figcaption", "//*[self::figure or contains(@class, 'caption')][not(.//p[2])]"]
# A link within the page is a footnote's mark, unless it is a number that follows a space.
_MARKS = """//sup | //del | //s | //strike | //*[contains(@style, 'line-through')]
    | //*[@class='advertisement'] | //p//a[starts-with(@href, '#')][not(number() and
    preceding-sibling::node()[1][substring(., string-length()) = ' '])]"""


def recognises(source: Source) -> bool:
    """Whether this is a whole page. A fragment of HTML has no boilerplate, and is read as text."""
    if root_name(source).lower() in ("html", "head", "body", "meta", "title", "link"):
        return True
    return bool(re.search(r"(?i)<!doctype html|<html[\s>]", source.opening[:2000])) and (
        source.suffix in (".html", ".htm") or not re.match(r"<\?xml|[^<]", source.opening)
    )


def read(source: Source) -> Iterator[Deferred]:
    yield deferred(source, _fields)


def _fields(options: ReadOptions, text: str) -> Fields:
    # It warns about proxies, though nothing is fetched.
    with warnings.catch_warnings(action="ignore"):
        import trafilatura  # It takes half a second to import.

    parser = lxml.html.HTMLParser(
        encoding="utf-8", remove_comments=True, no_network=True, huge_tree=True
    )
    html = without_unclosed_strikes(text).encode(errors="ignore")
    try:
        page = lxml.html.document_fromstring(html, parser)
    except etree.ParserError:
        raise Unreadable("found no article text in this page") from None
    check_depth(page, options)
    if posts := page.xpath("//article[@class='h-entry'][section/@data-field='body']"):
        for repeated in page.xpath("//*[contains(@class, 'graf--subtitle')]"):
            repeated.drop_tree()
        return shipped_mappings()["medium"].apply(posts[0])

    dates = {"extensive_search": False, "original_date": True}
    metadata = trafilatura.extract_metadata(page, date_config=dates)
    title = _headline(page, metadata.sitename or "")
    _drop_lists_of_links(page)
    _join_split_story(page)
    for table in page.xpath("//figure[.//table]"):
        table.tag = "div"
    # trafilatura would keep struck-out text, and join a footnote's digits to the word before.
    for mark in page.xpath(_MARKS):
        if mark.getparent() is None:  # It was within an earlier one.
            continue
        text = strip_markup("|" + lxml.html.tostring(mark, encoding=str, with_tail=False))
        mark.clear(keep_tail=True)
        mark.text = text.partition("|")[2].strip("\n")
        mark.drop_tag()
    story = trafilatura.extract(page, include_comments=False, prune_xpath=_CAPTIONS)
    if not story:
        raise Unreadable("found no article text in this page")
    # Without a stated name, trafilatura guesses one from such things as the copyright line.
    brand = page.xpath("string(//meta[@property='og:site_name']/@content)") or metadata.hostname
    body = re.sub(r"(?m)^\|[-|]+$", "", story).replace("\n", "\n\n")
    fields = {"title": title, "body": body, "brand": brand}
    return fields | {"date": metadata.date, "url": metadata.url}


def _join_split_story(page: lxml.html.HtmlElement) -> None:
    """Adverts may split a story into like containers, of which trafilatura reads only one."""
    containers = page.xpath("//*[self::div or self::section][@class][p]")
    main = max(containers, key=lambda e: sum(map(len, e.xpath("p//text()"))), default=None)
    if main is None:
        return
    near = (main.xpath("ancestor::article[1]") or main.xpath("ancestor::*[position() <= 2]"))[0]
    if len(near.xpath(".//h1")) > 1:  # The page has several stories.
        return
    # Further off, a container is a part only if it is wrapped in the same way, as in a grid's rows.
    far = near
    while far.tag not in ("article", "body", "html") and not far.xpath("../descendant::h1[2]"):
        far = far.getparent()
    kind, wrappers = _first_class(main), _wrappers(main)
    parts = [
        each
        for each in far.iter(main.tag)
        if kind in each.classes
        and each.find("p") is not None
        and (near in each.iterancestors() or _wrappers(each) == wrappers)
    ]
    for part in parts[1:]:
        if parts[0] not in part.iterancestors():
            parts[0].extend(part)


def _first_class(element: lxml.html.HtmlElement) -> str:
    return next(iter(element.classes), "")


def _wrappers(element: lxml.html.HtmlElement) -> list[tuple[object, str]]:
    return [(each.tag, _first_class(each)) for each in element.iterancestors()]


def _drop_lists_of_links(page: lxml.html.HtmlElement) -> None:
    """Remove lists such as "most read", which trafilatura mistakes for part of a short story."""
    for listing in page.xpath("//ul[li[3]] | //ol[li[3]]"):
        linked, everything = (
            len("".join("".join(listing.xpath(path)).split()))
            for path in (".//a//text()", ".//text()")
        )
        if linked > 0.7 * everything:
            listing.drop_tree()


def _headline(page: lxml.html.HtmlElement, site: str) -> str:
    """The heading that readers saw.

    An <h1> may be the site's name or hold a kicker too, and the titles in the page's head may be
    worded for search engines. So take the heading that agrees best with those titles.
    """
    metas = page.xpath("//meta[@property='og:title' or @name='twitter:title']/@content")
    hints = [_without_site(text, site) for text in [*metas, page.findtext(".//title") or ""]]
    hints = [hint for hint in hints if hint]

    def agreement(heading: str) -> float:
        return max(
            (SequenceMatcher(None, fold(heading), fold(h)).ratio() for h in hints), default=1
        )

    for part in page.xpath("//h1/*[@class] | //h2/*[@class]"):
        if _KICKER.search(part.get("class")):
            part.drop_tree()
    for path in ("//h1 | //h1/*", "//h2 | //*[@itemprop='headline']"):
        texts = [" ".join(each.text_content().split()) for each in page.xpath(path)[:100]]
        headings = [text for text in texts if 0 < len(text) < 300 and fold(text) != fold(site)]
        if headings and agreement(best := max(headings, key=agreement)) > 0.4:
            return best
    return hints[0] if hints else ""


def _without_site(title: str, site: str) -> str:
    """Remove the site's name from either end of a title.

    If neither end matches the name, the first part is removed when it is the shorter of two, and
    otherwise the last.
    """
    # The result includes the separators.
    parts = _SITE_SEPARATOR.split(" ".join(title.split())[:300])
    if len(parts) == 1:
        return "" if fold(parts[0]) == fold(site) else parts[0]
    is_first = fold(site) == fold(parts[0]) or (
        fold(site) != fold(parts[-1]) and len(parts) == 3 and len(parts[0]) < len(parts[-1])
    )
    return "".join(parts[2:] if is_first else parts[:-2])
