"""Finding whole words and phrases in any letter case, with an Aho-Corasick automaton."""

import threading
from collections.abc import Iterator, Sequence
from typing import NamedTuple
from unicodedata import is_normalized, normalize

import ahocorasick
import regex
from cachetools import LRUCache, cached

from headsmith_shared.text.words import UNSPACED

_WORD_CHARACTER = rf"[[\p{{L}}\p{{M}}\p{{N}}]--[{UNSPACED}]]"
_IN_A_WORD = regex.compile(f"(?V1){_WORD_CHARACTER}")
# The places that are no phrase's end: "500" is not found in "1,500", nor "won" in "won't".
_WITHIN_A_WORD = regex.compile(
    rf"(?V1)(?<={_WORD_CHARACTER})(?={_WORD_CHARACTER}|['’][tT]\b)|(?<=\d)(?=[.,]\d)|(?<=\d[.,])(?=\d)"
)
_ALIKE = str.maketrans(
    dict.fromkeys('‘’"“”„«»', "'") | {"\u2010": "-", "\u2011": "-", "ё": "е", "Ё": "е"}
)
_ALIKE |= {ord("İ"): "i", ord("ı"): "i"}  # "I" is the capital of both "i" and, in Turkish, "ı".
_CACHED_BYTES = 32 * 1024 * 1024


class Found(NamedTuple):
    """A phrase in a text."""

    start: int
    end: int
    text: str  # As the text has it.
    phrase: str  # As it was listed.


class Phrases:
    """Finds the phrases of some lists. The time does not depend on how long the lists are."""

    def __init__(self, *lists: tuple[str, ...]) -> None:
        self._lists, self._automata = lists, [_automaton(each) for each in lists if each]

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """A worker sends only the lists, because pyahocorasick 2.3 leaks whatever it pickles."""
        return Phrases, self._lists

    def find_all(self, text: str) -> Iterator[Found]:
        """From left to right. Of phrases that overlap, the first and longest is found."""
        key, places = _key(text) if self._automata else ("", ())
        hits = [
            (last + 1 - length, -last - 1, phrase)
            for automaton in self._automata
            for last, (length, phrases) in automaton.iter(key)
            for phrase in phrases
        ]
        done = 0
        for first, negative_end, phrase in sorted(hits, key=lambda hit: hit[:2]):
            start, end = places[first], places[-negative_end]
            is_whole = all(at >= done and not _WITHIN_A_WORD.match(text, at) for at in (start, end))
            if is_whole and not _differ_in_a_dot(text[start:end], phrase):
                done = end
                yield Found(start, end, text[start:end], phrase)

    def find(self, text: str) -> Found | None:
        return next(self.find_all(text), None) if self._automata else None


def is_in_word(character: str) -> bool:
    return bool(_IN_A_WORD.match(character))


def has_phrase(text: str, phrase: str) -> bool:
    return Phrases((phrase,)).find(text) is not None


def are_alike(one: str, other: str) -> bool:
    return one == other or _key(one)[0] == _key(other)[0]


def _differ_in_a_dot(one: str, other: str) -> bool:
    """Whether one has a small "i" where the other has "ı", which makes another word."""
    letters = ([each for each in text if each in "iıIİ"] for text in (one, other))
    return "ı" in one + other and {"i", "ı"} in map(set, zip(*letters, strict=False))


def _bytes_of(automaton: ahocorasick.Automaton) -> int:
    """Its nodes, and about what Python takes for its phrases and its entry in the cache."""
    figures = automaton.get_stats()
    return int(figures["total_size"] + 8 * figures["nodes_count"] + 200 * len(automaton) + 1000)


@cached(LRUCache(_CACHED_BYTES, _bytes_of), lock=threading.Lock())
def _automaton(phrases: tuple[str, ...]) -> ahocorasick.Automaton:
    automaton = ahocorasick.Automaton()
    for phrase in phrases:
        key = _key(phrase)[0]
        automaton.add_word(key, (len(key), (*automaton.get(key, (0, ()))[1], phrase)))
    automaton.make_automaton()
    return automaton


def _key(text: str) -> tuple[str, Sequence[int]]:
    """The text as it is compared, and where in the text each place of that is.

    A place inside one of the text's characters, as between a letter and its accent, is -1.
    """
    key = (text.replace('"', "'") if text.isascii() else text.translate(_ALIKE)).casefold()
    if (
        len(key) == len(text)
        and key.isprintable()
        and "  " not in key
        and is_normalized("NFD", key)
    ):
        return key, range(len(text) + 1)
    parts, places = list[str](), list[int]()
    for at, character in enumerate(text):
        part = (
            " " if character.isspace() else normalize("NFD", character.translate(_ALIKE).casefold())
        )
        if part != " " or parts[-1:] != [" "]:
            parts.append(part)
            places += [at] + [-1] * (len(part) - 1)
    return "".join(parts), [*places, len(text)]
