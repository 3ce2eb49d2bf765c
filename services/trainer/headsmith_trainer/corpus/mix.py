"""Chooses a retrain's articles for each brand: those new to its model, and a sample of older ones.

The older ones are replayed so that a week of news does not make the model forget the rest.
"""

import hashlib
import heapq
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import count

from headsmith_shared.model_store.deletions import Deletions
from headsmith_shared.model_store.pointers import brand_key
from headsmith_shared.model_store.seen import Seen, article_key
from headsmith_trainer.corpus.stories import Story

NEVER = datetime(1970, 1, 1, tzinfo=UTC)
_MOST_OLDER = 50_000  # The sample of older articles is held in memory, so it is capped.
_MOST_STORED = 5000

_Entry = tuple[object, str, Story]  # Its order, the key of its text, and the story.


@dataclass
class Mix:
    """Divides articles into those that a model has not `seen`, and older ones.

    It keeps the latest `most_new` of the first, and `older_for_each_new` times as many of the rest.
    """

    seen: Seen
    most_new: int
    older_for_each_new: float
    brand: str = ""  # As it was first spelled.
    # For a taste, a stored pool stands in for the text. Older ones cost nothing, and so all stay.
    takes_pools: bool = False
    new: dict[str, datetime | None] = field(default_factory=dict)  # Each one's time, by its key.
    without_text: int = 0  # The stories that are unusable because their text was not found.
    dated_out: int = 0  # The articles that count as seen only because of their date.
    _latest: list[_Entry] = field(default_factory=list)  # A heap, as are the next two.
    _older: list[_Entry] = field(default_factory=list)
    _stored: list[_Entry] = field(default_factory=list)
    _keys: set[str] = field(default_factory=set)
    _numbers: Iterator[int] = field(default_factory=count)

    def add(self, story: Story) -> None:
        """Of two with one text, the first counts."""
        text, time = story.article.text, story.chosen_at
        if self.takes_pools and story.has_pool:
            self._add_pooled(story)
        elif self.takes_pools and not (text and story.article.has_headline):
            self._add_pairs(story)
        elif not text:
            self.without_text += not self.seen.has("", time)
        elif (key := article_key(text)) not in self._keys:
            self._keys.add(key)
            if self.seen.has(key, time):
                self.dated_out += key not in self.seen.keys
                self._keep_older(key, story)
            else:
                self.new[key] = time
                _push(self._latest, (time or NEVER, key, story), self.most_new)

    def _add_pooled(self, story: Story) -> None:
        key, time = story.key, story.chosen_at
        text = story.article.text
        if self.seen.has(key, time) or (text and article_key(text) in self.seen.keys):
            _push(self._stored, (time or NEVER, key, story), _MOST_STORED)
        else:
            self.new[key] = time
            _push(self._latest, (time or NEVER, key, story), self.most_new)

    def _add_pairs(self, story: Story) -> None:
        """An A/B test teaches without its article. The gate cannot test on it, so it is not new."""
        if any(each.pairs for each in story.feedback):
            key = f"{self.brand} {next(self._numbers)}"
            _push(self._stored, (story.chosen_at or NEVER, key, story), _MOST_STORED)
        else:
            self.without_text += not self.seen.has("", story.chosen_at)

    def absorb(self, other: "Mix") -> None:
        """Take in the articles of another brand of the same model."""
        for time, key, story in other._latest:
            if key not in self._keys:
                _push(self._latest, (time, key, story), self.most_new)
        for _, key, story in other._older:
            if key not in self._keys:
                self._keep_older(key, story)
        for entry in other._stored:
            _push(self._stored, entry, _MOST_STORED)
        self._keys |= other._keys
        self.new |= other.new
        self.without_text += other.without_text
        self.dated_out += other.dated_out

    def forget(self, deletions: Deletions) -> None:
        """Drop the articles that have been deleted since they were added."""
        for heap in (self._latest, self._older, self._stored):
            deleted = {key for _, key, story in heap if deletions.covers(story.name)}
            heap[:] = [entry for entry in heap if entry[1] not in deleted]
            heapq.heapify(heap)
            for key in deleted:
                self.new.pop(key, None)

    @property
    def through(self) -> datetime:
        """The time of the newest data."""
        return max(filter(None, self.new.values()), default=NEVER)

    def count_not_in(self, tried: Seen) -> int:
        return sum(not tried.has(key, time) for key, time in self.new.items())

    def stories(self) -> tuple[list[Story], list[Story]]:
        """Return the new ones, oldest first, and a sample of the older ones."""
        new = [story for *_, story in sorted(self._latest)]
        older = heapq.nlargest(round(self.older_for_each_new * len(new)), self._older)
        return new, [story for *_, story in (*older, *sorted(self._stored))]

    def _keep_older(self, key: str, story: Story) -> None:
        # A pseudo-random order, which ignores that of the files and differs from model to model.
        order = hashlib.sha256(f"{len(self.seen.keys)} {self.seen.through} {key}".encode()).digest()
        most = min(_MOST_OLDER, round(self.older_for_each_new * self.most_new))
        _push(self._older, (order, key, story), most)


def mixes_by_brand(stories: Iterable[Story], new_mix: Callable[[str], Mix]) -> dict[str, Mix]:
    """Sort the stories by `brand_key`."""
    mixes = dict[str, Mix]()
    for story in stories:
        if (key := brand_key(story.article.brand)) not in mixes:
            mixes[key] = new_mix(story.article.brand.strip())
        mixes[key].add(story)
    return mixes


def _push(heap: list[_Entry], entry: _Entry, most: int) -> None:
    (heapq.heappush if len(heap) < most else heapq.heappushpop)(heap, entry)
