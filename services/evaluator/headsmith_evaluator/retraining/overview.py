"""The model store as a person reads it: each version with its role, size, scores and verdicts."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from headsmith_evaluator.retraining.document import verdict_line
from headsmith_evaluator.retraining.runs import RunEnding, last_run
from headsmith_evaluator.retraining.verdicts import Verdict, VerdictLog
from headsmith_shared.errors import HeadsmithError
from headsmith_shared.model_store.pointers import Pointers
from headsmith_shared.model_store.store import ModelStore
from headsmith_shared.model_store.version import Version

T = TypeVar("T")


@dataclass(frozen=True)
class VersionSummary:
    """One version, and what is known of how good it is."""

    version: Version
    role: str | None
    size: int  # In bytes.
    verdicts: list[Verdict]  # On it as the challenger, oldest first.
    overrulings: list[Pointers]  # The changes that put it in service though it was refused.

    @property
    def origin(self) -> str:
        if self.version.is_taste:
            return f"a taste for {self.version.base}"
        if self.version.base:
            return f"an adapter of {self.version.base}"
        return f"from {base}" if (base := self.version.source.get("base")) else ""

    @property
    def loss(self) -> str:
        """Its validation loss, and that before its training, in words. Empty if it has none."""
        scores = (self.version.source.get(key) for key in ("scores", "scores_before"))
        after, before = (each.get("loss") if isinstance(each, dict) else None for each in scores)
        if not isinstance(after, float):
            return ""
        return f"validation loss {after:.2f}" + (f", from {before:.2f}" if before else "")

    @property
    def verdict(self) -> str:
        """The latest one in a few words. Empty if it never met the gate."""
        return verdict_line(self.verdicts[-1]) if self.verdicts else ""


@dataclass(frozen=True)
class Overview:
    """All of a store that can be read."""

    pointers: list[Pointers]
    versions: list[VersionSummary]  # Oldest first, as are the verdicts.
    verdicts: list[Verdict]  # With those on versions that have been removed.
    run: RunEnding | None
    faults: list[str]  # One for each damaged file.


def overview_of(store: ModelStore) -> Overview:
    faults = list[str]()

    def read(part: Callable[[], T], otherwise: T) -> T:
        try:
            return part()
        except HeadsmithError as error:
            faults.append(error.message)
            return otherwise

    verdicts, damaged = VerdictLog(store).verdicts(faults.append), dict[str, HeadsmithError]()
    pointers = read(partial(store.all_pointers, damaged), list[Pointers]())
    faults += (each.message for each in damaged.values())
    roles = store.roles_under(pointers)
    overrulings = [each for each in store.all_history() if each.refusal]
    versions = []
    for name in store.ids():
        if version := read(partial(store.version, name), None):
            its = [each for each in verdicts if each.challenger == name]
            overruled = [each for each in overrulings if each.newest == name]
            size = store.size_of(name)
            versions.append(VersionSummary(version, roles.get(name), size, its, overruled))
    versions.sort(key=lambda each: each.version.added)
    return Overview(pointers, versions, verdicts, read(partial(last_run, store), None), faults)
