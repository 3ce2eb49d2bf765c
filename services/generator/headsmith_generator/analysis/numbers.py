"""The numbers of a text by value, however they are written: "5m", "five million", "5,000,000"."""

import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise, takewhile

import regex

from headsmith_generator.analysis import myriads
from headsmith_generator.analysis.measures import METRE, TONNE, Measure, measure_at
from headsmith_generator.analysis.quantities import Number, Value, last_word_before
from headsmith_shared.text.lexicon import Language
from headsmith_shared.text.word_spans import Word

_RANGE = regex.compile(r"%?(?: ?[-–~～至到] ?| \p{L}{1,3} )\p{Sc}?")
_ENDINGS = frozenset("st nd rd th s".split())
_LETTER_MEASURES = {"m": METRE, "t": TONNE}
_LONGEST = 30  # Digits. A longer figure is a code, and is compared as text.
_LARGEST = 1e18
_MOST_WORDS = 16  # Of one number.
_GAP = regex.compile(r" ?[¼½¾]?[ \xa0\-]?")  # Between the words of one number.
_UNITS = {
    "points": r"percentage points?|prosenttiyksik|процентн\w+ пункт",
    "%": r"%|pc\b|pct\b|per ?cent|pro[sz]ent|procent|процент|p(?:ou|o|e)r ?c[ie]ent",
    "$": r"\$|usd\b|(?:US |U\.S\. )?dollar|доллар",
    "€": r"€|eur\b|euro(?!p|op|vi|zo)|евро\b",
    "£": r"£|gbp\b|pounds?\b|pun[tn]a|фунт",
    "₽": r"₽|ro?uble|rupla|руб",
    "¥": r"¥|jpy\b|yen\b|jeni|[ий]ен",
    "yuan": r"yuan\b|юан",
    "₹": r"₹|inr\b|rupee|rupia|рупи",
    "₪": r"₪|shekel",
    "₦": r"₦|naira\b",
    "francs": r"chf\b|(?:Swiss )?francs?\b|frangi|франк",
    "kronor": r"kron(?:a|e|er|or)\b|kruunu|крон",
    "pesos": r"pesos?\b",
}
_UNIT = regex.compile(
    r"(?i)\.?[ \xa0\-]?(?:" + "|".join(f"({each})" for each in _UNITS.values()) + r")(?!\d)"
)
_FLOOR = regex.compile(r"(?i)\b(?:over|than|least|tops|yli|более|свыше) \p{Sc}?$")
_HALF = regex.compile(r"(?i)\b(?:half an?|puoli|puolen) \p{Sc}?$")
_QUARTER = regex.compile(r"(?i)\bquarter(?: of an?)?[ -]$")
_CODES = {"Rs": "₹", "INR": "₹", "USD": "$", "EUR": "€", "GBP": "£", "JPY": "¥", "CHF": "francs"}
_CODE = regex.compile(rf"\b({'|'.join(_CODES)})\.? ?$")  # Before a number.
_CURRENCY, _YEAR, _MARK = map(regex.compile, (r"\p{Sc}", r"(19|20)\d\d", r"\D"))
_INDIAN_GROUPS = regex.compile(r"\d\d?(?:,\d\d)+,\d{3}")
_VULGAR_FRACTION = regex.compile(r" ?([¼½¾])")


def numbers_in(text: str, words: Sequence[Word], language: Language) -> list[Number]:
    numbers: list[Number] = []
    number_words, scales = language.number_words, language.scales
    for at, (written, key, start, _) in enumerate(words):
        if numbers and at <= numbers[-1].last:
            continue
        is_word = key in number_words or (key in scales and _is_scale_word(key, language))
        if not text.isascii() and (myriad := myriads.myriad_at(text, start)):
            value, end = myriad
            unit = "%" if text.endswith("百分之", 0, start) else _sign_before(text, start)
            numbers.append(Number(at, last_word_before(end, words, at), (value,), unit))
        elif is_word or written[0].isdecimal():
            numbers.append(_read(text, words, at, language))
    return list(_sharing_in_ranges(text, words, numbers, language))


def _is_scale_word(key: str, language: Language) -> bool:
    return key in language.scales and len(key) > 4


def _sign_before(text: str, start: int) -> str:
    sign = text[max(0, start - 1) : start]
    return sign if _CURRENCY.match(sign) else ""


def _read(text: str, words: Sequence[Word], first: int, language: Language) -> Number:
    word, before = words[first], text[max(0, words[first].start - 16) : words[first].start]
    values = _values_of(text, word, language)
    code = _CODE.search(before)
    unit = _sign_before(text, word.start) or (_CODES[code[1]] if code else "")
    keys = _run_of_keys(text, words, first)
    if share := _share(values[0], keys, language):
        return Number(first, first + 1, (100 * share,), "%", is_approximate=True)

    has_gap = bool(keys) and word.end < words[first + 1].start
    if keys and len(keys[0]) == 1 and has_gap and not unit:
        following = words[first + 1]
        if not _CURRENCY.match(text, following.end):  # "5 m" is a measure, but "5 M€" is not.
            keys = []
    if keys[:1] == ["m"] and measure_at(text, word.end)[0]:  # "5m²" and "5m/s".
        keys = []
    if keys[:1] == ["m"] and not unit and not isinstance(values[0], str):
        values, used = [float(values[0]) * 1e6], 1
    elif keys and keys[0] in _ENDINGS and not has_gap:
        used = 1
    else:
        is_range = before.lower().endswith("between ")
        values, used = _continued(values, keys, word.is_figure, is_range, language)
    last = first + used
    if word.key in language.scales and (_HALF.search(before) or _QUARTER.search(before)):
        values = [float(values[0]) / (2 if _HALF.search(before) else 4)]
    if not unit and (named := _UNIT.match(text, words[last].end)):
        unit = list(_UNITS)[(named.lastindex or 1) - 1]
    is_year = bool(first == last and not unit and _YEAR.fullmatch(word.key))
    measure, measure_words = (None, 0) if unit else _measure_after(text, words, last)
    if is_year and measure and measure.kind == "time":  # As in "the 2026 year".
        measure, measure_words = None, 0
    return Number(
        first - bool(code),
        last,
        tuple(values),
        unit,
        measure,
        measure_words,
        is_year=is_year and not measure,
        is_floor=bool(_FLOOR.search(before)),
    )


def _measure_after(text: str, words: Sequence[Word], last: int) -> tuple[Measure | None, int]:
    """The measure of the number that ends with this word, and how many words name it."""
    if words[last].key in _ENDINGS:  # "The 5th day" is no length of time.
        return None, 0
    measure, end = measure_at(text, words[last].end)
    if measure:
        return measure, last_word_before(end, words, last) - last
    if last + 1 < len(words) and text[words[last].end : words[last + 1].start].isspace():
        measure = _LETTER_MEASURES.get(words[last + 1].text)
    return measure, 1 if measure else 0


def _values_of(text: str, word: Word, language: Language) -> list[Value]:
    """What the first word of a number could mean."""
    if not word.is_figure:
        return [language.number_words.get(word.key) or language.scales.get(word.key, 0)]
    values = _readings(word.key, language.decimal_mark)
    sign = text[max(0, word.start - 1) : word.start]
    if sign == "." and word.key.isdecimal() and not text[: word.start - 1][-1:].strip():  # .25
        return [float(f".{word.key}")]
    if sign in ("'", "’", "‘") and len(word.key) == 2:  # '16
        return [*values, 1900 + int(word.key), 2000 + int(word.key)]
    if (part := _VULGAR_FRACTION.match(text, word.end)) and not isinstance(values[0], str):
        return [values[0] + unicodedata.numeric(part[1])]
    return values


def _run_of_keys(text: str, words: Sequence[Word], first: int) -> list[str]:
    """The words after this one, up to the first punctuation mark."""
    pairs = pairwise(words[first : first + _MOST_WORDS])
    run = takewhile(lambda pair: _GAP.fullmatch(text, pair[0].end, pair[1].start), pairs)
    return [word.key for _, word in run]


def _share(count: Value, keys: list[str], language: Language) -> float:
    """The value of "two-thirds", or 0 if this is no fraction or is one of a million."""
    denominator = language.fractions.get(keys[0], 0) if keys else 0
    if isinstance(count, str) or not 0 < count < denominator:
        return 0
    if language.code == "en" and keys[0].endswith("s") != (count > 1):  # "Two third places".
        return 0
    return 0 if _is_of_a_scale(keys[1:], language) else count / denominator


def _is_of_a_scale(keys: list[str], language: Language) -> bool:
    return keys[:2] == ["of", "a"] and _is_scale_word("".join(keys[2:3]), language)


def _continued(
    values: list[Value], keys: list[str], is_figure: bool, is_range: bool, language: Language
) -> tuple[list[Value], int]:
    """The values with the scales, number words and fractions that follow, and how many words."""
    # `place` is the last scale or number word, which decides what may be added to it.
    total, used, place = 0.0, 0, 0.0 if is_figure else float(values[0])
    scale = place if place in language.scales.values() else 1.0
    while used < len(keys) and not isinstance(values[0], str) and values[0] < _LARGEST:
        rest = keys[used:]
        joins = rest[0] == "and" and place >= 100 and not is_range  # "A hundred and five".
        more = language.number_words.get("".join(rest[joins : joins + 1]), 0)
        if rest[0] in language.scales and (len(rest[0]) > 1 or not used):
            place = scale = language.scales[rest[0]]
            values, used = [float(each) * scale for each in values], used + 1
        elif rest[:2] == ["and", "a"] and rest[2:3] in (["half"], ["quarter"]):
            values, used = [float(values[0]) + scale / language.fractions[rest[2]]], used + 3
        elif rest[0] in language.fractions and _is_of_a_scale(rest[1:], language):
            values, used = [float(values[0]) / language.fractions[rest[0]]], used + 3
        elif not is_figure and _adds_to(place, more):
            if place >= 1000:  # "Two thousand | five hundred".
                total, values = total + float(values[0]), [0]
            values, used, place, scale = [float(values[0]) + more], used + 1 + joins, more, 1
        else:
            break
    return [total + float(values[0])] if total else values, used


def _adds_to(before: float, more: float) -> bool:
    """As "five" does to "twenty", and not to "four"."""
    return bool(more and before >= 20 and before % 10 ** len(str(int(more))) == 0)


def _readings(figure: str, decimal_mark: str) -> list[Value]:
    if len(figure) > _LONGEST:
        return [figure]
    if _INDIAN_GROUPS.fullmatch(figure):
        return [int(figure.replace(",", ""))]
    if figure.isdecimal():
        return [int(figure)]
    parts, marks = _MARK.split(figure), _MARK.findall(figure)
    readings: list[Value] = []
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
            key = words[following.last].key
            scale = language.scales.get(key) or myriads.SCALES.get(key, 1)
            scaled = [each * scale for each in number.values if not isinstance(each, str)]
            unit = number.unit
            if not unit and following.unit == "%" and number.first == number.last:
                unit = "%"
                yield replace(number, unit=unit)
            measure = number.measure
            if not (measure or unit or number.is_year):
                measure = following.measure
            yield replace(number, values=(*number.values, *scaled), measure=measure)
        else:
            yield number
