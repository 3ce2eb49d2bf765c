"""Warnings about the numbers, names and quotes that a headline has and its article lacks."""

from collections.abc import Iterator
from itertools import chain, islice

import regex

from headsmith.v1 import generator_pb2 as pb
from headsmith_generator.analysis.changes import other_role
from headsmith_generator.analysis.headline_match import HeadlineMatch
from headsmith_generator.analysis.right_numbers import RightNumbers, is_idiom
from headsmith_generator.analysis.spans import warning
from headsmith_shared.errors import shorten
from headsmith_shared.text.word_spans import QUOTE, Word

_MOST_PLACES = 50  # At which a quote is looked for. No real article needs more.
_SLACK = 2  # Words that a quote may leave out between two that it keeps.
_QUOTED_CHARACTERS = 240
_AFTER_A_NUMBER = 60  # Characters that a quotation should keep, to show what is counted.
# A text of so many words is a sentence, such as a standfirst. With a full stop, fewer will do.
_SENTENCE_WORDS, _STOPPED_SENTENCE_WORDS = 20, 15
_NEAR = 3  # Words. In a sentence, a word may come again further on than this.
_LOOP = 4  # Words in a row, which no sentence has twice.
_SCORE = regex.compile(r"(?<![\w.,:/\-–\p{Sc}])(\d{1,3})[-–](\d{1,3})(?![\w%\-–]|[.,:]\d)")


def fact_warnings(match: HeadlineMatch) -> list[pb.Warning]:
    checks = (_numbers, _scores, _words, _quotes, _repetitions)
    return [each for check in checks for each in check(match)]


def _numbers(match: HeadlineMatch) -> Iterator[pb.Warning]:
    right_numbers = RightNumbers(match)
    for number in match.numbers.values():
        if is_idiom(number, match.words, match.language):
            continue
        if not match.sentences_with[number.first]:
            message = "The article does not give the number {}."
            right = right_numbers.in_place_of(number)
        elif role := other_role(match, number):
            message = f"The article gives {{}} as {role.value}."
            right = right_numbers.in_another_role(number)
        else:
            continue
        if right:
            message += _to_read(match, right.sentence, right.end)
        first = match.words[number.first]
        start = first.start - (
            number.unit != "" and match.text[: first.start].endswith(number.unit)
        )
        end = match.words[number.last + number.measure_words].end
        end += match.text.startswith("%", end)
        yield warning(pb.WARNING_KIND_NUMBER, match.text, start, end, message)


def _scores(match: HeadlineMatch) -> Iterator[pb.Warning]:
    """A score or a vote must be the article's, either way round, and not just its digits."""
    starts, right_numbers = [word.start for word in match.words], RightNumbers(match)
    for score in _SCORE.finditer(match.text):
        if not {score.start(1), score.start(2)} <= set(starts):  # As in "Game 7 102-99".
            continue
        one, other = (match.sentences_with[starts.index(score.start(n))] for n in (1, 2))
        scores = {at: _SCORE.findall(match.article.sentences[at]) for at in one | other}
        # A sentence with no score may give the two in words, as in "by three goals to one".
        is_given = any(
            not scores[at] or sorted(score.groups()) in map(sorted, scores[at])
            for at in one & other
        )
        if one and other and any(scores.values()) and not is_given:
            message = "The article does not give the score {}."
            at = right_numbers.likest(each for each in scores if scores[each])
            [right, *_] = _SCORE.finditer(match.article.sentences[at])
            message += _to_read(match, at, right.end())
            yield warning(pb.WARNING_KIND_NUMBER, match.text, *score.span(), message)


def _to_read(match: HeadlineMatch, at: int, number_end: int) -> str:
    """Quote a sentence of the article. A long one is cut so that its number stays."""
    sentence = match.article.sentences[at]
    excess = min(number_end + _AFTER_A_NUMBER, len(sentence)) - _QUOTED_CHARACTERS
    if excess > 0:
        space = sentence.find(" ", excess, excess + _AFTER_A_NUMBER)
        sentence = "…" + sentence[max(excess, space) + 1 :]
    return f" Read: “{shorten(sentence, _QUOTED_CHARACTERS)}”"


def _words(match: HeadlineMatch) -> Iterator[pb.Warning]:
    language, names = match.language, list[list[Word]]()
    for at, word in enumerate(match.words):
        if match.sentences_with[at] or at in match.in_numbers:
            continue
        if match.is_name(word):
            if names and match.text[names[-1][-1].end : word.start] in (" ", "-"):
                names[-1].append(word)
            else:
                names.append([word])
        elif (
            language.has_dictionary
            and len(word.key) > 2
            and not (language.is_known(word.key) or match.is_derived(word.key))
        ):
            message = "“{}” is neither in the article nor an ordinary word."
            yield warning(pb.WARNING_KIND_UNKNOWN_WORD, match.text, word.start, word.end, message)
    for name in names:
        yield warning(
            pb.WARNING_KIND_NAME,
            match.text,
            name[0].start,
            name[-1].end,
            "The article does not name {}.",
        )


def _quotes(match: HeadlineMatch) -> Iterator[pb.Warning]:
    for quote in QUOTE.finditer(match.text):
        start, end = quote.span("said")
        keys = [word.key for word in match.words if start <= word.start < end]
        before = (word.key for word in match.words if word.start < start)
        is_negated = not match.language.negations.isdisjoint(chain(before, keys[:1]))
        if keys and not _is_said(keys, is_negated, match):
            yield warning(
                pb.WARNING_KIND_QUOTE,
                match.text,
                start,
                end,
                "The article does not have the words “{}”.",
            )


def _is_said(keys: list[str], is_negated: bool, match: HeadlineMatch) -> bool:
    """Headlines drop small words from a quote and change its tense, but may not drop a "not"."""
    article, language = match.article, match.language
    keys = [key for key in keys if key not in language.function_words] or keys
    with_the_last = article.sentences_having(keys[-1])
    starts = sorted(
        at for at in article.sentences_having(keys[0]) if not with_the_last.isdisjoint((at, at + 1))
    )
    for at in starts[:_MOST_PLACES]:
        own = [key for each in article.keys[at : at + 2] for key in each]
        if not language.function_words.issuperset(keys):
            own = [key for key in own if key not in language.function_words]
        openings = (
            index
            for index, key in enumerate(own)
            if article.same(key, keys[0])
            and (is_negated or language.negations.isdisjoint(own[max(0, index - _SLACK) : index]))
        )
        ends = set(islice(openings, _MOST_PLACES))
        for key in keys[1:]:
            ends = {
                index
                for end in ends
                for index in range(end + 1, min(end + 2 + _SLACK, len(own)))
                if article.same(own[index], key)
                and language.negations.isdisjoint(own[end + 1 : index])
            }
        if ends:
            return True
    return False


def _repetitions(match: HeadlineMatch) -> Iterator[pb.Warning]:
    last_at: dict[str, int] = {}
    keys = match.keys
    is_sentence = len(keys) >= (
        _STOPPED_SENTENCE_WORDS if match.text.rstrip(" \"'”’»").endswith(".") else _SENTENCE_WORDS
    )
    for at, word in enumerate(match.words):
        before, last_at[word.key] = last_at.get(word.key), at
        if before is None or at in match.in_numbers or len(word.key) < 2:
            continue
        if is_sentence and at - before > _NEAR and not _is_loop(keys, before, at):
            continue
        between = match.text[match.words[before].end : word.start]
        if between != " " and (
            not match.language.is_content(word.key) or _is_rhetoric(match, before, at, between)
        ):
            continue
        if not match.article.sentences_having_phrase(keys[before : at + 1]):  # As with "Bora Bora".
            yield warning(
                pb.WARNING_KIND_REPETITION, match.text, word.start, word.end, "“{}” is repeated."
            )


def _is_loop(keys: list[str], one: int, other: int) -> bool:
    """Whether the words that follow are repeated too."""
    return keys[one : one + _LOOP] == keys[other : other + _LOOP]


def _is_rhetoric(match: HeadlineMatch, one: int, other: int, between: str) -> bool:
    """As in "face to face", in two sentences, or in two names such as North and South Korea."""
    if (
        between == "-"
        or between.strip(" -") in match.language.idiom_links
        or regex.search(r"\p{Ll}[.?!] ", between)
    ):
        return True
    words = match.words
    if not (one and words[one].is_capitalised and words[other].is_capitalised):
        return False
    pairs = {
        (words[at - 1].key, words[at].key) for at in (one, other) if words[at - 1].is_capitalised
    }
    return sum(match.article.has_pair(*each) for each in pairs) == 2
