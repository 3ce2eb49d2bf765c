"""The records of a retrain: the round in progress, and the verdicts of finished rounds."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal, Self

from pydantic import BaseModel

from headsmith_evaluator.retraining.gate import Check, Finding
from headsmith_evaluator.retraining.refusals import VERDICTS
from headsmith_shared.errors import HeadsmithError
from headsmith_shared.model_store.deletions import ArticleName, Deletions
from headsmith_shared.model_store.pointers import Pointers
from headsmith_shared.model_store.store import ModelStore

ID_FORMAT = "%Y%m%dT%H%M%S%f"


class Round(BaseModel):
    """A round's id, settings and data counts, saved so that a rerun resumes with the same data."""

    format_version: Literal[1] = 1
    id: str
    brand: str = ""  # Empty for the default model.
    serves: list[str] = []  # The brands that are known to get the default model.
    current: str
    settings: dict[str, Any]
    through: datetime  # The time of its newest data.
    counts: dict[str, int]

    @property
    def began(self) -> datetime:
        """Its id is that time."""
        with suppress(ValueError):
            return datetime.strptime(self.id, ID_FORMAT).replace(tzinfo=UTC)
        return self.through


class Example(BaseModel):
    """One test article's published headline, beside both models' suggestions for it."""

    published: str
    current: list[str]
    challenger: list[str]
    article: ArticleName | None = None  # Verdicts of releases up to 080b0d9 do not name it.


class Verdict(Round):
    """A finished round: whether the challenger passed the gate, and the checks that decided it."""

    challenger: str
    passed: bool
    finding: Finding | None = None  # The first release's verdicts have none.
    articles_needed: int | None = None  # About how many test articles would settle it.
    share: float | None
    last_change: datetime  # When the store's pointers had last changed, at the time of the verdict.
    reasons: list[str]
    checks: list[Check]
    examples: list[Example]
    likes: list[str] = []  # What a taste has learnt, in words.

    @property
    def result(self) -> str:
        return self.finding or ("passed" if self.passed else "failed")

    @property
    def new_articles_needed(self) -> int | None:
        """About how many a round would need in all, since it tests on only some. Two digits."""
        if not self.articles_needed:
            return None
        needed = math.ceil(self.articles_needed * self.counts["new"] / self.counts["test"])
        step: int = 10 ** max(0, len(str(needed)) - 2)
        return math.ceil(needed / step) * step

    def without(self, deletions: Deletions) -> Self:
        """The verdict with no example that is, or may be, of a deleted article."""
        examples = []
        for each in self.examples:
            if each.article:
                is_deleted = deletions.covers(each.article)
            else:
                is_deleted = deletions.may_cover_one_of(self.brand)
            if not is_deleted:
                examples.append(each)
        return self.model_copy(update={"examples": examples})

    def applied_to(self, now: Pointers, default: str | None = None) -> Pointers:
        """Return the pointers with this verdict applied, or `now` itself if it does not apply.

        A verdict expires at the next change of the pointers, so it can never undo a rollback.
        `default` is the version that a brand with none of its own is served.
        """
        is_unchanged = now.time == self.last_change or not now.change
        if not (self.passed and is_unchanged and (now.current or default) == self.current):
            return now
        if self.share:
            return now.on_trial(self.challenger, self.share)
        return now.promoted(self.challenger)

    def outcome(self, promoted: bool) -> Literal["promoted", "candidate", "refused", "overtaken"]:
        if not promoted:
            return "overtaken" if self.passed else "refused"
        return "candidate" if self.share else "promoted"


@dataclass(frozen=True)
class VerdictLog:
    """Keeps verdicts in the model store, so that they outlast the machine that reached them.

    It lists those of all brands, and promotes for the brand of its `store`.
    """

    store: ModelStore

    def verdicts(self, report: Callable[[str], None] = lambda _: None) -> list[Verdict]:
        """Oldest first. One that is damaged is reported and left out."""
        found = []
        for name in (each for each in self.store.names_in(VERDICTS) if each.endswith(".json")):
            try:
                found.append(self.store.read(f"{VERDICTS}/{name}", Verdict))
            except HeadsmithError as error:
                report(f"passing over {error}")
        return found

    def path_of(self, round_id: str) -> str:
        return f"{self.store}/{VERDICTS}/{round_id}.json"

    def write(self, verdict: Verdict) -> None:
        with self.store.editing(VERDICTS):
            self.store.write(f"{VERDICTS}/{verdict.id}.json", verdict)

    def erase_examples(self, deletions: Deletions, report: Callable[[str], None]) -> None:
        """Rewrite the verdicts that quote a deleted article. If none does, it only reads."""
        quoting = [each for each in self.verdicts(report) if each.without(deletions) != each]
        if quoting or self.store.has_partial_files(VERDICTS):
            with self.store.editing(VERDICTS):
                for each in quoting:
                    name = f"{VERDICTS}/{each.id}.json"
                    # It is read again, or this could undo another process's erasure.
                    self.store.write(name, self.store.read(name, Verdict).without(deletions))

    def is_pending(self, verdict: Verdict) -> bool:
        """Whether the challenger passed, but the round died before promoting it."""
        now = self.store.pointers()
        applies = verdict.applied_to(now, self.store.current()) is not now
        return applies and verdict.challenger in self.store.ids()

    def promote(self, verdict: Verdict) -> bool:
        """Apply the verdict, and return whether the challenger is now current, or the candidate."""
        now = self.store.promote(
            verdict.challenger,
            lambda now: verdict.applied_to(now, self.store.current()),
            f"passed the gate of retrain {verdict.id}",
        )
        holder = now.candidate if verdict.share else now.current
        return verdict.passed and holder == verdict.challenger
