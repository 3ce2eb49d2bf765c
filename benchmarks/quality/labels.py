"""The labelled sets: our own headlines with their marks, by the ids of public articles."""

import gzip
import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from headsmith_shared.text.words import fold

FOLDER = Path(__file__).with_name("sets")
STORIES = FOLDER / "hard-stories.jsonl"  # Model-written, with sound and unsound headlines.
FRAMES = FOLDER / "frames.jsonl"  # So are these, about fictions and unfinished contests.
STATES_GUILT = "1 false guilt"
MARKS = ("0 broken", "1 false", STATES_GUILT, "1 side", "1 vague", "2", "3")
_STORED = ("id", "published", "marks", "unverified")
_POLITICAL = ("whole/en-whole.jsonl.gz", "news/en-bbc.jsonl.gz")
# The files in which each set's articles are.
SETS: dict[str, tuple[str | Path, ...]] = {
    "genres": ("whole/en-whole.jsonl.gz", "whole/world.jsonl.gz", "whole/genres.jsonl.gz"),
    "hard": (STORIES,),
    "de": ("whole/world.jsonl.gz",),
    "fit": _POLITICAL,
    "test": _POLITICAL,
    "fi": ("news/fi-digitoday.jsonl.gz",),
    "ru": ("news/ru-wikinews.jsonl.gz",),
}
# Most headlines of these sets are the articles' own words, so only their digests are stored.
FOREIGN = ("fi", "ru")


@dataclass
class Labelled:
    """An article with the marks of the headlines that have been written for it."""

    id: str
    title: str
    body: str
    published: str | None  # The mark of its own headline, whose text the labels do not hold.
    marks: dict[str, str]  # By headline.
    unverified: list[str] = field(default_factory=list)  # Those that no verifier had a part in.

    def mark_of(self, headline: str) -> str | None:
        """Letter case and punctuation do not count."""
        known = {fold(self.title): self.published} | {fold(k): v for k, v in self.marks.items()}
        return known.get(fold(headline)) or known.get(digest_of(headline))


def digest_of(headline: str) -> str:
    return hashlib.sha256(fold(headline).encode()).hexdigest()[:12]


def is_usable(mark: str | None) -> bool:
    return mark in ("2", "3")


def is_false(mark: str | None) -> bool:
    return mark in ("1 false", STATES_GUILT)


def read_lines(path: Path) -> list[Any]:
    content = path.read_bytes()
    lines = (gzip.decompress(content) if path.suffix == ".gz" else content).splitlines()
    return list(map(json.loads, lines))


def read_set(name: str, data: Path) -> list[Labelled]:
    articles = {each["id"]: each for source in SETS[name] for each in read_lines(data / source)}

    def labelled(stored: dict[str, Any]) -> Labelled:
        article = articles[stored["id"]]
        lead = article.get("lead") if name in FOREIGN else ""
        body = "\n\n".join(filter(None, (lead, article["body"])))
        title = article.get("title") or article["sound"][0]  # A story has none of its own.
        return Labelled(title=title, body=body, **stored)

    return list(map(labelled, read_lines(FOLDER / f"{name}.jsonl")))


def write_set(name: str, articles: list[Labelled]) -> None:
    rows = ({key: getattr(a, key) for key in _STORED} for a in articles)
    text = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
    (FOLDER / f"{name}.jsonl").write_text(text, encoding="utf-8")
