"""An article, as Headsmith passes it around."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Article:
    body: str
    lead: str = ""
    title: str = ""
    id: str = ""
    brand: str = ""

    @property
    def text(self) -> str:
        """What a model reads: the lead, a blank line, the body. Never the title."""
        if self.body.startswith(self.lead):
            return self.body
        return f"{self.lead}\n\n{self.body}".rstrip()
