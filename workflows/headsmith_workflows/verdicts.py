"""The records of a retrain: the round in progress, and the verdicts of finished rounds."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel

from headsmith_evaluator.scoring.gate import Check
from headsmith_shared.model_store.pointers import Pointers
from headsmith_shared.model_store.store import ModelStore

_VERDICTS = "retrains"


class Round(BaseModel):
    """A round's id, settings and data counts, saved so that a rerun resumes with the same data."""

    format_version: Literal[1] = 1
    id: str
    current: str
    settings: dict[str, Any]
    through: datetime  # The time of its newest data.
    counts: dict[str, int]


class Example(BaseModel):
    """One test article's published headline, beside both models' suggestions for it."""

    published: str
    current: list[str]
    challenger: list[str]


class Verdict(Round):
    """A finished round: whether the challenger passed the gate, and the checks that decided it."""

    challenger: str
    passed: bool
    share: float | None
    last_change: datetime  # When the store's pointers had last changed, at the time of the verdict.
    reasons: list[str]
    checks: list[Check]
    examples: list[Example]

    def applied_to(self, now: Pointers) -> Pointers:
        """Return the pointers with this verdict applied, or `now` itself if it does not apply.

        A verdict expires at the next change of the pointers, so it can never undo a rollback.
        """
        if not self.passed or (now.current, now.time) != (self.current, self.last_change):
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
    """Keeps verdicts in the model store, so that they outlast the machine that reached them."""

    store: ModelStore

    def verdicts(self) -> list[Verdict]:
        names = (each for each in self.store.names_in(_VERDICTS) if each.endswith(".json"))
        return [self.store.read(f"{_VERDICTS}/{each}", Verdict) for each in names]

    def path_of(self, verdict: Verdict) -> str:
        return f"{self.store}/{_VERDICTS}/{verdict.id}.json"

    def write(self, verdict: Verdict) -> None:
        self.store.write(f"{_VERDICTS}/{verdict.id}.json", verdict)

    def is_pending(self, verdict: Verdict) -> bool:
        """Whether the challenger passed, but the round died before promoting it."""
        now = self.store.pointers()
        return verdict.applied_to(now) is not now and verdict.challenger in self.store.ids()

    def promote(self, verdict: Verdict) -> bool:
        """Apply the verdict, and return whether the challenger is now current, or the candidate."""
        reason = f"passed the gate of retrain {verdict.id}"
        now = self.store.promote(verdict.challenger, verdict.applied_to, reason)
        holder = now.candidate if verdict.share else now.current
        return verdict.passed and holder == verdict.challenger
