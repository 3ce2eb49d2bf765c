"""How much of a headline the model's excerpt of its article has.

A model that is taught headlines which say more than it has read learns to invent.
"""

from collections.abc import Callable, Iterable
from statistics import median

from headsmith_shared.text.article import Article
from headsmith_shared.text.words import words_of
from headsmith_trainer.child_process import Caller

Claims = list[tuple[str, str]]  # What a model reads of each article, and a headline for it.
# Says which headlines may be taught. A verifier does that, which the trainer cannot import.
Screen = Callable[[Caller, Claims], list[bool]]

_STEM = 4  # Letters, which is near enough to match a word's forms in many languages.


def overlap(headline: str, read: str) -> float:
    """The share of the headline's words that are in what the model reads of its article."""
    known, words = {each[:_STEM] for each in words_of(read)}, words_of(headline)
    return sum(each[:_STEM] in known for each in words) / max(1, len(words))


def least_overlap(
    sample: Iterable[Article], read: Callable[[Article], str], wanted: float
) -> float:
    """`wanted`, or less where that would leave out more than half of the articles."""
    if not wanted:
        return 0
    found = [overlap(each.title, read(each)) for each in sample if each.has_headline]
    return min(wanted, median(found)) if found else 0
