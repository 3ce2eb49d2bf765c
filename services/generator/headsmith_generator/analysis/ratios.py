"""Shares that are written without a percentage: "one in five", "a fifth of", "jeder Fünfte"."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from headsmith_generator.analysis.quantities import Number
from headsmith_shared.text.lexicon import Language
from headsmith_shared.text.word_spans import Word


def ratios_in(
    text: str, words: Sequence[Word], numbers: list[Number], language: Language
) -> Iterator[Number]:
    """A reading as a percentage for each run of words that may be a share."""
    for part, whole in pairwise(numbers):
        link = text[words[part.last].end : words[whole.first].start].replace("-", " ")
        count, total = _count(part), _count(whole)
        if link.strip().casefold() in language.ratio_links and 0 < count < total:
            # "Two in three" may count two things, as in "two in three attacks", and so may any
            # ratio that runs on, as in "one in three-car crash".
            is_usual = (count == 1 or total in (10, 100)) and link.split()[0].lower() == "in"
            runs_on = text.startswith("-", words[whole.last].end)
            is_plain = is_usual and not runs_on and language.code == "en"
            yield _share(part.first, whole.last, count / total, is_plain)
    for number in numbers:
        if number.first and words[number.first - 1].key in language.every and _count(number) > 1:
            yield _share(number.first, number.last, 1 / _count(number))
    for at, word in enumerate(words):
        if word.key in language.fractions and _is_one_part(words, at, language):
            yield _share(at, at, 1 / language.fractions[word.key])


def _count(number: Number) -> float:
    """Its value if it may count things, or else 0."""
    value = number.values[0]
    if isinstance(value, str) or number.unit or number.measure or number.is_year:
        return 0
    return value


def _is_one_part(words: Sequence[Word], at: int, language: Language) -> bool:
    """As in "a fifth of" and "by a fifth", but not "a fifth goal" or "the first half of"."""
    before = [word.key for word in words[max(0, at - 2) : at]]
    following = [word.key for word in words[at + 1 : at + 2]]
    if before and (before[-1] == "the" or before[-1] in language.number_words):
        return False
    if language.code != "en":  # Its fractions are not ordinals too.
        return True
    return not words[at].key.endswith("s") and (following == ["of"] or before == ["by", "a"])


def _share(first: int, last: int, share: float, is_only_reading: bool = False) -> Number:
    return Number(
        first, last, (100 * share,), "%", is_approximate=True, is_only_reading=is_only_reading
    )
