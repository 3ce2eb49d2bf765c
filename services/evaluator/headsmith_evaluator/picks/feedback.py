"""Turning an editor's pick, or an A/B test's winner, into training feedback."""

from collections.abc import Sequence
from typing import NamedTuple

from headsmith.v1 import evaluator_pb2 as pb
from headsmith.v1.events_pb2 import Event
from headsmith_evaluator.picks.outcomes import latest_choices
from headsmith_evaluator.times import microseconds
from headsmith_shared.text.words import fold


class Lesson(NamedTuple):
    """Feedback without its article's text, and the generations to take that from, the best first.

    A generation that has only a draft id in common with the headline is not among them, since the
    draft may have become another story.
    """

    feedback: pb.Feedback
    generation_ids: list[str]


def from_pick(article_id: str, slot: str, events: Sequence[Event]) -> Lesson | None:
    choices, generations = latest_choices(events)
    if not ((choice := choices.get(slot)) and choice.published):
        return None
    offered = {each.id: each.text for made in generations for each in made.generation.suggestions}
    seen = (offered[each] for each in choice.shown_ids if each in offered)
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
    seen_in = choice.source or choice.named
    sources = [seen_in] if seen_in else []
    if any(each.article_id for each in [choice.pick, *sources]):
        sources = [each for each in generations if each.article_id] + sources
    return Lesson(feedback, [each.generation.generation_id for each in sources])


def from_test(test: pb.TestReport, events: Sequence[Event]) -> Lesson | None:
    """The feedback from a test that has a winner.

    Only arms that differ from the winner in their headline alone count as passed over. If images
    differ and there is no such arm, the test says nothing about headlines.
    """
    if not (test.article_id and test.winner):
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
