"""Interpreting what a rater typed in a cell as yes, no or unrated."""

from collections import Counter
from collections.abc import Iterable, Sequence
from unicodedata import normalize

from headsmith_evaluator.study.files import Mark

_YES = "1 1.0 1,0 1.00 1,00 y yes true ✓ ✔ ☑ ✅ ja oui sí si kyllä да tosi wahr vrai истина"
_NO = "0 0.0 0,0 0.00 0,00 n no false ✗ ✘ ❌ nein nej non ei нет epätosi falsch faux ложь"
_MEANINGS: dict[str, Mark] = {
    "": None,
    **dict.fromkeys(_YES.split(), 1),
    **dict.fromkeys(_NO.split(), 0),
}
_CROSSES = ("x", "х", "×")  # The second is Cyrillic.


def meanings_in(cells: Iterable[str], x_means: Mark) -> dict[str, Mark]:
    """Map each distinct cell of a sheet to its mark, leaving out those that are unclear.

    An x normally ticks a box, and means yes. But it is unclear if the sheet also has another kind
    of yes, and has more x's than noes.
    """
    times = Counter(cells)
    plain = {cell: normalize("NFKC", cell).casefold().strip("'.\ufe0f ") for cell in times}
    meanings = {cell: _MEANINGS[word] for cell, word in plain.items() if word in _MEANINGS}
    crosses = list(filter(is_cross, times))
    noes = sum(times[cell] for cell, mark in meanings.items() if mark == 0)
    if x_means is None and (1 not in meanings.values() or sum(times[x] for x in crosses) <= noes):
        x_means = 1
    return meanings if x_means is None else meanings | dict.fromkeys(crosses, x_means)


def is_cross(cell: str) -> bool:
    return cell.casefold() in _CROSSES


def contradiction(marks: Sequence[Mark]) -> range:
    """The criteria from a no up to a later yes, which cannot both be right."""
    first_no = marks.index(0) if 0 in marks else len(marks)
    last_yes = max((at for at, mark in enumerate(marks) if mark == 1), default=-1)
    return range(first_no, last_yes + 1)


def with_implied(marks: Sequence[Mark]) -> list[Mark]:
    """A yes holds for the criteria before it, and a no for those after."""
    return [
        1 if 1 in marks[at:] else 0 if 0 in marks[: at + 1] else None for at in range(len(marks))
    ]
