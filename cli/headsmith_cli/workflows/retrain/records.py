"""What a retrain was asked to do, and what it writes down."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import BaseModel

from headsmith_evaluator.scoring.gate import Check
from headsmith_shared.model_store.pointers import Pointers
from headsmith_shared.model_store.store import ModelStore

_VERDICTS = "retrains"


class Round(BaseModel):
    """Settled when its articles are, so that a rerun goes on with the very same."""

    format_version: Literal[1] = 1
    id: str
    current: str
    settings: dict[str, Any]
    through: datetime  # When its newest data is from.
    counts: dict[str, int]


class Example(BaseModel):
    published: str
    current: list[str]
    challenger: list[str]


class Verdict(Round):
    challenger: str
    passed: bool
    share: float | None
    reasons: list[str]
    checks: list[Check]
    examples: list[Example]

    @property
    def promotion_reason(self) -> str:
        return f"passed the gate of retrain {self.id}"


def new_id() -> str:
    return f"{datetime.now(UTC):%Y%m%dT%H%M%S%f}"


@dataclass(frozen=True)
class Ledger:
    """The verdicts lie in the model store, so they outlast the machine that reached them."""

    store: ModelStore

    def verdicts(self) -> list[Verdict]:
        names = (each for each in self.store.names_in(_VERDICTS) if each.endswith(".json"))
        return [self.store.read(f"{_VERDICTS}/{each}", Verdict) for each in names]

    def place_of(self, verdict: Verdict) -> str:
        return f"{self.store}/{_VERDICTS}/{verdict.id}.json"

    def write(self, verdict: Verdict) -> None:
        self.store.write(f"{_VERDICTS}/{verdict.id}.json", verdict)

    def is_owed(self, verdict: Verdict) -> bool:
        """It passed and was never acted on, and the model that it beat is still current."""
        began = datetime.strptime(verdict.id, "%Y%m%dT%H%M%S%f").replace(tzinfo=UTC)
        later = (each for each in self.store.history() if each.time > began)
        return (
            verdict.passed
            and self.store.pointers().current == verdict.current
            and not any(verdict.challenger in (each.current, each.candidate) for each in later)
        )

    def promote(self, verdict: Verdict) -> bool:
        def promoted(pointers: Pointers) -> Pointers:
            if not self.is_owed(verdict):
                return pointers
            if verdict.share:
                return pointers.on_trial(verdict.challenger, verdict.share)
            return pointers.promoted(verdict.challenger)

        now = self.store.change(promoted, verdict.promotion_reason)
        return verdict.challenger in (now.current, now.candidate)
