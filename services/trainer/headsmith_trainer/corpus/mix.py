"""Chooses a retrain's articles for each brand: those new to its model, and a sample of older ones.

The older ones are replayed so that a week of news does not make the model forget the rest.
"""

import hashlib
import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from headsmith.v1 import evaluator_pb2 as pb
from headsmith_shared.model_store.pointers import brand_key
from headsmith_shared.model_store.seen import Seen, article_key
from headsmith_shared.text.article import MAIN_SLOT, Article
from headsmith_trainer.data.preferences import may_be_one_brand

NEVER = datetime(1970, 1, 1, tzinfo=UTC)
_MOST_OLDER = 50_000  # The sample of older articles is held in memory, so it is capped.


@dataclass
class Story:
    """An article that editors or readers chose a headline for."""

    article: Article
    chosen_at: datetime


@dataclass
class Mix:
    """Divides articles into those that a model has not `seen`, and older ones.

    It keeps the latest `most_new` of the first, and `older_for_each_new` times as many of the rest.
    """

    seen: Seen
    most_new: int
    older_for_each_new: float
    brand: str = ""  # As it was first spelled.
    new: dict[str, datetime | None] = field(default_factory=dict)  # Each one's time, by its key.
    without_text: int = 0  # The stories that are unusable because their text was not found.
    dated_out: int = 0  # The articles that count as seen only because of their date.
    # Two heaps, each with the order of an article, its key and the article.
    _latest: list[tuple[object, str, Article]] = field(default_factory=list)
    _older: list[tuple[object, str, Article]] = field(default_factory=list)
    _keys: set[str] = field(default_factory=set)

    def add(self, article: Article, time: datetime | None) -> None:
        """`time` is when its headline was chosen. Of two with one text, the first counts."""
        if not article.text:
            self.without_text += not self.seen.has("", time)
        elif (key := article_key(article.text)) not in self._keys:
            self._keys.add(key)
            if self.seen.has(key, time):
                self.dated_out += key not in self.seen.keys
                self._keep_older(key, article)
            else:
                self.new[key] = time
                _push(self._latest, (time or NEVER, key, article), self.most_new)

    def absorb(self, other: "Mix") -> None:
        """Take in the articles of another brand of the same model."""
        for time, key, article in other._latest:
            if key not in self._keys:
                _push(self._latest, (time, key, article), self.most_new)
        for _, key, article in other._older:
            if key not in self._keys:
                self._keep_older(key, article)
        self._keys |= other._keys
        self.new |= other.new
        self.without_text += other.without_text
        self.dated_out += other.dated_out

    @property
    def through(self) -> datetime:
        """The time of the newest data."""
        return max(filter(None, self.new.values()), default=NEVER)

    def count_not_in(self, tried: Seen) -> int:
        return sum(not tried.has(key, time) for key, time in self.new.items())

    def articles(self) -> tuple[list[Article], list[Article]]:
        """Return the new articles, oldest first, and a sample of the older ones."""
        new = [article for *_, article in sorted(self._latest)]
        older = heapq.nlargest(round(self.older_for_each_new * len(new)), self._older)
        return new, [article for *_, article in older]

    def _keep_older(self, key: str, article: Article) -> None:
        # A pseudo-random order, which ignores that of the files and differs from model to model.
        order = hashlib.sha256(f"{len(self.seen.keys)} {self.seen.through} {key}".encode()).digest()
        most = min(_MOST_OLDER, round(self.older_for_each_new * self.most_new))
        _push(self._older, (order, key, article), most)


def of_one_slot(feedback: list[pb.Feedback], slot: str | None) -> list[pb.Feedback]:
    """The feedback for one slot or for none, since a push alert is no example of a headline.

    By default each brand keeps the main slot, or if it has none, the one with the most picks.
    """
    by_editors = (each for each in feedback if each.chooser == pb.CHOOSER_EDITOR)
    picks, kept = Counter((e.brand, e.slot or MAIN_SLOT) for e in by_editors), dict[str, str]()
    for brand, name in sorted(picks, key=lambda key: (key[1] != MAIN_SLOT, -picks[key], key)):
        kept.setdefault(brand, name if slot is None else slot.strip().casefold())
    return [each for each in feedback if not each.slot or each.slot == kept[each.brand]]


def mixes_by_brand(
    feedback: Iterable[pb.Feedback],
    archive: Iterable[tuple[Article, bool]],
    new_mix: Callable[[str], Mix],
    now: datetime,
) -> dict[str, Mix]:
    """Sort the articles by `brand_key`. Each of `archive` comes with whether it may be trained on.

    One that may not can still supply the text for feedback with its id.
    """
    mixes, stories = dict[str, Mix](), _stories(feedback, now)

    def add(article: Article, time: datetime | None) -> None:
        if (key := brand_key(article.brand)) not in mixes:
            mixes[key] = new_mix(article.brand.strip())
        mixes[key].add(article, time)

    for article, may_train in archive:
        if article.date and article.date > now:
            article = replace(article, date=None)
        story = stories.get(article.id)
        if story and may_be_one_brand(story.article.brand, article.brand):
            story.article = _completed(story.article, article)
        elif may_train and article.has_headline and not article.draft:
            add(article, article.date)
    for story in stories.values():
        add(story.article, story.chosen_at)
    return mixes


def _push(
    heap: list[tuple[object, str, Article]], item: tuple[object, str, Article], most: int
) -> None:
    (heapq.heappush if len(heap) < most else heapq.heappushpop)(heap, item)


def _stories(feedback: Iterable[pb.Feedback], now: datetime) -> dict[str, Story]:
    """Each article by its id, with the headline that its editor published, or a test's winner."""
    by_article, stories = defaultdict[str, list[pb.Feedback]](list), {}
    for each in feedback:
        by_article[each.article_id].append(each)
    for article_id, its in by_article.items():
        best = min(its, key=lambda each: (each.chooser, -each.choice_time.ToMicroseconds()))
        began = min(each.article_time.ToDatetime(UTC) for each in its)
        article = Article(best.article_text, "", best.headline, article_id, best.brand, "", began)
        chosen_at = max(each.choice_time.ToDatetime(UTC) for each in its)
        stories[article_id] = Story(article, min(chosen_at, now))
    return stories


def _completed(ours: Article, archived: Article) -> Article:
    """Fill in a story from the archive. Its own text is preferred, since the model saw that."""
    source = ours if ours.text else archived
    dates = filter(None, (ours.date, archived.date))
    brand = archived.brand or ours.brand
    return replace(ours, lead=source.lead, body=source.body, brand=brand, date=min(dates))
