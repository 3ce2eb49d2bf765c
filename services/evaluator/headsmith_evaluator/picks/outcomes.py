"""Working out from an article's events what the editor did with its suggestions."""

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
# Edit distances are stored as integers, so that tallies can be adjusted exactly.
MILLIONTHS = 1_000_000


class Outcome(StrEnum):
    """What an editor did with an article's suggestions."""

    AS_OFFERED = "as_offered"
    EDITED = "edited"
    REJECTED = "rejected"
    UNREPORTED = "unreported"
    WITHOUT_GENERATION = "without_generation"


class PickSummary(NamedTuple):
    """One article's outcome, as a row of the `articles` table."""

    day: date
    brand: str
    model_version: str
    outcome: str
    shown: int = 0  # How many suggestions the editor saw, if a pick was reported.
    position: int = 0  # The position of the suggestion that was taken, counted from 1.
    change: int = 0  # The normalised edit distance to the published headline, in millionths.
    headline: str = ""
    picked_at: int | None = None
    rival: str = ""  # In a trial, the other model's role, a space, and its version.

    def add_to(self, tally: Counter[str], sign: int) -> None:
        """Add this article to a tally if `sign` is 1, or take it out again if `sign` is -1."""
        counts = {self.outcome: 1}
        if self.shown:
            counts[f"shown.{self.shown}"] = 1
        if self.position:
            counts[f"{self.outcome}.{self.position}"] = 1
        if self.outcome == Outcome.EDITED:
            counts |= {"change": self.change, "change_squared": self.change**2}
            counts[f"band.{bisect_right(CHANGE_BANDS, self.change / MILLIONTHS)}"] = 1
        for name, count in counts.items():
            tally[name] += sign * count
            if self.rival:
                tally[f"{self.rival} {name}"] += sign * count


class Choice(NamedTuple):
    """An editor's pick, joined to the generation and the suggestion that it refers to."""

    pick: Event
    source: Event | None  # The generation that was picked from, if it has arrived.
    taken: Suggestion | None

    @property
    def published(self) -> str:
        offered = self.taken.text if self.taken else ""
        return _normalised(self.pick.editor_pick.published_headline) or _normalised(offered)

    @property
    def shown_ids(self) -> list[str]:
        offered = self.source.generation.suggestions if self.source else ()
        return list(self.pick.editor_pick.shown_suggestion_ids) or [each.id for each in offered]


def is_editorial(event: Event) -> bool:
    """Whether the event is a generation that an editor requested, rather than an evaluation run."""
    purposes = (PURPOSE_UNSPECIFIED, PURPOSE_EDITORIAL)
    return event.HasField("generation") and event.generation.purpose in purposes


def summarise_picks(events: Sequence[Event]) -> PickSummary | None:
    """Summarise one article's events. Returns None if no editor requested or picked a headline."""
    choice, generations = latest_choice(events)
    if choice:
        return _summarise_choice(choice)
    return _base_summary(generations[0], Outcome.UNREPORTED) if generations else None


def latest_choice(events: Sequence[Event]) -> tuple[Choice | None, list[Event]]:
    """The article's latest pick, and its editorial generations from the latest to the earliest."""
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
            return Choice(pick, *_source(pick.editor_pick, generations)), generations
    return None, generations


def _summarise_choice(choice: Choice) -> PickSummary:
    (pick, source, taken), shown = choice, choice.shown_ids
    outcome = Outcome.REJECTED if source else Outcome.WITHOUT_GENERATION
    summary = _base_summary(source or pick, outcome)
    summary = summary._replace(headline=choice.published, picked_at=microseconds(pick.time))
    if source:
        summary = summary._replace(brand=summary.brand or pick.brand.casefold(), shown=len(shown))
    if taken:
        change = Levenshtein.normalized_distance(_normalised(taken.text), choice.published)
        summary = summary._replace(
            outcome=Outcome.EDITED if change else Outcome.AS_OFFERED,
            position=shown.index(taken.id) + 1 if taken.id in shown else 0,
            change=round(change * MILLIONTHS),
        )
    return summary


def _source(pick: EditorPick, generations: list[Event]) -> tuple[Event | None, Suggestion | None]:
    """The generation that a pick refers to, and the suggestion that was taken.

    `generations` must be sorted with the latest first.
    """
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


def _base_summary(event: Event, outcome: Outcome) -> PickSummary:
    version, trial = event.generation.model_version, event.generation.trial
    rivals = {
        trial.current: f"candidate {trial.candidate}",
        trial.candidate: f"current {trial.current}",
    }
    rival = rivals.get(version, "") if trial.current and trial.candidate else ""
    return PickSummary(day_of(event.time), event.brand.casefold(), version, outcome, rival=rival)


def _normalised(headline: str) -> str:
    return " ".join(normalize("NFC", headline).split())
