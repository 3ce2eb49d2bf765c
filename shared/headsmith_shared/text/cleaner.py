"""From the text or HTML that a CMS holds to what a model should read.

Training and serving both clean with this, so a model meets the kind of text that it learned from.
"""

import html
import re
import unicodedata
from collections.abc import Callable
from dataclasses import replace

import ftfy
import regex
from ftfy.badness import is_bad

from headsmith_shared.text.article import Article
from headsmith_shared.text.boilerplate import strip_boilerplate
from headsmith_shared.text.markup import strip_markup
from headsmith_shared.text.shortcodes import strip_shortcodes
from headsmith_shared.text.words import fold

_CONTROLS = r"\x00-\x08\x0e-\x1f\x7f\ud800-\udfff\ufffe\uffff"
# This also covers terminal colours, soft hyphens and zero-width spaces. Zero-width joiners are
# kept, because they change how words are written.
_INVISIBLE = re.compile(rf"\x1b\[[\d;]*m|[{_CONTROLS}\x80-\x9f\xad\u200b\u2060\ufeff]")
_BINARY = re.compile(rf"[{_CONTROLS}\ufffd]")
_NEWLINE = re.compile(r"\r\n?|[\x0b\x0c\x85\u2028\u2029]")
# Matches an entity however many times it was escaped. The semicolon is required, so that "&copy=2"
# in a URL is left alone.
_ENTITY = re.compile(r"&(?:amp;)*(#\d{1,7};|#[xX][0-9a-fA-F]{1,6};|[A-Za-z][A-Za-z0-9]{1,31};)")
_LEADING_HEADING = re.compile(
    r"\s*(?:<(?!h1)[^<>]*>\s*){0,8}<h1\b[^<>]*>(.{1,1000}?)</h1>", re.I | re.S
)
# Normalising takes quadratic time in a run of accents. Unicode's own limit is 30 (UAX 15).
_LONG_RUN_OF_MARKS = regex.compile(r"([\p{M}\uff9e\uff9f]{30})[\p{M}\uff9e\uff9f]+")
_AFTER_A_RUN_IN_TITLE = regex.compile(r"(?:[.:]| [-–—|]) (?=\p{Lu})")
# Exports escape their HTML once or twice. The limit bounds the work on a hostile text.
_MAX_PASSES = 12
_MAX_KICKERS = 2
_KICKER_CHARACTERS = 80


def clean_article(article: Article) -> Article:
    title, body = article.title, article.body
    if not title and (heading := _LEADING_HEADING.match(body)):
        title = heading[1]
    title = clean_line(title)
    lead, body = (
        _until_stable(clean_text(text), lambda text: _without_title(text, title))
        for text in (article.lead, body)
    )
    # Drop a lead that only repeats the body's opening. A short lead must match at the very start,
    # since it could recur further in by chance.
    if lead:
        repeated, opening = fold(lead), fold(body[: len(lead) + 300])
        if opening.startswith(repeated) or (len(lead) > 60 and repeated in opening):
            lead = ""
    return replace(article, title=title, lead=lead, body=body, brand=clean_line(article.brand))


def clean_text(text: str) -> str:
    """The story alone, with single spaces and at most one blank line between paragraphs."""
    return _until_stable(text, lambda text: strip_boilerplate(_clean_once(text)))


def clean_line(text: str) -> str:
    """Clean a headline or a name, and put it on one line."""
    return _until_stable(text, lambda text: " ".join(_clean_once(text).split()))


def is_binary(text: str) -> bool:
    """Whether the text is really binary data. A few stray control characters do not make it so."""
    start = text[:4096]
    return start.startswith("%PDF-") or len(_BINARY.findall(start)) > max(2, len(start) // 20)


def _until_stable(text: str, clean: Callable[[str], str]) -> str:
    """Repeat `clean` until the text stops changing.

    One pass can uncover work for the next, as when "&lt;p&gt;" becomes a tag.
    """
    for _ in range(_MAX_PASSES):
        text, before = clean(text), text
        if text == before:
            break
    return text


def _clean_once(text: str) -> str:
    if not text.isascii():
        # Repair mojibake first, because it contains control characters that the next step removes.
        lines = text.split("\n")
        text = "\n".join(ftfy.fix_encoding(each) if _is_garbled(each) else each for each in lines)
    text = _INVISIBLE.sub("", _NEWLINE.sub("\n", text))
    text = _ENTITY.sub(lambda entity: html.unescape("&" + entity[1]), strip_markup(text))
    text = strip_shortcodes(text)
    if not text.isascii():
        text = unicodedata.normalize("NFC", _LONG_RUN_OF_MARKS.sub(r"\1", text))
    text = "\n".join(" ".join(line.split()) for line in text.split("\n"))
    return re.sub(r"\n{3,}", "\n\n", text).strip()


def _is_garbled(line: str) -> bool:
    return not line.isascii() and is_bad(line)


def _without_title(text: str, title: str) -> str:
    """Remove a headline that is repeated at the top of the text, perhaps under a kicker.

    Left in, it would give a model the answer.
    """
    if not (wanted := fold(title)):
        return text
    kept, kickers = [], 0
    for line in text.split("\n"):
        if kickers <= _MAX_KICKERS and line:
            line = _without_run_in(line, title)
            if len(line) <= 2 * len(title) + 20 and fold(line) == wanted:
                continue
            kickers += 1 if len(line) <= _KICKER_CHARACTERS else _MAX_KICKERS + 1
        kept.append(line)
    rest = "\n".join(kept)
    return text if rest == text else clean_text(rest)


def _without_run_in(line: str, title: str) -> str:
    """Remove a title that opens the line, as in "Bridge closes - The council voted"."""
    start = 0
    while " " in title and line[start : start + len(title)].lower() == title.lower():
        if not (separator := _AFTER_A_RUN_IN_TITLE.match(line, start + len(title))):
            break
        start = separator.end()
    return line[start:]
