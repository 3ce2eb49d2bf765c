"""Every kind of feedback as one thing: a choice among some headlines."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from headsmith.v1 import evaluator_pb2 as pb
from headsmith.v1.events_pb2 import Pool
from headsmith_evaluator.scoring.overlap import rouge_l
from headsmith_generator.choosing.features import manner_of
from headsmith_generator.choosing.pools import features_of
from headsmith_shared.text.language import likeliest_language
from headsmith_shared.text.lexicon import language_of
from headsmith_shared.text.words import fold, words_of

_CLOSER = 10  # Points of ROUGE-L by which a headline is e times as likely to be the desk's choice.
_MANNER_WEIGHT = 0.05  # A desk's own headline differs from ours in more than its manner.


class Choice(NamedTuple):
    """Some headlines, and which of them was chosen."""

    features: Sequence[Mapping[str, float]]
    points: Sequence[float]  # In the ranking. All are 0 if any is not known.
    chosen: Sequence[float]  # The chance of each. They add up to 1.
    weight: float = 1
    is_on_screen: bool = False  # They stood in this order, from the top.
    is_a_guess: bool = False  # Nobody chose. The chances come from the published headline.


def choices_of(feedback: pb.Feedback) -> Iterator[Choice]:
    pool, published = feedback.pool, feedback.headline
    if shown := shown_entries(feedback):
        texts = [pool.entries[at].text for at in shown]
        chosen = [float(each == feedback.taken) for each in texts]
        yield among(pool, shown, chosen)._replace(is_on_screen=True)
    if feedback.taken and fold(feedback.taken) != fold(published):
        yield _by_manner([published, feedback.taken], pool.language, _MANNER_WEIGHT)
    elif published and pool.entries and not feedback.taken:
        texts = [each.text for each in pool.entries]
        closeness = np.array([rouge_l(words_of(each), words_of(published)) for each in texts])
        chances = np.exp(closeness / _CLOSER)
        yield among(pool, range(len(texts)), chances / chances.sum())._replace(is_a_guess=True)
        yield _by_manner([published, *texts], pool.language, _MANNER_WEIGHT)
    yield from _of_tests(feedback)


def shown_entries(feedback: pb.Feedback) -> list[int]:
    """The pool's entries that an editor chose among, from the top. Empty if they took none."""
    numbers = _numbers(feedback.pool)
    shown = [each for each in dict.fromkeys(feedback.shown) if each in numbers]
    return [numbers[each] for each in shown] if feedback.taken in shown and shown[1:] else []


def among(pool: Pool, numbers: Sequence[int], chosen: Sequence[float] = ()) -> Choice:
    entries = [pool.entries[at] for at in numbers]
    features = [features_of(each, pool) for each in entries]
    return Choice(features, [each.points for each in entries], chosen)


def _of_tests(feedback: pb.Feedback) -> Iterator[Choice]:
    """A pair counts by how sure its order is, so a test with little traffic teaches little."""
    if not feedback.pairs:
        return
    pool, numbers = feedback.pool, _numbers(feedback.pool)
    arms = {text for each in feedback.pairs for text in (each.better, each.worse)}
    language = pool.language or likeliest_language(" ".join(sorted(arms)))
    for pair in feedback.pairs:
        weight = (2 * pair.probability - 1) / max(1, len(arms) - 1)
        if pair.better in numbers and pair.worse in numbers:
            both = [numbers[pair.better], numbers[pair.worse]]
            yield among(pool, both, (1, 0))._replace(weight=weight)
        else:
            yield _by_manner([pair.better, pair.worse], language, weight)


def _by_manner(headlines: list[str], language: str, weight: float) -> Choice:
    """The first was chosen. Only their words are known, since no grader has read it."""
    features = [manner_of(each, language_of(language)) for each in headlines]
    return Choice(features, [0] * len(headlines), [1] + [0] * len(headlines[1:]), weight)


def _numbers(pool: Pool) -> dict[str, int]:
    return {each.text: at for at, each in enumerate(pool.entries)}
