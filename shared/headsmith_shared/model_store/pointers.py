"""Which versions are served. Each change is a new entry of the history, and the last one holds."""

import hashlib
from datetime import UTC, datetime
from typing import Any, Literal, Self

from pydantic import BaseModel, Field

from headsmith_shared.errors import invalid_setting


class Pointers(BaseModel):
    """One entry of the store's history: the current version, and the canary, if there is one."""

    format_version: Literal[1] = 1
    time: datetime = Field(default_factory=lambda: datetime.now(UTC))
    brand: str = ""  # Whose pointers they are. With no current version, a brand has the default.
    change: str = ""  # In words.
    reason: str = ""
    refusal: str = ""  # Why the gate had refused the version that this change put in service.
    current: str | None = None
    candidate: str | None = None
    share: float = Field(default=0, ge=0, lt=1)  # Of the articles, for the candidate.
    earlier: tuple[str, ...] = ()  # What was current before, oldest first.

    @property
    def account(self) -> str:
        """The change in words, with its reason and any refusal that it overruled."""
        text = self.change
        if self.brand:
            text += f" for {self.brand}"
        if self.reason:
            text += f": {self.reason}"
        if self.refusal:
            text += f". Against the gate's verdict: {self.refusal}"
        return text

    @property
    def newest(self) -> str | None:
        """The version that a promotion or the start of a trial put in service."""
        return self.candidate or self.current

    def promoted(self, version: str) -> Self:
        """Make `version` current. That ends any trial, whose results were against the old one."""
        if version == self.current:
            return self
        earlier = (*self.earlier, *filter(None, [self.current]))
        return self._after(f"promoted {version}", current=version, earlier=earlier)

    def on_trial(self, version: str, share: float) -> Self:
        if not 0 < share < 1:
            raise invalid_setting("--share must be over 0 and under 1")
        if self.current == version or not (self.current or self.brand):
            raise invalid_setting(f"a trial of {version} needs another version to be current")
        if (version, share) == (self.candidate, self.share):
            return self
        change = f"gave {version} {100 * share:g}% of the articles"
        return self._after(change, candidate=version, share=share)

    def rolled_back(self) -> Self:
        if self.candidate:
            return self._after(f"withdrew the candidate {self.candidate}")
        if self.brand and self.current and not self.earlier:
            return self._after("went back to the shared version", current=None)
        if not self.earlier:
            advice = "`models list` shows which brands have their own, for --brand"
            raise invalid_setting(f"there is no earlier version to go back to: {advice}")
        *earlier, version = self.earlier
        return self._after(f"went back to {version}", current=version, earlier=tuple(earlier))

    def _after(self, change: str, **values: Any) -> Self:
        kept: dict[str, Any] = self.model_dump(include={"brand", "current", "earlier"})
        return type(self)(change=change, **kept | values)


def brand_key(brand: str) -> str:
    return brand.strip().casefold()


def goes_to_canary(candidate: str, share: float, article: str) -> bool:
    """Whether an article goes to the canary, by a hash that is the same on every server.

    Each canary gets a different sample, and a larger share keeps the articles of a smaller one.
    """
    digest = hashlib.sha256(f"{candidate}\0{article}".encode()).digest()
    return int.from_bytes(digest[:8]) < share * 2**64
