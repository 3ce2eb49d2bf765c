"""Every way of reading a text's numbers: "50p" is also £0.50, and "2026-27" ends in 2027."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import regex

from headsmith_generator.analysis.clock import times_in
from headsmith_generator.analysis.measures import METRE, POUND, TONNE
from headsmith_generator.analysis.numbers import numbers_in
from headsmith_generator.analysis.quantities import Number
from headsmith_generator.analysis.ratios import ratios_in
from headsmith_shared.text.lexicon import Language
from headsmith_shared.text.word_spans import Word

_PENCE = regex.compile(r"(?i)[ \-]?(?:p(?!\.m\b)|pence|penny)\b")
_CENTS = regex.compile(
    r"¢|c\b|(?i:[ \-](?:cents?|centimes?|c[eé]ntimos?|sent(?:tiä|in)|цент(?:а|ов)?)\b)"
)
_POUNDS = regex.compile(r"(?i)[ \-]pounds?\b")
_FIRST_YEAR = regex.compile(r"(?<=\b((?:19|20)\d\d)[-–/])\d\d?\b(?![-–/.,]\d)")
# Letters that stand for a scale or for a unit, each with that scale.
_SCALES_OR_MEASURES = {"m": (1e6, METRE), "t": (1e12, TONNE)}


class Readings(NamedTuple):
    """A text's numbers as they stand, and the other things that they may mean."""

    plain: list[Number]
    others: list[Number]


def readings_of(text: str, words: Sequence[Word], language: Language) -> Readings:
    numbers = numbers_in(text, words, language)
    others = [
        *times_in(text, words, numbers, language.code),
        *ratios_in(text, words, numbers, language),
    ]
    for number in numbers:
        others += _other_readings(text, words, number)
    return Readings(numbers, others)


def _other_readings(text: str, words: Sequence[Word], number: Number) -> Iterator[Number]:
    value, last = number.values[0], words[number.last]
    if isinstance(value, str):
        return
    if number.unit:
        if _POUNDS.match(text, last.end):
            yield replace(number, unit="", measure=POUND, needs_measure=True)
        return

    if _PENCE.match(text, last.end):
        yield Number(number.first, number.last, (value / 100,), "£")
    if _CENTS.match(text, last.end):
        yield Number(number.first, number.last, (value / 100,), "$")
        yield Number(number.first, number.last, (value / 100,), "€")
    if last.key in _SCALES_OR_MEASURES and not number.measure:
        scale, measure = _SCALES_OR_MEASURES[last.key]
        yield replace(number, values=(value / scale,), measure=measure, needs_measure=True)
    if short := _FIRST_YEAR.match(text, last.start):
        start, period = int(short[1]), 10 ** len(short[0])
        years = (int(short[0]) - start) % period
        if 0 < years <= period / 2:
            yield Number(number.last, number.last, (start + years,), is_year=True)
