"""Whether a number is the size of a change ("cut by 5%") or where it ends ("cut to 5%")."""

from collections.abc import Sequence
from enum import Enum

from headsmith_generator.analysis.headline_match import HeadlineMatch
from headsmith_generator.analysis.quantities import Number
from headsmith_shared.text.lexicon import Language
from headsmith_shared.text.word_spans import Word

_REACH = 10  # The most words between a number and the word for its change.
_MOST_QUALIFIERS = 3  # As in "by as much as 5%".


class Role(Enum):
    """What a number says of a change."""

    SIZE = "the size of a change"
    RESULT = "the level after a change"


def other_role(match: HeadlineMatch, number: Number) -> Role | None:
    """The role of a headline's number in the article, if it never has the headline's role there."""
    article, language = match.article, match.language
    ours = _role_of(number, match.words, language)
    if ours is None:
        return None
    other = None
    for at, backing in article.numbers.backing(number):
        words = article.words[at]
        theirs = _role_of(backing, words, language)
        if theirs == ours:
            return None
        if theirs is None:
            if ours == Role.SIZE and _precedes_a_change(backing, words, language):
                return None
            continue
        result, size = _keys_around(backing, words), _keys_around(number, match.words)
        if ours == Role.RESULT:
            result, size = size, result
        # If inflation rose to 5%, then prices rose by 5%.
        if language.changes.rates.intersection(result).difference(size):
            return None
        other = theirs
    return other


def _is_change(key: str, language: Language) -> bool:
    return key in language.changes.words or language.lemma(key) in language.changes.words


def _precedes_a_change(number: Number, words: Sequence[Word], language: Language) -> bool:
    """As in "a 5% rise" and "a 5 per cent pay rise"."""
    following = words[number.last + 1 : number.last + 5]
    return any(_is_change(word.key, language) for word in following)


def _role_of(number: Number, words: Sequence[Word], language: Language) -> Role | None:
    changes, around = language.changes, _keys_around(number, words)
    if number.is_year or not any(_is_change(key, language) for key in around):
        return None
    before = words[max(0, number.first - _MOST_QUALIFIERS - 3) : number.first]
    keys = ["", "", ""] + [word.key for word in before]
    while keys[-1] in changes.qualifiers:
        keys.pop()
        before = before[:-1]
    if " ".join(keys[-2:]) in changes.limits:  # "Up to 5%" is a size only after "by".
        return Role.SIZE if keys[-3] in changes.by else None
    if keys[-1] in changes.by:
        return Role.SIZE
    if keys[-1] in changes.to:
        # "By 3 to 5%" is a range, where "by 3% to 5%" gives the size and then the result.
        is_range = (
            keys[-3] in changes.by
            and before[-2].is_figure
            and before[-2].end + 1 == before[-1].start
        )
        return None if is_range else Role.RESULT
    if number.unit in ("%", "points") and _is_change(keys[-1], language):  # "Rose 5%".
        return Role.SIZE
    return None


def _keys_around(number: Number, words: Sequence[Word]) -> list[str]:
    return [word.key for word in words[max(0, number.first - _REACH) : number.last + _REACH + 1]]
