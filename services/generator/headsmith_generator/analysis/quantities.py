"""A number as a text gives it, and when one text's number backs another's."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

_ROUNDING = 0.1  # The most by which rounding may change a number.

Value = float | str  # A date, a version or a code is compared as text.


@dataclass(frozen=True)
class Number:
    """A number in a text, with every value that it could mean, and its unit."""

    first: int  # Its words, by their places in the text's list.
    last: int
    values: tuple[Value, ...]  # The likeliest reading first.
    unit: str = ""  # "%", "points" for percentage points, or a currency's sign or name.
    may_be_measure: bool = False  # "5m", or "5 metres".
    is_year: bool = False
    is_floor: bool = False  # "More than 80".
    is_approximate: bool = False  # "Two-thirds", which a headline may say of 64%.

    def is_backed_by(self, value: Value, unit: str, may_be_measure: bool) -> bool:
        if self.unit and unit != self.unit and (unit or self.unit == "%"):
            return False
        values = self.values[:1] if self.may_be_measure and not may_be_measure else self.values
        return any(self._rounds(value, stated) for stated in values)

    def _rounds(self, exact: Value, stated: Value) -> bool:
        """A headline may say 860 million for 858 million, and 3.1 for 3.14."""
        if isinstance(exact, str) or isinstance(stated, str):
            return exact == stated
        if math.isclose(exact, stated):
            return True
        if self.is_year or abs(exact - stated) > _ROUNDING * stated:
            return False
        if self.is_approximate:
            return abs(exact - stated) <= _ROUNDING / 2 * stated
        digits, _, exponent = f"{stated:.12e}".partition("e")
        step = 10.0 ** (int(exponent) - len(digits.rstrip("0")) + 2)
        steps = round((exact - stated) / (step if stated >= 100 else min(step, 1)), 9)
        return 0 < steps < 1 if self.is_floor else -0.5 <= steps < 0.5


class NumberIndex:
    """An article's numbers by size, so that a page of tables is as quick to search as a story."""

    def __init__(self, numbers: Iterable[tuple[int, Number]]) -> None:
        self._by_size = defaultdict[object, dict[tuple[Value, str, bool], set[int]]](dict)
        for sentence, number in numbers:
            for value in number.values:
                key = value, number.unit, number.may_be_measure
                self._by_size[_sizes(value)[0]].setdefault(key, set()).add(sentence)

    def sentences_with(self, number: Number) -> set[int]:
        """The sentences that have this number, exactly or before rounding."""
        sizes = {size for value in number.values for size in _sizes(value)}
        near = (each for size in sizes for each in self._by_size.get(size, {}).items())
        return set().union(*(sentences for key, sentences in near if number.is_backed_by(*key)))


def _sizes(value: Value) -> list[object]:
    """The value's bucket on a log scale, then the two to which rounding could take it."""
    if isinstance(value, str) or value <= 0:
        return [str(value) if isinstance(value, str) else 0.5]
    size = math.floor(math.log(value) / -math.log1p(-_ROUNDING))
    return [size, size - 1, size + 1]
