"""Warnings about a headline that drops its story's frame: an unfinished contest, or a fiction.

Such a headline has the article's own words in the article's order, so the grader often passes it.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise, takewhile

from headsmith.v1 import generator_pb2 as pb
from headsmith_generator.analysis.article_index import ArticleIndex
from headsmith_generator.analysis.headline_match import HeadlineMatch
from headsmith_generator.analysis.phrases import Found, Phrases
from headsmith_generator.verifiers.hedges import unsupported
from headsmith_shared.text.lexicon import Language

_OPENING_SENTENCES = 3
_LONGEST_PHRASE = 6  # In words.


def dropped_frames(match: HeadlineMatch) -> Iterator[pb.Warning]:
    if sentence := _unfinished_contest(match):
        yield unsupported(match.text, "The contest does not seem to be over.", sentence)
    elif sentence := _fiction(match):
        yield unsupported(match.text, "It seems to tell a fiction as a real event.", sentence)


def _unfinished_contest(match: HeadlineMatch) -> str | None:
    """The first sentence, if it has a round still to come for a prize that the headline awards."""
    article, contests = match.article, match.language.contests
    if not _awards_a_prize(match.keys, match.language):
        return None
    if not contests.rounds.isdisjoint(match.keys) or not contests.hopes.isdisjoint(match.keys):
        return None
    if not Phrases(contests.unfinished).find(article.sentences[0]):
        return None
    if any(_awards_a_prize(keys, match.language) for keys in article.keys[:_OPENING_SENTENCES]):
        return None
    return article.sentences[0]


def _awards_a_prize(keys: Sequence[str], language: Language) -> bool:
    """As "won the County Cup" does. "Won 3-0 in the County Cup" and "won a cup tie" do not."""
    contests = language.contests
    for at, key in enumerate(keys):
        if key in contests.winning and not (at and keys[at - 1] in language.before_verbs):
            after = keys[at + 1 : at + 1 + _LONGEST_PHRASE]
            won = set(takewhile(lambda each: each not in language.links, after))
            if won & contests.prizes and not won & contests.rounds:
                return True
    return False


def _fiction(match: HeadlineMatch) -> str | None:
    """The opening's sentence that names a work, if the headline's harm is part of its plot."""
    article, fictions = match.article, match.language.fictions
    harms = [key for key in match.keys if match.language.forms(key) & fictions.harms]
    if not harms or not fictions.kept_by.isdisjoint(match.keys):
        return None
    for at, sentence in enumerate(article.sentences[:_OPENING_SENTENCES]):
        if not fictions.real_life.isdisjoint(article.keys[at]):
            return None
        if work := Phrases(fictions.works).find(sentence):
            if not _title_of(work, article, at).isdisjoint(match.keys):
                return None
            is_plot = any(
                _is_within(each, work, article, at) or _is_in_the_present(each, article)
                for each in harms
            )
            return sentence if is_plot else None
    return None


def _title_of(work: Found, article: ArticleIndex, sentence: int) -> set[str]:
    """The capitalised words that follow a phrase such as "video game"."""
    after = (each for each in article.words[sentence] if each.start >= work.end)
    title = takewhile(lambda each: each.is_capitalised, after)
    return {each.key for each in title} - article.language.function_words


def _is_within(harm: str, work: Found, article: ArticleIndex, sentence: int) -> bool:
    """As in "killed in Thursday's episode", and not in "killed in a row over a video game"."""
    language = article.language
    before = [each.key for each in article.words[sentence] if each.end <= work.start]
    links = [key for key in before[-_LONGEST_PHRASE:] if key in language.links]
    return sentence in article.sentences_having(harm) and links[-1:] == [language.fictions.within]


def _is_in_the_present(harm: str, article: ArticleIndex) -> bool:
    """A plot is told in the present tense, as in "they burn" or "is killed". News is not."""
    language, forms = article.language, article.inflections(harm)
    for at in sorted(article.sentences_having(harm)):
        for before, key in pairwise(article.keys[at]):
            if key in forms and language.is_participle(key):
                return before in language.fictions.passives
            if key in forms:
                return before in language.fictions.subjects
    return False
