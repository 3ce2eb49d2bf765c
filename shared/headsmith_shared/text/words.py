"""Words, in any script."""

import unicodedata

import regex

# Scripts that are written without spaces, as the inside of a character class.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"

_NOT_OF_A_WORD = regex.compile(r"[^\p{L}\p{M}\p{N}]+")


def fold(text: str) -> str:
    """The text without its case, punctuation and spacing, for telling whether two are the same."""
    return _NOT_OF_A_WORD.sub("", unicodedata.normalize("NFKC", text).casefold())
