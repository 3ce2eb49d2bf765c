"""Turning an editor's pick, or an A/B test's winner, into training feedback."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

from headsmith.v1 import evaluator_pb2 as pb
from headsmith.v1.events_pb2 import Event
from headsmith_evaluator.ab.figures import effective_counts
from headsmith_evaluator.picks.outcomes import latest_choices
from headsmith_evaluator.stats.posteriors import probability_best
from headsmith_evaluator.times import microseconds
from headsmith_shared.text.article import MAIN_SLOT, slot_key
from headsmith_shared.text.words import fold

_BUILT_IN_SENTENCE_SLOTS = ("social", "standfirst", "description")
_MOST_ARMS = 8  # Of one test, whose pairs grow with their square.


class Lesson(NamedTuple):
    """Feedback without its article's text, and the generations to take that from, the best first.

    A generation that has only a draft id in common with the headline is not among them, since the
    draft may have become another story.
    """

    feedback: pb.Feedback
    generation_ids: list[str]


def from_pick(
    article_id: str, slot: str, events: Sequence[Event], request: pb.ExportFeedbackRequest
) -> Lesson | None:
    """A pick in a slot that holds a sentence is no headline, and is given only if asked for."""
    choices, generations = latest_choices(events)
    sentence_slots = _sentence_slots(generations)
    if slot in sentence_slots and not request.filter.slot:
        return None
    if not ((choice := choices.get(slot)) and choice.published):
        return None
    other_kinds, offered = sentence_slots - {slot}, {}
    for made in generations:
        for suggestion in made.generation.suggestions:
            if slot_key(suggestion.slot) not in other_kinds:
                offered[suggestion.id] = suggestion.text
    seen = [offered[each] for each in choice.shown_ids if each in offered]
    # What was published in any slot was not passed over. Case is compared too, because an editor
    # who only corrects capitals has shown a preference.
    published = [each.published.split() for each in choices.values()]
    feedback = pb.Feedback(
        article_id=article_id,
        brand=choice.pick.brand,
        article_time=min((each.time for each in events), key=microseconds),
        choice_time=choice.pick.time,
        chooser=pb.CHOOSER_EDITOR,
        headline=choice.published,
        suggested=bool(choice.taken or choice.pick.editor_pick.suggestion_id),
        passed_over=[each for each in dict.fromkeys(seen) if each.split() not in published],
        slot=slot,
    )
    if request.with_choices and choice.source:
        feedback.shown[:] = seen
        feedback.taken = choice.taken.text if choice.taken else ""
        for pool in choice.source.generation.pools:
            if (slot_key(pool.slot) or MAIN_SLOT) == (slot or MAIN_SLOT):
                feedback.pool.CopyFrom(pool)
    seen_in = choice.source or choice.named
    sources = [seen_in] if seen_in else []
    if any(each.article_id for each in [choice.pick, *sources]):
        sources = [each for each in generations if each.article_id] + sources
    return Lesson(feedback, [each.generation.generation_id for each in sources])


def from_test(test: pb.TestReport, events: Sequence[Event]) -> Lesson | None:
    """The feedback from a test that has a winner.

    Only arms that differ from the winner in their headline alone count as passed over. If images
    differ and there is no such arm, the test says nothing about headlines. Nor does a test of
    sentences, such as social posts.
    """
    if not (test.article_id and test.winner) or _tests_sentences(test, events):
        return None
    [winner] = (arm for arm in test.arms if arm.arm_id == test.winner_arm_id)
    alike = (e for e in test.arms if e.image == winner.image or not test.differs_in_image)
    others = {fold(arm.headline): arm.headline for arm in alike if arm.impressions}
    passed_over = [text for words, text in others.items() if words not in ("", fold(test.winner))]
    if test.differs_in_image and not passed_over:
        return None
    feedback = pb.Feedback(
        article_id=test.article_id,
        brand=test.brand,
        article_time=min([test.decide_time, *(each.time for each in events)], key=microseconds),
        choice_time=test.decide_time,
        chooser=pb.CHOOSER_READERS,
        headline=test.winner,
        suggested=winner.suggested,
        passed_over=passed_over,
    )
    return Lesson(feedback, _generations_of_test(test, events))


def with_pairs(
    lesson: Lesson | None, test: pb.TestReport, events: Sequence[Event]
) -> Lesson | None:
    """Add what the test says of each two of its headlines, whether or not it has a winner."""
    is_sound = test.verdict in (pb.VERDICT_WINNER, pb.VERDICT_UNDECIDED)
    if not is_sound or _tests_sentences(test, events):
        return lesson
    pairs = []
    busiest = sorted(test.arms, key=lambda each: -each.compared_impressions)[:_MOST_ARMS]
    for one, other in combinations([e for e in busiest if e.compared_impressions], 2):
        is_alike = one.image == other.image or not test.differs_in_image
        if is_alike and len({fold(one.headline), fold(other.headline)} - {""}) == 2:
            chances = probability_best(*effective_counts(test, (one, other)))
            better, worse = (one, other) if chances[0] >= chances[1] else (other, one)
            pair = pb.HeadlinePair(better=better.headline, worse=worse.headline)
            pair.probability = chances.max()
            pairs.append(pair)
    if pairs and not lesson:
        feedback = pb.Feedback(
            article_id=test.article_id,
            brand=test.brand,
            article_time=min([test.update_time, *(e.time for e in events)], key=microseconds),
            choice_time=test.update_time,
            chooser=pb.CHOOSER_READERS,
        )
        lesson = Lesson(feedback, [])
    if lesson:
        lesson.feedback.pairs.extend(pairs)
    return lesson


def _sentence_slots(generations: Sequence[Event]) -> set[str]:
    """Those of the house style, at the time of any of the article's generations."""
    named = {slot_key(slot) for each in generations for slot in each.generation.sentence_slots}
    return named or set(_BUILT_IN_SENTENCE_SLOTS)


def _tests_sentences(test: pb.TestReport, events: Sequence[Event]) -> bool:
    """Whether an arm was suggested or picked as a sentence, and never as a headline."""
    choices, generations = latest_choices(events)
    texts = [(slot, choice.published) for slot, choice in choices.items()]
    for made in generations:
        texts += [(slot_key(each.slot), each.text) for each in made.generation.suggestions]
    sentence_slots = _sentence_slots(generations)
    sentences = {fold(text) for slot, text in texts if text and slot in sentence_slots}
    sentences -= {fold(text) for slot, text in texts if slot not in sentence_slots}
    return any(fold(arm.headline) in sentences for arm in test.arms)


def _generations_of_test(test: pb.TestReport, events: Sequence[Event]) -> list[str]:
    """Those that name the article, and then those that a pick or an arm ties to it."""
    _, generations = latest_choices(events)
    picked = {each.editor_pick.generation_id for each in events if each.article_id}
    shown = {fold(arm.headline) for arm in test.arms}
    named, tied = [], []
    for event in generations:
        generation = event.generation
        offered = {fold(each.text) for each in generation.suggestions}
        if event.article_id:
            named.append(generation.generation_id)
        elif generation.generation_id in picked or offered & shown:
            tied.append(generation.generation_id)
    return named + tied
