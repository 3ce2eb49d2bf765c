"""Words, in any script."""

import unicodedata

import regex

# Scripts that are written without spaces, as the inside of a character class.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"

_NOT_OF_A_WORD = regex.compile(r"[^\p{L}\p{M}\p{N}]+")
_WORD = regex.compile(rf"(?V1)[[\p{{L}}\p{{M}}\p{{N}}]--[{UNSPACED}]]+|[{UNSPACED}]")
_ASCII_MARKS_TO_SPACES = {code: " " for code in range(128) if not chr(code).isalnum()}


def fold(text: str) -> str:
    """The text without its case, punctuation and spacing, for telling whether two are the same."""
    return _NOT_OF_A_WORD.sub("", unicodedata.normalize("NFKC", text).casefold())


def words_of(text: str) -> list[str]:
    """Lower-cased. In scripts that have no spaces, each character counts as a word."""
    if text.isascii():
        return text.lower().translate(_ASCII_MARKS_TO_SPACES).split()
    return _WORD.findall(unicodedata.normalize("NFKC", text).casefold())
