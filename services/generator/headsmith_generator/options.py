"""What an operator can set. Importing this loads no torch, so the command line can show it."""

from dataclasses import dataclass
from pathlib import Path

from headsmith_shared.model_store.locate import DEFAULT_MODEL


@dataclass(frozen=True)
class Limits:
    max_article_bytes: int = 1024 * 1024
    max_count: int = 16
    max_beams: int = 64
    max_headline_tokens: int = 128
    max_queue: int = 256
    max_wait_seconds: float = 30.0

    @property
    def max_message_bytes(self) -> int:
        """Well over the article limit, so that a long article gets our error, not a transport's."""
        return min(16 * max(self.max_article_bytes, 1024 * 1024), 2**31 - 1)


@dataclass(frozen=True)
class GeneratorOptions:
    model: str = DEFAULT_MODEL
    device: str = "auto"
    precision: str = "auto"
    threads: int | None = None
    token_budget: int | None = None
    limits: Limits = Limits()
    prompt: str | None = None  # A template to use in place of the model's.
    style: Path | None = None
    judge: str | None = None  # For deep checks. By default the model itself, if it can judge.
    store: str | None = None  # A model store to follow. `model` serves while it has no current.
    follow_seconds: float = 5


@dataclass(frozen=True)
class PublishOptions:
    text: bool = False  # Whether events carry the article, which is unpublished copy.
    buffer_bytes: int = 64 * 1024 * 1024
