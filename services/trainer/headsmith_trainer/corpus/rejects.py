"""The log of the records that were dropped from a corpus."""

import json
from collections import Counter
from dataclasses import asdict, dataclass
from typing import TextIO

_EXAMPLES = 3


@dataclass(frozen=True)
class Reject:
    """A dropped record: its position in its file, and why it was dropped."""

    place: str
    reason: str
    cause: str
    id: str = ""
    brand: str = ""
    title: str = ""


class RejectLog:
    """Writes every dropped record to a file, and keeps counts and a few examples."""

    def __init__(self, file: TextIO) -> None:
        self._file = file
        self.by_reason = Counter[str]()
        self.by_brand = Counter[str]()
        self.examples: dict[str, list[Reject]] = {}

    def add(self, reject: Reject) -> None:
        print(json.dumps(asdict(reject), ensure_ascii=False), file=self._file)
        self.by_reason[reject.reason] += 1
        if reject.reason not in ("unreadable", "not_an_article"):
            self.by_brand[reject.brand] += 1
        if len(examples := self.examples.setdefault(reject.reason, [])) < _EXAMPLES:
            examples.append(reject)
