"""Splitting, comparing and counting words and characters, in any script."""

import unicodedata
from collections.abc import Iterable
from itertools import combinations

import regex

# Scripts that are written without spaces, as the inside of a character class.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"

NEAR_COPY = 0.7  # Two headlines whose `overlap_of` is higher are near-duplicates.

_GRAPHEME = regex.compile(r"\X")
_NOT_OF_A_WORD = regex.compile(r"[^\p{L}\p{M}\p{N}]+")
_UNSPACED = regex.compile(f"[{UNSPACED}]")


class _WordSpacing(dict[int, str]):
    """A table for `str.translate` that leaves only words and spaces, much faster than a regex."""

    def __missing__(self, code: int) -> str:
        each = chr(code)
        spaced = f" {each} " if _UNSPACED.match(each) else _NOT_OF_A_WORD.sub(" ", each)
        if code <= 0xFFFF:  # This bounds the table's size.
            self[code] = spaced
        return spaced


_WORD_SPACING = _WordSpacing()


def fold(text: str) -> str:
    """The text without its case, punctuation and spacing, for telling whether two are the same."""
    return _NOT_OF_A_WORD.sub("", unicodedata.normalize("NFKC", text).casefold())


def words_of(text: str) -> list[str]:
    """The text's words in lower case. In scripts without spaces, each character is a word."""
    return unicodedata.normalize("NFKC", text).casefold().translate(_WORD_SPACING).split()


def overlap_of(one: Iterable[str], other: Iterable[str]) -> float:
    """The share of their words that two texts have in common (Jaccard)."""
    ours, theirs = set(one), set(other)
    return len(ours & theirs) / (len(ours | theirs) or 1)


def has_near_copies(texts: Iterable[str]) -> bool:
    return any(overlap_of(*pair) > NEAR_COPY for pair in combinations(map(words_of, texts), 2))


def characters_of(text: str) -> list[str]:
    """The text's grapheme clusters: a letter with its accents is one, and so is a flag emoji."""
    return _GRAPHEME.findall(text)


def length_of(text: str) -> int:
    return len(text) if text.isascii() else len(characters_of(text))
