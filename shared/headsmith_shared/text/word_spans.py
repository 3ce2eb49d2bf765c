"""The words of a text, with their places."""

import unicodedata
from typing import NamedTuple

import regex

from headsmith_shared.text.words import UNSPACED

_LETTER = rf"[[\p{{L}}\p{{M}}]--[{UNSPACED}]]"
_WORD = regex.compile(
    rf"""(?V1x)
    ( \d+ (?: [.,]\d+ | [\x20\xa0\u202f\u2009]\d{{3}}\b )*
    | \p{{L}} (?:\.\p{{L}})+ (?!{_LETTER}) \.?                           # U.S.
    | {_LETTER}+ (?: ['’] (?!(?i:s|re|ve|ll|d|m)\b) {_LETTER}+ )*          # O'Brien, won't
    | [{UNSPACED}] )
    (?: ['’](?i:s|re|ve|ll|d|m)\b | :\p{{Ll}}{{1,5}}\b )?                # Smith's, EU:n
    """
)
QUOTE = regex.compile(
    r"""(?x) (?<![\p{L}\p{N}])
    (?: ["“„”] (?P<said> [^"“”„]+ ) ["”“]
      | ['‘’] (?!\d\d\b|\s|[nN]['’]) (?P<said> (?: [^'‘’] | (?<=\p{L})['’](?=\p{L})
                                        | (?<=s)['’](?=\x20) )+ ) ['’]
      | [«»] (?P<said> [^«»]+ ) [»«]
    ) (?![\p{L}\p{N}])"""
)


class Word(NamedTuple):
    """One word of a text, with its span."""

    text: str  # Without a possessive or a like ending.
    key: str  # Folded, for comparing.
    start: int
    end: int

    @property
    def is_figure(self) -> bool:
        return self.text[0].isdecimal()

    @property
    def is_capitalised(self) -> bool:
        return self.text != self.text.lower()

    @property
    def is_acronym(self) -> bool:
        return len(self.key) > 1 and self.text.removesuffix("s").isupper() and self.text[1:] != "s"


def words_in(text: str) -> list[Word]:
    return [Word(core := each[1], _key(core), *each.span(1)) for each in _WORD.finditer(text)]


def _key(text: str) -> str:
    if text.isascii() and text.isalpha():
        return text.lower()
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).replace("’", "'")
    if text[0].isdecimal():
        return text
    key = text.casefold().replace(".", "")
    return "not" if key.endswith("n't") else key
