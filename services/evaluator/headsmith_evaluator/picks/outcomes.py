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
from headsmith_shared.text.article import MAIN_SLOT, slot_key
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
    NOT_ASKED = "not_asked"  # The article had suggestions, but none for this slot.
    # A version of the editor's own headline is neither the model's work alone nor theirs.
    VERSION_TAKEN = "version_taken"
    VERSION_NOT_TAKEN = "version_not_taken"


class PickSummary(NamedTuple):
    """One article's outcome in one slot, as a row of the `articles` table."""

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
    slot: str = ""

    @property
    def group(self) -> tuple[date, str, str, str]:
        """The key of the tally that it counts in."""
        return self.day, self.brand, self.model_version, self.slot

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
    named: Event | None  # The generation that it names or else the latest, whatever its slots.

    @property
    def slot(self) -> str:
        named = self.pick.editor_pick.slot or (self.taken and self.taken.slot)
        slots = _slots(self.source) if self.source else [""]
        return slot_key(named or (MAIN_SLOT if MAIN_SLOT in slots else slots[0]))

    @property
    def published(self) -> str:
        offered = self.taken.text if self.taken else ""
        return _normalised(self.pick.editor_pick.published_headline) or _normalised(offered)

    @property
    def shown_ids(self) -> list[str]:
        offered = _offered(self.source, self.slot) if self.source else ()
        return list(self.pick.editor_pick.shown_suggestion_ids) or [each.id for each in offered]


def is_editorial(event: Event) -> bool:
    """Whether the event is a generation that an editor requested, rather than an evaluation run."""
    purposes = (PURPOSE_UNSPECIFIED, PURPOSE_EDITORIAL)
    return event.HasField("generation") and event.generation.purpose in purposes


def summarise_picks(events: Sequence[Event]) -> list[PickSummary]:
    """Summarise one article's events, for each slot that was asked for or picked."""
    choices, generations = latest_choices(events)
    by_slot = {slot: _summarise_choice(choice, generations) for slot, choice in choices.items()}
    for event in sorted(generations, key=lambda e: (_has_versions(e), not e.generation.slots)):
        outcome = Outcome.VERSION_NOT_TAKEN if _has_versions(event) else Outcome.UNREPORTED
        for slot in _slots(event):
            if not any(_is_one_slot(slot, each) for each in by_slot):
                by_slot[slot] = _base_summary(event, outcome)
    if (
        len(by_slot) > 1 and "" not in choices
    ):  # Suggestions for no slot await no pick of their own.
        by_slot.pop("", None)
    return [summary._replace(slot=slot) for slot, summary in by_slot.items()]


def latest_choices(events: Sequence[Event]) -> tuple[dict[str, Choice], list[Event]]:
    """The article's latest pick in each slot, and its editorial generations, the latest first."""
    generations, picks, measurements = [], [], set()
    for event in sorted(events, key=lambda each: (microseconds(each.time), each.id), reverse=True):
        if event.HasField("editor_pick"):
            picks.append(event)
        elif is_editorial(event):
            generations.append(event)
        else:
            measurements.add(event.generation.generation_id)
    choices: dict[str, Choice] = {}
    has_slots = any(each.generation.slots for each in generations)
    for pick in picks:
        named = slot_key(pick.editor_pick.slot)
        is_replaced = named in choices and (named or not has_slots)
        if not is_replaced and pick.editor_pick.generation_id not in measurements:
            wanted = pick.editor_pick.generation_id
            its = (each for each in generations if wanted in ("", each.generation.generation_id))
            choice = Choice(pick, *_source(pick.editor_pick, generations), next(its, None))
            if not any(_is_one_slot(choice.slot, each) for each in choices):
                choices[choice.slot] = choice
    return choices, generations


def _summarise_choice(choice: Choice, generations: list[Event]) -> PickSummary:
    if choice.source and _has_versions(choice.source):
        return _summarise_versions(choice, choice.source, generations)
    (pick, source, taken, named), shown = choice, choice.shown_ids
    has_arrived = named and not pick.editor_pick.suggestion_id
    otherwise = Outcome.NOT_ASKED if has_arrived else Outcome.WITHOUT_GENERATION
    summary = _base_summary(source or pick, Outcome.REJECTED if source else otherwise)
    summary = summary._replace(headline=choice.published, picked_at=microseconds(pick.time))
    summary = summary._replace(shown=len(shown) if source else 0)
    if taken:
        change = Levenshtein.normalized_distance(_normalised(taken.text), choice.published)
        summary = summary._replace(
            outcome=Outcome.EDITED if change else Outcome.AS_OFFERED,
            position=shown.index(taken.id) + 1 if taken.id in shown else 0,
            change=round(change * MILLIONTHS),
        )
    return summary


def _summarise_versions(choice: Choice, source: Event, generations: list[Event]) -> PickSummary:
    """An editor who takes no version has still rejected the model's own suggestions, if any."""
    outcome, shown = Outcome.VERSION_TAKEN, 0
    if not choice.taken:
        outcome = Outcome.VERSION_NOT_TAKEN
        for event in generations:
            is_for_slot = any(_is_one_slot(choice.slot, each) for each in _slots(event))
            if is_for_slot and not _has_versions(event):
                source, outcome, shown = event, Outcome.REJECTED, len(_offered(event, choice.slot))
                break
    summary = _base_summary(source, outcome)
    picked_at = microseconds(choice.pick.time)
    return summary._replace(shown=shown, headline=choice.published, picked_at=picked_at)


def _has_versions(event: Event) -> bool:
    return event.generation.has_headline


def _source(pick: EditorPick, generations: list[Event]) -> tuple[Event | None, Suggestion | None]:
    """The generation that a pick refers to, and the suggestion that was taken.

    `generations` must be sorted with the latest first.
    """
    named = [each for each in generations if each.generation.generation_id == pick.generation_id]
    slot = slot_key(pick.slot)
    # An editor may retype or paste a suggestion, and the CMS then knows only the text.
    words = "" if pick.suggestion_id else fold(pick.published_headline)
    for event in named + generations:
        for each in _offered(event, slot if words else ""):
            if words and fold(each.text) == words:
                return event, each
            if pick.suggestion_id and each.id == pick.suggestion_id:
                return event, each
    if pick.suggestion_id:
        return None, None
    if pick.generation_id:
        seen = [each for each in named if not slot or {slot, ""}.intersection(_slots(each))]
    else:
        wanted = {MAIN_SLOT, ""} if slot in (MAIN_SLOT, "") else {slot}
        seen = [each for each in generations if wanted.intersection(_slots(each))]
        seen += [] if slot else generations
    return next(iter(seen), None), None


def _is_one_slot(one: str, other: str) -> bool:
    return (one or MAIN_SLOT) == (other or MAIN_SLOT)


def _slots(event: Event) -> list[str]:
    return list(map(slot_key, event.generation.slots)) or [""]


def _offered(event: Event, slot: str) -> list[Suggestion]:
    """A generation's suggestions for a slot. Having no slot, on either side, matches any."""
    return [e for e in event.generation.suggestions if not slot or slot_key(e.slot) in (slot, "")]


def _base_summary(event: Event, outcome: Outcome) -> PickSummary:
    version, trial = event.generation.model_version, event.generation.trial
    rivals = {
        trial.current: f"candidate {trial.candidate}",
        trial.candidate: f"current {trial.current}",
    }
    rival = rivals.get(version, "") if trial.current and trial.candidate else ""
    return PickSummary(day_of(event.time), event.brand, version, outcome, rival=rival)


def _normalised(headline: str) -> str:
    return " ".join(normalize("NFC", headline).split())
