"""Finding whole words and phrases in any letter case."""

from functools import lru_cache
from unicodedata import normalize

import regex

from headsmith_shared.text.words import UNSPACED

WORD_CHARACTER = rf"[[\p{{L}}\p{{M}}\p{{N}}]--[{UNSPACED}]]"
_IN_A_WORD = regex.compile(f"(?V1){WORD_CHARACTER}")
_ALIKE = {" ": r"\s+"} | {
    each: f"[{kind}]"
    for kind in ("'‘’\"“”„«»", "\\-\u2010\u2011", "её")
    for each in kind
    if each != "\\"
}


def is_in_word(character: str) -> bool:
    return bool(_IN_A_WORD.match(character))


@lru_cache(maxsize=512)
def pattern_of(phrases: tuple[str, ...]) -> regex.Pattern[str]:
    """A pattern that matches any of the phrases, or nothing if there are none."""
    options = map(_expression, sorted(phrases, key=len, reverse=True))
    return regex.compile("|".join(options) or "(?!)", regex.V1 | regex.IGNORECASE)


def _expression(phrase: str) -> str:
    """A whole phrase only: "500" is not found in "1,500", nor "won" in "won't"."""
    before = (
        rf"(?<!{WORD_CHARACTER})" * is_in_word(phrase[0]) + r"(?<!\d[.,])" * phrase[0].isdigit()
    )
    after = (
        rf"(?!{WORD_CHARACTER}|['’]t\b)" * is_in_word(phrase[-1])
        + r"(?![.,]\d)" * phrase[-1].isdigit()
    )
    return before + "".join(map(_either_way, phrase)) + after


def _either_way(character: str) -> str:
    if alike := _ALIKE.get(character.lower()):
        return alike
    apart = normalize("NFD", character)
    return regex.escape(character) if apart == character else f"(?:{character}|{apart})"
