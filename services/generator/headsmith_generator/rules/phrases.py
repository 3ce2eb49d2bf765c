"""Finding whole words and phrases in any letter case."""

from functools import lru_cache

import regex

from headsmith_shared.text.words import UNSPACED

WORD_CHARACTER = rf"[[\p{{L}}\p{{M}}\p{{N}}]--[{UNSPACED}]]"
_IN_A_WORD = regex.compile(f"(?V1){WORD_CHARACTER}")
_ALIKE = {"'": "['’]", "’": "['’]", " ": r"\s+"} | dict.fromkeys('"“”', '["“”]')


def is_in_word(character: str) -> bool:
    return bool(_IN_A_WORD.match(character))


@lru_cache(maxsize=512)
def pattern_of(phrases: tuple[str, ...]) -> regex.Pattern[str]:
    """Any of them. With none, it matches nothing."""
    options = [
        f"(?<!{WORD_CHARACTER})" * is_in_word(phrase[0])
        + "".join(_ALIKE.get(each) or regex.escape(each) for each in phrase)
        + f"(?!{WORD_CHARACTER})" * is_in_word(phrase[-1])
        for phrase in sorted(phrases, key=len, reverse=True)
    ]
    return regex.compile("|".join(options) or "(?!)", regex.V1 | regex.IGNORECASE)
