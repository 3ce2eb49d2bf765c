"""Markdown, with or without the front matter of a static-site generator."""

import re
import tomllib
from collections.abc import Iterator
from typing import Any

import yaml

from headsmith_shared.errors import shorten
from headsmith_shared.readers.columns import named_fields
from headsmith_shared.readers.entries import Deferred, Fields, Unreadable
from headsmith_shared.readers.fields import deferred
from headsmith_shared.readers.options import ReadOptions
from headsmith_shared.readers.rich_text import markdown_as_html
from headsmith_shared.readers.source import Source
from headsmith_shared.text.shortcodes import strip_template_tags

_FRONT_MATTER = re.compile(
    r"\s*(---|\+\+\+)[ \t]*\n(\s*[\w\"#].{0,20000}?)\n\1[ \t]*(?:\n|$)", re.S
)


def recognises(source: Source) -> bool:
    by_content = source.opening.startswith("# ") or _FRONT_MATTER.match(source.opening)
    return source.suffix in (".md", ".markdown") or bool(by_content)


def read(source: Source) -> Iterator[Deferred]:
    yield deferred(source, _fields)


def _fields(options: ReadOptions, text: str) -> Fields:
    metadata = {}
    if front := _FRONT_MATTER.match(text):
        metadata, text = _front_matter(front[1], front[2]), text[front.end() :]
    body = markdown_as_html(strip_template_tags(text))
    # If the front matter has no title, the cleaner takes the first heading as the title.
    return named_fields(metadata, options) | {"body": body}


def _front_matter(fence: str, text: str) -> dict[str, Any]:
    try:
        metadata = tomllib.loads(text) if fence == "+++" else yaml.load(text, yaml.BaseLoader)
    except (tomllib.TOMLDecodeError, yaml.YAMLError) as error:
        raise Unreadable(f"its front matter is not valid: {shorten(error, 120)}") from None
    if not isinstance(metadata, dict):
        raise Unreadable("its front matter is not a list of keys and values")
    # No field comes from a list or a table, and YAML's aliases can make those enormous.
    return {key: value for key, value in metadata.items() if not isinstance(value, list | dict)}
