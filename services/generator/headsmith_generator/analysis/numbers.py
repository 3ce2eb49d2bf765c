"""The numbers of a text by value, however they are written: "5m", "five million", "5,000,000"."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import regex

from headsmith_generator.analysis.language import Language
from headsmith_generator.analysis.quantities import Number
from headsmith_generator.analysis.words import Word

_RANGE = regex.compile(r"%?(?: ?[-–] ?| \p{L}{1,3} )\p{Sc}?")
_ENDINGS = frozenset("st nd rd th s".split())
_MEASURES = ("m", "metre", "meter", "mile", "minute")
_LONGEST = 30  # Digits. A longer figure is a code, and is compared as text.
_LARGEST = 1e18
_UNITS = {
    "points": r"percentage points?|prosenttiyksik|процентн\w+ пункт",
    "%": r"%|pc\b|pct\b|per ?cent|pro[sz]ent|procent|процент|p(?:ou|o|e)r ?c[ie]ent",
    "$": r"\$|usd\b|(?:US |U\.S\. )?dollar|доллар",
    "€": r"€|eur\b|euro(?!p|op|vi|zo)|евро\b",
    "£": r"£|gbp\b|pounds?\b|pun[tn]a|фунт",
    "₽": r"₽|ro?uble|rupla|руб",
}
_UNIT = regex.compile(
    r"(?i)\.?[ \xa0\-]?(?:" + "|".join(f"({each})" for each in _UNITS.values()) + r")(?!\d)"
)
_FLOOR = regex.compile(r"(?i)\b(?:over|than|least|tops|yli|более|свыше) \p{Sc}?$")
_HALF = regex.compile(r"(?i)\b(?:half an?|puoli|puolen) \p{Sc}?$")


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
    if sign == "." and word.key.isdecimal() and not text[: word.start - 1][-1:].strip():  # .25
        values = [float(f".{word.key}")]
    if sign in ("'", "’") and len(word.key) == 2 and word.is_figure:  # '16
        values += [1900 + int(word.key), 2000 + int(word.key)]

    total, room = 0.0, 100 if word.is_figure else values[0]
    is_millions_or_metres = False
    while last + 1 < len(words) and not isinstance(values[0], str) and values[0] < _LARGEST:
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
                values, is_millions_or_metres, last = [values[0], bare[0]], True, last + 1
                break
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
    before = text[max(0, word.start - 12) : word.start]
    if word.key in language.scales and _HALF.search(before):
        values = [float(values[0]) / 2]
    if not unit and (named := _UNIT.match(text, words[last].end)):
        unit = list(_UNITS)[(named.lastindex or 1) - 1]
    if is_millions_or_metres and unit:
        values, is_millions_or_metres = values[:1], False
    following_key = words[last + 1].key if last + 1 < len(words) else ""
    return Number(
        first,
        last,
        tuple(values),
        unit,
        may_be_measure=is_millions_or_metres or following_key.removesuffix("s") in _MEASURES,
        is_year=bool(first == last and not unit and regex.fullmatch(r"(19|20)\d\d", word.key)),
        is_floor=bool(_FLOOR.search(before)),
    )


def _adds_to(before: float, more: float | None) -> bool:
    """As "five" does to "twenty", and not to "four"."""
    return bool(more and before >= 20 and before % 10 ** len(str(int(more))) == 0)


def _readings(figure: str, decimal_mark: str) -> list[float | str]:
    if len(figure) > _LONGEST:
        return [figure]
    parts = regex.split(r"\D", figure)
    marks = regex.findall(r"\D", figure)
    if not marks:
        return [int(figure)]
    readings: list[float | str] = []
    if all(len(part) == 3 for part in parts[1:]) and len(set(marks)) == 1 and int(parts[0]):
        if marks == [" "] and len(parts[0]) > 3:  # "In 2019 500 people".
            return [int(part) for part in parts]
        if marks != [decimal_mark]:
            return [int("".join(parts))]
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
