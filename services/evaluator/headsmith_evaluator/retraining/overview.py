"""The model store as a person reads it: each version with its role, size, scores and verdicts."""

from collections import defaultdict
from dataclasses import dataclass

from headsmith_evaluator.retraining.verdicts import Verdict, VerdictLog
from headsmith_shared.model_store.pointers import Pointers
from headsmith_shared.model_store.store import ModelStore
from headsmith_shared.model_store.version import Version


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
        if not self.verdicts:
            return ""
        last = self.verdicts[-1]
        deciding = [each for each in last.checks if each.finding == last.finding]
        gain = "".join(
            f". {e.name}: {e.difference.text(signed=True)}" for e in (deciding or last.checks)[:1]
        )
        return last.result + f" for {last.brand}" * bool(last.brand) + gain


def summaries_of(store: ModelStore, ids: list[str] | None = None) -> list[VersionSummary]:
    """Of these versions, or else of all, oldest first."""
    roles, verdicts = store.roles(), defaultdict(list)
    for verdict in VerdictLog(store).verdicts():
        verdicts[verdict.challenger].append(verdict)
    overrulings = defaultdict(list)
    for entry in store.all_history():
        if entry.refusal:
            overrulings[entry.newest].append(entry)
    return [
        VersionSummary(
            each,
            roles.get(each.id),
            store.size_of(each.id),
            verdicts[each.id],
            overrulings[each.id],
        )
        for each in (store.versions() if ids is None else map(store.version, ids))
    ]
