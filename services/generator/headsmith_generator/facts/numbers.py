"""The numbers of a text by value, however they are written: "5m", "five million", "5,000,000"."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import regex

from headsmith_generator.facts.language import Language
from headsmith_generator.facts.words import Word

_PERCENT = regex.compile(
    r"(?i)[ \-]?(?:%|pc\b|pct\b|per ?cent|pro[sz]ent|procent|процент|p(?:ou|o|e)r ?c[ie]ent)"
)
_RANGE = regex.compile(r"%?(?: ?[-–] ?| \p{L}{1,3} )\p{Sc}?")
_ENDINGS = frozenset("st nd rd th s".split())
_MEASURES = ("m", "metre", "meter", "mile", "minute")
_LONGEST = 30  # Digits. A longer figure is a code, and is compared as text.
_ROUNDING = 0.1  # The most by which rounding may change a number.


@dataclass(frozen=True)
class Number:
    first: int  # Its words, by their places in the text's list.
    last: int
    values: tuple[float | str, ...]  # The likeliest reading first.
    unit: str = ""  # "%", or a currency sign.
    may_be_measure: bool = False  # "5m", or "5 metres".

    def is_backed_by(self, source: "Number") -> bool:
        if self.unit and source.unit != self.unit and "%" in (self.unit, source.unit):
            return False
        if self.unit and source.unit and self.unit != source.unit:
            return False
        values = (
            self.values if source.may_be_measure or not self.may_be_measure else self.values[:1]
        )
        return any(_rounds_to(exact, value) for value in values for exact in source.values)


def numbers_in(text: str, words: Sequence[Word], language: Language) -> list[Number]:
    numbers, at = [], 0
    while at < len(words):
        key = words[at].key
        if words[at].is_figure or key in language.number_words or _is_scale_word(key, language):
            numbers.append(_read(text, words, at, language))
            at = numbers[-1].last
        at += 1
    return list(_sharing_in_ranges(text, words, numbers, language))


def _is_scale_word(key: str, language: Language) -> bool:
    return key in language.scales and len(key) > 4


def _read(text: str, words: Sequence[Word], first: int, language: Language) -> Number:
    word, last = words[first], first
    values: list[float | str]
    if word.is_figure:
        values = _readings(word.key, language.decimal_mark)
    else:
        values = [language.number_words.get(word.key) or language.scales.get(word.key, 0)]
    sign = text[max(0, word.start - 1) : word.start]
    unit = sign if regex.match(r"\p{Sc}", sign) else ""
    if sign in ("'", "’") and len(word.key) == 2 and word.is_figure:  # '16
        values += [1900 + int(word.key), 2000 + int(word.key)]

    total, room = 0.0, 100 if word.is_figure else values[0]
    while last + 1 < len(words) and not isinstance(values[0], str):
        following = words[last + 1]
        gap, key = text[words[last].end : following.start], following.key
        if gap not in ("", " ", "-", "\xa0"):
            break
        if scale := language.scales.get(key):
            if len(key) == 1 and gap and not unit:
                break
            bare, values = values, [float(each) * scale for each in values]
            room = scale
            if key == "m" and not unit:
                return Number(first, last + 1, (values[0], bare[0]), may_be_measure=True)
        elif not word.is_figure and _adds_to(float(room), more := language.number_words.get(key)):
            assert more
            if float(room) >= 1000:  # "Two thousand | five hundred".
                total, values = total + float(values[0]), [more]
            else:
                values = [float(values[0]) + more]
            room = more
        elif gap or key not in _ENDINGS:
            break
        last += 1
    if total:
        values = [total + float(values[0])]
    end = words[last].end
    if _PERCENT.match(text, end):
        unit = "%"
    is_measure = last + 1 < len(words) and words[last + 1].key.removesuffix("s") in _MEASURES
    return Number(first, last, tuple(values), unit, is_measure)


def _adds_to(before: float, more: int | None) -> bool:
    """As "five" does to "twenty", and not to "four"."""
    return bool(more and before >= 20 and before % 10 ** len(str(more)) == 0)


def _readings(figure: str, decimal_mark: str) -> list[float | str]:
    if len(figure) > _LONGEST:
        return [figure]
    parts = regex.split(r"\D", figure)
    marks = regex.findall(r"\D", figure)
    if not marks:
        return [int(figure)]
    readings: list[float | str] = []
    if all(len(part) == 3 for part in parts[1:]) and len(set(marks)) == 1 and int(parts[0]):
        if marks != [decimal_mark]:
            return [
                int("".join(parts)),
                *([int(part) for part in parts] if marks == [" "] and len(parts[0]) > 3 else ()),
            ]
        readings = [int("".join(parts))]
    if marks[-1] in ".," and marks.count(marks[-1]) == 1:
        return [float(f"{''.join(parts[:-1])}.{parts[-1]}"), *readings]
    return [figure]  # A date or a version.


def _sharing_in_ranges(
    text: str, words: Sequence[Word], numbers: list[Number], language: Language
) -> Iterator[Number]:
    """In "5 to 6 million" and "5-6%", the first number has the scale and the unit of the second."""
    for number, following in zip(numbers, [*numbers[1:], None], strict=False):
        end = words[number.last].end
        if following and _RANGE.fullmatch(text, end, words[following.first].start):
            scale = language.scales.get(words[following.last].key, 1)
            scaled = [each * scale for each in number.values if not isinstance(each, str)]
            unit = number.unit or "%" * (following.unit == "%" and number.first == number.last)
            if unit != number.unit:
                yield replace(number, unit=unit)
            yield replace(number, values=(*number.values, *scaled))
        else:
            yield number


def _rounds_to(exact: float | str, stated: float | str) -> bool:
    """A headline may say 860 million for 858 million, and 3.1 for 3.14. It may not round a year."""
    if isinstance(exact, str) or isinstance(stated, str):
        return exact == stated
    if math.isclose(exact, stated):
        return True
    if (
        not stated
        or abs(exact - stated) > _ROUNDING * stated
        or 1900 <= stated <= 2100 > exact > 1900
    ):
        return False
    digits, _, exponent = f"{stated:.12e}".partition("e")
    step = 10.0 ** (int(exponent) - len(digits.rstrip("0")) + 2)
    if stated < 100:
        step = min(step, 1)
    return -step / 2 <= exact - stated < step * (1 - 1e-9)
