"""Times of day, however they are written: "9.30pm", "9:30 p.m.", "21:30", "21.30 Uhr"."""

from collections.abc import Iterator, Sequence

import regex

from headsmith_generator.analysis.measures import HOUR
from headsmith_generator.analysis.quantities import Number, last_word_before
from headsmith_shared.text.word_spans import Word

_FIGURES = regex.compile(
    r"(?<![\d:])(?P<hour>\d\d?)(?:(?P<mark>[:.h])(?P<minute>[0-5]\d))?(?![.,]?\d)"
)
_HALF_OF_DAY = regex.compile(r"(?i)[ \xa0\u202f]?(?P<half>[ap])\.? ?m\b")
_GERMAN_AM = regex.compile(r"(?i) am\b")  # As in "2 am Montag".
# What shows that a bare number may be a time.
_BEFORE = regex.compile(
    r"(?i)\b(?:at|from|until|till|by|before|after|between|around|um|ab|bis|gegen|klo|kello"
    r"|à|às|las?|alle|ore|в|с|до)\.? $"
)
_AFTER = regex.compile(
    r"(?i) ?(?:o['’]clock|uhr|h|[A-Z]{1,3}T|UTC)\b|(?:[-–]| to )\d[\d:.]* ?[ap]\.?m\b"
)
_NAMED = {"noon": "12:00", "midday": "12:00", "midnight": "00:00"}


def times_in(
    text: str, words: Sequence[Word], numbers: list[Number], code: str
) -> Iterator[Number]:
    """A reading as a time for each number that may be one. Its values are such as "21:30"."""
    for at, word in enumerate(words):
        if word.key in _NAMED:
            yield Number(at, at, (_NAMED[word.key],))
    for number in numbers:
        if not number.unit and (time := _time(text, words, number, code)):
            yield time


def _time(text: str, words: Sequence[Word], number: Number, code: str) -> Number | None:
    word, value = words[number.first], number.values[0]
    if figures := _FIGURES.match(text, word.start):
        hour, minute, end = int(figures["hour"]), figures["minute"] or "00", figures.end()
    elif not word.is_figure and value in range(1, 13):
        hour, minute, end = int(value), "00", word.end
    else:
        return None

    half = _HALF_OF_DAY.match(text, end)
    if half and 0 < hour <= 12 and not (code == "de" and _GERMAN_AM.match(text, end)):
        hour = hour % 12 + (12 if half["half"] in "pP" else 0)
        last = last_word_before(half.end(), words, number.first)
        return Number(number.first, last, (f"{hour:02}:{minute}",), is_only_reading=True)

    is_plain = figures is not None and figures["mark"] in (":", "h")
    is_likely = _AFTER.match(text, end) or _BEFORE.search(text, max(0, word.start - 12), word.start)
    if hour > 24 or not (is_plain or (is_likely and number.measure in (None, HOUR))):
        return None
    hours = [hour % 24]
    if hour <= 12 and not word.text.startswith("0"):  # It may be in either half of the day.
        hours.append((hour + 12) % 24)
    last = last_word_before(end, words, number.first)
    return Number(number.first, last, tuple(f"{each:02}:{minute}" for each in hours))
