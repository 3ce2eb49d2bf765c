"""The headlines in a remote model's answer, whatever it has put around them."""

from contextlib import suppress
from typing import Any
from unicodedata import normalize

import regex
from pydantic_core import from_json

from headsmith_generator.writers.base import Draft

_MOST_CHARACTERS, _MOST_DRAFTS, _LONGEST_DRAFT = 50_000, 48, 1000
_THINKING = regex.compile(r"(?is)^.*</think(?:ing)?>|<think(?:ing)?>.*")
_JSON = regex.compile(r"""\{\s*"|\[\s*["{]""")
_STRING = r'"(?:[^"\\]|\\.)*+'  # Without its closing quote.
# Just what the schema allows, either to its end or to wherever it was cut off.
_ONLY_THE_SCHEMA = regex.compile(
    rf"""(?x) \s*+ \{{ \s*+ "(?:headlines|sentences)" \s*+ : \s*+ \[ \s*+
    (?: {_STRING}" \s*+ ,? \s*+ )*+ (?: \] \s*+ \}}? \s*+ | {_STRING} \\? )?"""
)
_KEY = regex.compile(r"(?i)(?:headline|sentence|title|text)s?")
_LIST_MARK = regex.compile(
    r"^[\s*#]*(?:(?i:headline|sentence|option) ?\d*[.):]|\d{1,2}[.)]|[-•*])\*{0,3}\s+"
)
# They could hide a banned word. The joiners are spelling in Persian and in India's scripts.
_INVISIBLE = regex.compile(r"[^\P{Cf}\u200c\u200d]|(?<=[\p{Latin}\p{Cyrillic}])[\u200c\u200d]+")
_NOT_TEXT = regex.compile(r"[\p{Cc}\p{Cs}\ufffd]|```|<\|")


def answer_in(content: str, reasoning: str) -> str | None:
    """None if the model only thought.

    LM Studio may hold a model's reasoning to the schema, and then gives the answer there.
    """
    if _THINKING.sub("", content).strip():
        return content
    if _ONLY_THE_SCHEMA.fullmatch(reasoning):
        return reasoning
    if content.strip() or reasoning.strip():
        return None
    return ""


def drafts_in(answer: str, is_cut_off: bool) -> list[Draft]:
    """The answer should be JSON. A server that ignores the schema mostly gives a list instead."""
    answer = _THINKING.sub("", answer)  # Before any cut, which might lose the thinking's end.
    is_cut_off |= len(answer) > _MOST_CHARACTERS
    answer = answer[:_MOST_CHARACTERS].encode(errors="replace").decode()
    listed = _list_items(answer.rpartition("\n")[0] if is_cut_off else answer)
    texts = _unnumbered(_strings_in_json(answer)) or listed
    texts = [" ".join(_INVISIBLE.sub("", each).split()) for each in texts[:_MOST_DRAFTS]]
    # Only short ones, because normalising a run of accents takes quadratic time.
    texts = [normalize("NFC", each) for each in texts if len(each) <= _LONGEST_DRAFT]
    drafts = [Draft(each) for each in texts if not _NOT_TEXT.search(each)]
    if is_cut_off:
        drafts.append(Draft("", "cut off"))
    return drafts


def _strings_in_json(text: str) -> list[str]:
    """Parsing in part leaves out a string that is cut off, and whatever follows the JSON."""
    if start := _JSON.search(text):
        with suppress(ValueError):
            return _headlines(from_json(text[start.start() :], allow_partial=True))
    return []


def _headlines(value: Any) -> list[str]:
    match value:
        case str():
            return [value]
        case list():
            return [text for each in value for text in _headlines(each)]
        case dict():
            return _headlines([inner for key, inner in value.items() if _KEY.fullmatch(key)])
    return []


def _unnumbered(texts: list[str]) -> list[str]:
    """Numbers go only if all the texts have them. In Finnish, "6. luokka" is the sixth grade."""
    is_list = len(texts) > 1 and all(map(_LIST_MARK.match, texts))
    return [_LIST_MARK.sub("", each) for each in texts] if is_list else texts


def _list_items(text: str) -> list[str]:
    """Only marked lines, since others may be a preamble, a remark or a refusal."""
    return [_LIST_MARK.sub("", each) for each in text.splitlines() if _LIST_MARK.match(each)]
