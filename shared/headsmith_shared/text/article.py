"""An article, as Headsmith passes it around."""

from dataclasses import dataclass
from datetime import datetime

MAX_LABEL_CHARACTERS = 256  # The limit on an article's id or brand in a request to a service.
MAX_HEADLINE_CHARACTERS = 1000
MAX_SLOTS = 8  # In one request.
MAX_POOL_ENTRIES = 64
MAIN_SLOT = "web"  # Its headline is the article's own, as is one that has no slot.


def slot_key(name: str) -> str:
    return name.strip().casefold()


@dataclass(frozen=True)
class Article:
    """A news article's text and metadata."""

    body: str = ""
    lead: str = ""
    title: str = ""
    id: str = ""
    brand: str = ""
    url: str = ""
    date: datetime | None = None  # In UTC.
    draft: bool = False  # Its source says that it was never published, or was withdrawn.
    # The text is usable, but the title is not a headline to learn from.
    pretrain_only: bool = False

    @property
    def text(self) -> str:
        """The text that a model reads: the lead, a blank line and the body, but never the title."""
        return f"{self.lead}\n\n{self.body}".strip()

    @property
    def has_headline(self) -> bool:
        """Whether fine-tuning can learn from its title."""
        return bool(self.title) and not self.pretrain_only
