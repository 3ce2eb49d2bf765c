"""Chooses a retrain's articles: all that are new to the model, and a sample of older ones.

The older ones are replayed so that a week of news does not make the model forget the rest.
"""

import hashlib
import heapq
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from headsmith.v1 import evaluator_pb2 as pb
from headsmith_shared.text.article import Article
from headsmith_trainer.data.preferences import may_be_one_brand

NEVER = datetime(1970, 1, 1, tzinfo=UTC)
_MOST_OLDER = 50_000  # The sample of older articles is held in memory, so it is capped.


@dataclass
class Story:
    """An article that editors or readers chose a headline for."""

    article: Article
    chosen_at: datetime
    suggested: bool


@dataclass
class Mix:
    """Collects feedback and archived articles, and divides them into new ones and older ones.

    `since` is the date of the latest article that the model has been trained on.
    """

    since: datetime
    now: datetime
    stories: dict[str, Story] = field(default_factory=dict)
    _recent: dict[tuple[str, str], Article] = field(default_factory=dict)
    _older: list[tuple[bytes, int, Article]] = field(default_factory=list)  # A heap.
    _older_seen: int = 0

    def add_feedback(self, feedback: Iterable[pb.Feedback]) -> None:
        """Add each article with the headline that its editor published, or else a test's winner."""
        by_article = defaultdict[str, list[pb.Feedback]](list)
        for each in feedback:
            by_article[each.article_id].append(each)
        for article_id, its in by_article.items():
            best = min(its, key=lambda each: (each.chooser, -each.choice_time.ToMicroseconds()))
            began = min(each.article_time.ToDatetime(UTC) for each in its)
            article = Article(
                best.article_text, "", best.headline, article_id, best.brand, "", began
            )
            chosen_at = max(each.choice_time.ToDatetime(UTC) for each in its)
            self.stories[article_id] = Story(article, min(chosen_at, self.now), best.suggested)

    def add_archive(self, articles: Iterable[tuple[Article, bool]]) -> None:
        """Add archived articles, each with whether it may be trained on. Call `add_feedback` first.

        An article that may not be trained on can still supply the text for feedback with its id.
        For a model that Headsmith never trained, only articles as recent as the feedback are new.
        """
        began = min((each.article.date or self.now for each in self.stories.values()), default=None)
        recent_from = self.since if self.since > NEVER else began or self.now
        for article, may_train in articles:
            if article.date and article.date > self.now:
                article = replace(article, date=None)
            story = self.stories.get(article.id)
            if story and may_be_one_brand(story.article.brand, article.brand):
                story.article = _completed(story.article, article)
            elif may_train and article.has_headline and not article.draft:
                if article.date and article.date > recent_from:
                    self._recent[article.brand.casefold(), article.id or article.text] = article
                else:
                    self._add_older(article)

    def count_after(self, moment: datetime) -> int:
        return sum(time > moment for time in self._times())

    @property
    def through(self) -> datetime:
        """The time of the newest data."""
        return max(self._times(), default=NEVER)

    @property
    def without_text(self) -> int:
        """The number of new stories that are unusable because their text was not found."""
        new = (each for each in self.stories.values() if each.chosen_at > self.since)
        return sum(not each.article.text for each in new)

    def articles(self, older_for_each_new: float) -> tuple[list[Article], list[Article]]:
        """Return the new articles, and a sample of the older ones."""
        usable = [each for each in self.stories.values() if each.article.text]
        new = [each.article for each in usable if each.chosen_at > self.since]
        new += self._recent.values()
        pool = [each.article for each in usable if each.chosen_at <= self.since]
        pool += (article for *_, article in self._older)
        return new, heapq.nlargest(round(older_for_each_new * len(new)), pool, key=self._sample_key)

    def _times(self) -> list[datetime]:
        times = [each.chosen_at for each in self.stories.values() if each.article.text]
        return times + [each.date for each in self._recent.values() if each.date]

    def _add_older(self, article: Article) -> None:
        self._older_seen += 1
        keep = heapq.heappush if len(self._older) < _MOST_OLDER else heapq.heappushpop
        keep(self._older, (self._sample_key(article), self._older_seen, article))

    def _sample_key(self, article: Article) -> bytes:
        """Return a pseudo-random key that ignores file order and differs from model to model."""
        return hashlib.sha256(f"{self.since} {article.text}".encode(errors="replace")).digest()


def _completed(ours: Article, archived: Article) -> Article:
    """Fill in a story from the archive. Its own text is preferred, since the model saw that."""
    source = ours if ours.text else archived
    dates = filter(None, (ours.date, archived.date))
    brand = archived.brand or ours.brand
    return replace(ours, lead=source.lead, body=source.body, brand=brand, date=min(dates))
