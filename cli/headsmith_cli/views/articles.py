"""Shows articles as the readers parsed them."""

import json
import textwrap
from collections.abc import Iterable
from dataclasses import asdict

from headsmith_cli.terminal import BAD_INPUT, printable, report
from headsmith_shared.readers.entries import ArticleEntry, Entry, Rejected

_EXCERPT_CHARACTERS = 600


def show_articles(entries: Iterable[Entry], as_json: bool) -> int:
    """Print each article or fault, and return the exit status."""
    status, has_text = 0, False
    for entry in entries:
        if isinstance(entry, Rejected):
            report(f"{entry.place}: {entry.cause}")
            status = BAD_INPUT
            continue
        if entry.warning:
            report(f"{entry.place}: {entry.warning}")
        print(_as_json(entry) if as_json else _as_text(entry))
        has_text |= bool(entry.article.text)
    return status if has_text else BAD_INPUT


def _as_json(found: ArticleEntry) -> str:
    article = found.article
    texts = {"title": article.title, "lead": article.lead, "body": article.body}
    date = article.date and article.date.isoformat()
    return json.dumps(texts | asdict(article) | {"date": date}, ensure_ascii=False)


def _as_text(found: ArticleEntry) -> str:
    article = found.article
    facts = (
        article.brand,
        article.date.date().isoformat() if article.date else "",
        article.id and f"id {article.id}",
        f"{len(article.text):,} characters",
        "draft" if article.draft else "",
        "" if article.has_headline else "pre-training only",
    )
    lines = [printable(f"{found.place} ({', '.join(filter(None, facts))})")]
    for label, text in (("title", article.title), ("lead", article.lead), ("body", article.body)):
        excerpt = text[:_EXCERPT_CHARACTERS]
        if len(text) > _EXCERPT_CHARACTERS:
            excerpt += "…"
        flowing = printable(excerpt.replace("\n\n", " ¶ "))
        lines += textwrap.wrap(
            flowing, 100, initial_indent=f"  {label:6}", subsequent_indent=" " * 8
        )
    return "\n".join(lines) + "\n"
