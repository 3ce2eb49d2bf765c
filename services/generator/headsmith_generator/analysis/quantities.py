"""A number as a text gives it, and when one text's number backs another's."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from headsmith_generator.analysis.measures import Measure
from headsmith_shared.text.word_spans import Word

_ROUNDING = 0.1  # The most by which rounding may change a number.
_POINTS_OF_A_SHARE = 2  # By which "one in five" may miss a percentage, however small.

Value = float | str  # A date, a time, a version or a code is compared as text.


@dataclass(frozen=True)
class Number:
    """A number in a text, with every value that it could mean, and its unit."""

    first: int  # Its words, by their places in the text's list.
    last: int
    values: tuple[Value, ...]  # The likeliest reading first.
    unit: str = ""  # "%", "points" for percentage points, or a currency's sign or name.
    measure: Measure | None = None  # Only a number without a `unit` has one.
    measure_words: int = 0  # How many words after `last` name the measure.
    needs_measure: bool = False  # "5m" is five metres only if the other text has a length.
    is_year: bool = False
    is_floor: bool = False  # "More than 80".
    is_approximate: bool = False  # "Two-thirds", which a headline may say of 64%.
    is_only_reading: bool = False  # "9pm" in a headline is a time, and not the number 9.

    def has_other_measure(self, measure: Measure | None) -> bool:
        """Whether its measure is of the same kind as this one, and of another size."""
        if self.measure is None or measure is None:
            return False
        return self.measure.kind == measure.kind and self.measure != measure

    def is_backed_by(self, value: Value, unit: str, measure: Measure | None) -> bool:
        if self.measure and measure and self.measure != measure:
            if self.measure.kind != measure.kind or isinstance(value, str):
                return False
            return self._is_conversion(self.measure.from_base(measure.to_base(value)))
        if (self.measure and unit) or (self.unit and measure):
            return False
        if self.needs_measure and not measure:
            return False
        if self.unit and unit != self.unit and (unit or self.unit == "%"):
            return False
        return any(self._rounds(value, stated) for stated in self.values)

    def _is_conversion(self, exact: float) -> bool:
        """Both texts have rounded, as when 110 km/h becomes 70 mph."""
        return any(
            self._rounds(exact, stated) or abs(exact - stated) <= _ROUNDING / 2 * stated
            for stated in self.values
            if not isinstance(stated, str)
        )

    def _rounds(self, exact: Value, stated: Value) -> bool:
        """A headline may say 860 million for 858 million, and 3.1 for 3.14."""
        if isinstance(exact, str) or isinstance(stated, str):
            return exact == stated
        if math.isclose(exact, stated):
            return True
        if self.is_year or abs(exact - stated) > _ROUNDING * stated:
            return False
        if self.is_approximate:
            return abs(exact - stated) <= max(_ROUNDING / 2 * stated, _POINTS_OF_A_SHARE)
        digits, _, exponent = f"{stated:.12e}".partition("e")
        step = 10.0 ** (int(exponent) - len(digits.rstrip("0")) + 2)
        steps = round((exact - stated) / (step if stated >= 100 else min(step, 1)), 9)
        return 0 < steps < 1 if self.is_floor else -0.5 <= steps < 0.5


def last_word_before(end: int, words: Sequence[Word], first: int) -> int:
    """The place of the last word, from `first` on, that starts before a place in the text."""
    last = first
    while last + 1 < len(words) and words[last + 1].start < end:
        last += 1
    return last


_Amount = tuple[Value, str, Measure | None]  # With its unit and its measure.
_Place = tuple[int, Number]  # With its sentence.


class NumberIndex:
    """An article's numbers by size, so that a page of tables is as quick to search as a story."""

    def __init__(self, numbers: Iterable[_Place]) -> None:
        self._by_size = defaultdict[object, dict[_Amount, list[_Place]]](dict)
        for sentence, number in numbers:
            for value in number.values:
                amount = value, number.unit, number.measure
                for sizes in _shelves(value, number.measure):
                    self._by_size[sizes[0]].setdefault(amount, []).append((sentence, number))

    def backing(self, number: Number) -> Iterator[_Place]:
        """The article's numbers that are this one, exactly or before rounding or conversion."""
        shelves = (each for value in number.values for each in _shelves(value, number.measure))
        near: dict[_Amount, list[_Place]] = {}
        for size in {size for sizes in shelves for size in sizes}:
            near |= self._by_size.get(size, {})
        # If the article has "90mm", then "90cm" is a slip, though "3 feet" may stand elsewhere.
        may_convert = not any(
            number.has_other_measure(measure) and value in number.values
            for value, _, measure in near
        )
        for (value, unit, measure), places in near.items():
            if number.has_other_measure(measure) and not may_convert:
                continue
            if number.is_backed_by(value, unit, measure):
                yield from places

    def sentences_with(self, number: Number) -> set[int]:
        return {sentence for sentence, _ in self.backing(number)}


def _shelves(value: Value, measure: Measure | None) -> Iterator[list[object]]:
    """The `_sizes` of a value as it is written, and then in the base unit of its measure."""
    yield _sizes(value)
    if measure and not isinstance(value, str):
        yield [(measure.kind, size) for size in _sizes(measure.to_base(value))]


def _sizes(value: Value) -> list[object]:
    """The value's bucket on a log scale, then the two to which rounding could take it."""
    if isinstance(value, str) or value <= 0:
        return [str(value) if isinstance(value, str) else 0.5]
    size = math.floor(math.log(value) / -math.log1p(-_ROUNDING))
    return [size, size - 1, size + 1]
