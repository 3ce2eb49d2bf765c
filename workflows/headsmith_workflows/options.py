"""What a retrain takes and returns, and the default locations. Importing this needs no extra."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import pydantic
from pydantic import Field

from headsmith_evaluator.options import Margins
from headsmith_shared.errors import invalid_setting
from headsmith_shared.storage.home import home

if TYPE_CHECKING:
    from headsmith_evaluator.retraining.verdicts import Verdict


@dataclass(frozen=True, repr=False)
class EvaluatorAddress:
    """Where events are stored: in a running `evaluator` if one is given, else in `database`."""

    database: str | Path | None = None
    evaluator: str | None = None  # HOST:PORT.
    token: str | None = None
    tls: bool = False
    tls_ca: Path | None = None


@pydantic.dataclasses.dataclass(frozen=True, repr=False, config={"extra": "forbid"})
class RetrainOptions(EvaluatorAddress):
    """The checked keywords of `retrain`. It has no repr, since some of them hold secrets."""

    store: str | Path | None = None
    work: Path | None = None
    # By default "choose", unless `full`, `overrides` or `ray_address` shows that training is meant.
    learn: Literal["choose", "write"] | None = None
    min_new: Annotated[int, Field(ge=1)] | None = None
    max_new: Annotated[int, Field(ge=80)] = 2000  # Only the latest so many are used.
    back_catalogue: bool = False  # Whether articles count as new whatever their date.
    only: Sequence[str] = ()  # The brands to retrain, if not all.
    together: bool = False  # Whether all brands share one round, for the default model.
    learn_slot: str | None = None  # Whose picks are headlines to learn from.
    full: bool = False  # Whether to train all the weights, and not an adapter.
    archive_ratio: Annotated[float, Field(ge=0, le=1000)] = 1
    test_articles: Annotated[int, Field(ge=20)] = 1000
    overrides: Sequence[str] = ()  # KEY=VALUE for both recipes, or STAGE.KEY=VALUE for one.
    ray_address: str | None = None
    rouge_margin: Annotated[float, Field(ge=0, le=100)] = Margins.rouge_margin
    warning_margin: Annotated[float, Field(ge=0, le=100)] = Margins.warning_margin
    style: Path | None = None
    verifier: str | None = None
    share: float | None = None  # With it, a model that passes becomes a canary with this share.
    challenger: str | Path | None = None  # A model to put through the gate, with no training.
    dry_run: bool = False

    def __post_init__(self) -> None:
        if self.share is not None and not 0 < self.share < 1:
            raise invalid_setting("--share must be over 0 and under 1")
        if re.match(r"\w+:/", str(self.work)):  # A Path has made one slash of a URI's two.
            raise invalid_setting("--work is a folder that every node sees, and cannot be a URI")
        if self.only and self.together:
            raise invalid_setting("give --only or --together, not both")
        if not all(map(str.strip, self.only)):
            raise invalid_setting("--only needs a brand's name")
        if self.learn == "choose" and (self.full or self.overrides):
            raise invalid_setting("--full and --set are for --learn write")

    @property
    def method(self) -> Literal["choose", "write", "challenge"]:
        if self.challenger:
            return "challenge"
        if self.learn:
            return self.learn
        return "write" if self.full or self.overrides or self.ray_address else "choose"

    @property
    def least_new(self) -> int:
        return self.min_new or (100 if self.method == "choose" else 400)

    @property
    def margins(self) -> Margins:
        return Margins(self.rouge_margin, self.warning_margin)


@dataclass(frozen=True)
class Plan:
    """What a dry run found that a round would use, and how long it would take on this machine."""

    current: str  # The version that it would try to improve on.
    training: str  # "taste", "adapter", "full", or "none" for a challenger.
    counts: dict[str, int]
    training_seconds: int
    gate_seconds: int


@dataclass(frozen=True)
class RoundResult:
    """How the round for one brand, or for the default model, ended.

    A "candidate" passed and serves a share of the articles. An "overtaken" model passed, but the
    model that it was compared with was no longer the current one.
    """

    outcome: Literal["promoted", "candidate", "refused", "overtaken", "too little data", "dry run"]
    reasons: list[str]  # The checks that decided it, or how little data there was.
    verdict: "Verdict | None" = field(default=None, repr=False)  # None with too little data.
    verdict_path: str | None = None  # Where the model store keeps the verdict, as JSON.
    brand: str = ""  # Empty for the default model.
    plan: Plan | None = None  # Only in a dry run.


@dataclass(frozen=True)
class RetrainResult:
    """How a retrain ended."""

    rounds: list[RoundResult]


def store_or_default(given: str | Path | None) -> str:
    return os.path.expanduser(given or home() / "store")  # noqa: PTH111 (A Path would spoil a URI.)


def database_or_default(given: str | Path | None) -> str:
    return str(given or home() / "evaluator.db")
