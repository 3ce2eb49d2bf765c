"""What an operator can set. Importing this loads no torch, so the command line can show it."""

from dataclasses import dataclass, field
from pathlib import Path

from headsmith_shared.decoding.settings import SearchSettings
from headsmith_shared.errors import invalid_setting
from headsmith_shared.model_store.locate import DEFAULT_MODEL

NO_VERIFIER = "none"


@dataclass(frozen=True)
class Limits:
    """The largest request, and the longest queue, that a generator accepts."""

    max_article_bytes: int = 1024 * 1024
    max_count: int = 16
    max_beams: int = 64
    max_headline_tokens: int = 128
    max_queue: int = 256
    max_wait_seconds: float = 30.0

    def require_within(self, settings: SearchSettings) -> None:
        if settings.width > self.max_beams:
            raise invalid_setting(
                f"groups × beams must be at most {self.max_beams}, "
                f"not {settings.groups} × {settings.beams}"
            )
        if settings.max_tokens > self.max_headline_tokens:
            raise invalid_setting(
                f"max_tokens must be at most {self.max_headline_tokens}, not {settings.max_tokens}"
            )

    @property
    def max_message_bytes(self) -> int:
        """Well over the article limit, so that a long article gets our error, not a transport's."""
        return min(16 * max(self.max_article_bytes, 1024 * 1024), 2**31 - 1)


@dataclass(frozen=True)
class GeneratorOptions:
    """The models that a generator serves, and how it runs them."""

    model: str = DEFAULT_MODEL
    device: str = "auto"
    precision: str = "auto"
    threads: int | None = None
    token_budget: int | None = None
    limits: Limits = Limits()
    prompt: str | None = None  # A template to use in place of the model's.
    style: Path | None = None
    verifier: str | None = None  # A model for every language, or NO_VERIFIER.
    default_verifier: str | None = None  # Where `verifier` is not set, for the languages it reads.
    multilingual_verifier: str | None = None  # For the other languages.
    writer_url: str | None = None  # An OpenAI-compatible server that writes with `model`.
    writer_key: str | None = field(default=None, repr=False)
    store: str | None = None  # A model store to follow. `model` serves while it has no current.
    follow_seconds: float = 5
    extra_models: tuple[str, ...] = ()  # For languages that the main model does not declare.
    workers: int | None = 0  # Processes for text work. None chooses by the device.

    def __post_init__(self) -> None:
        """People type these words in any letter case."""
        for name in ("device", "precision", "verifier"):
            word = (getattr(self, name) or "").lower()
            if name != "verifier" or word == NO_VERIFIER:
                object.__setattr__(self, name, word)


@dataclass(frozen=True)
class PublishOptions:
    """What a generator's events hold, and where and in how much room they wait to be sent."""

    text: bool = False  # Whether events carry the article, which is unpublished copy.
    buffer_bytes: int = 1024 * 1024 * 1024
    folder: Path | None = None  # By default, `outbox` in HEADSMITH_HOME.
