"""An article, as Headsmith passes it around."""

from dataclasses import dataclass
from datetime import datetime

MAX_LABEL_CHARACTERS = 256  # In the id or the brand of an article that is sent to a service.
MAX_HEADLINE_CHARACTERS = 1000


@dataclass(frozen=True)
class Article:
    body: str = ""
    lead: str = ""
    title: str = ""
    id: str = ""
    brand: str = ""
    url: str = ""
    date: datetime | None = None  # In UTC.
    draft: bool = False  # Its source says that it was never published, or was withdrawn.
    pretrain_only: bool = False  # Good text, but its title is no headline to learn from.

    @property
    def text(self) -> str:
        """What a model reads: the lead, a blank line, the body. Never the title."""
        return f"{self.lead}\n\n{self.body}".strip()

    @property
    def has_headline(self) -> bool:
        """Whether fine-tuning can learn from its title."""
        return bool(self.title) and not self.pretrain_only
