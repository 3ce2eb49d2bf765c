"""What became of one article's suggestions."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from datetime import date
from enum import StrEnum
from typing import NamedTuple
from unicodedata import normalize

from rapidfuzz.distance import Levenshtein

from headsmith.v1.events_pb2 import EditorPick, Event
from headsmith.v1.generator_pb2 import PURPOSE_EDITORIAL, PURPOSE_UNSPECIFIED, Suggestion
from headsmith_evaluator.times import day_of, microseconds
from headsmith_shared.text.words import fold

CHANGE_BANDS = (0.1, 0.25, 0.5)
MILLIONTHS = 1_000_000  # Changes are whole numbers, so that adding and removing them is exact.


class Outcome(StrEnum):
    AS_OFFERED = "as_offered"
    EDITED = "edited"
    REJECTED = "rejected"
    UNREPORTED = "unreported"
    WITHOUT_GENERATION = "without_generation"


class Judgement(NamedTuple):
    day: date
    brand: str
    model_version: str
    outcome: str
    shown: int = 0  # Suggestions that the editor saw, if a pick was reported.
    position: int = 0  # Of the one taken, from 1.
    change: int = 0  # In millionths.
    headline: str = ""
    picked_at: int | None = None

    def add_to(self, tally: Counter[str], sign: int) -> None:
        tally[self.outcome] += sign
        if self.shown:
            tally[f"shown.{self.shown}"] += sign
        if self.position:
            tally[f"{self.outcome}.{self.position}"] += sign
        if self.outcome == Outcome.EDITED:
            tally["change"] += sign * self.change
            tally["change_squared"] += sign * self.change**2
            tally[f"band.{bisect_right(CHANGE_BANDS, self.change / MILLIONTHS)}"] += sign


def is_editorial(event: Event) -> bool:
    return event.generation.purpose in (PURPOSE_UNSPECIFIED, PURPOSE_EDITORIAL)


def judge(events: Sequence[Event]) -> Judgement | None:
    """None if no editor asked about the article."""
    generations, picks, measurements = [], [], set()
    for event in sorted(events, key=lambda each: (microseconds(each.time), each.id), reverse=True):
        if event.HasField("editor_pick"):
            picks.append(event)
        elif is_editorial(event):
            generations.append(event)
        else:
            measurements.add(event.generation.generation_id)
    for pick in picks:
        if pick.editor_pick.generation_id not in measurements:
            return _judge_pick(pick, generations)
    return _about(generations[0], Outcome.UNREPORTED) if generations else None


def _judge_pick(event: Event, generations: list[Event]) -> Judgement:
    pick, picked_at = event.editor_pick, microseconds(event.time)
    published = _as_read(pick.published_headline)
    source, taken = _source(pick, generations)
    if source is None:
        return _about(event, Outcome.WITHOUT_GENERATION)._replace(
            headline=published, picked_at=picked_at
        )
    shown = list(pick.shown_suggestion_ids) or [each.id for each in source.generation.suggestions]
    outcome, position, change = Outcome.REJECTED, 0, 0.0
    if taken:
        offered = _as_read(taken.text)
        published = published or offered
        change = Levenshtein.normalized_distance(offered, published)
        outcome = Outcome.EDITED if change else Outcome.AS_OFFERED
        position = shown.index(taken.id) + 1 if taken.id in shown else 0
    return Judgement(
        day_of(source.time),
        (source.brand or event.brand).casefold(),
        source.generation.model_version,
        outcome,
        len(shown),
        position,
        round(change * MILLIONTHS),
        published,
        picked_at,
    )


def _source(pick: EditorPick, generations: list[Event]) -> tuple[Event | None, Suggestion | None]:
    """The generation that a pick is about, and the suggestion taken. The latest come first."""
    named = [each for each in generations if each.generation.generation_id == pick.generation_id]
    # An editor may retype or paste a suggestion, and the CMS then knows only the text.
    words = "" if pick.suggestion_id else fold(pick.published_headline)
    for event in named + generations if pick.suggestion_id or words else ():
        for each in event.generation.suggestions:
            if fold(each.text) == words if words else each.id == pick.suggestion_id:
                return event, each
    if pick.suggestion_id:
        return None, None
    return next(iter(named if pick.generation_id else generations), None), None


def _about(event: Event, outcome: Outcome) -> Judgement:
    version = event.generation.model_version
    return Judgement(day_of(event.time), event.brand.casefold(), version, outcome)


def _as_read(headline: str) -> str:
    return " ".join(normalize("NFC", headline).split())
