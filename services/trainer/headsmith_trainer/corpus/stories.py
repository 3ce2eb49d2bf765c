"""Joins editors' and readers' feedback to the archive, by brand and id together."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from headsmith.v1 import evaluator_pb2 as pb
from headsmith_shared.model_store.deletions import ArticleName, Deletions
from headsmith_shared.model_store.pointers import brand_key
from headsmith_shared.model_store.seen import article_key
from headsmith_shared.text.article import MAIN_SLOT, Article
from headsmith_shared.text.words import fold

Archived = tuple[
    Article, bool
]  # With whether it may be trained on. If not, it may still lend text.


@dataclass(frozen=True)
class Story:
    """An article with the headline to learn for it."""

    article: Article
    name: ArticleName
    chosen_at: datetime | None  # When that headline was chosen.
    feedback: list[pb.Feedback] = field(default_factory=list)

    @property
    def pick(self) -> pb.Feedback | None:
        """The editor's latest."""
        return _latest_pick(self.feedback)

    @property
    def has_pool(self) -> bool:
        return bool(self.pick and self.pick.HasField("pool"))

    @property
    def key(self) -> str:
        """By which a model has seen it. With a pool, its text may come and go."""
        return article_key(
            f"{self.name.brand} {self.name.id}" if self.has_pool else self.article.text
        )


def of_one_slot(feedback: list[pb.Feedback], slot: str | None) -> list[pb.Feedback]:
    """The feedback for one slot, since a push alert is no example of a headline.

    By default each brand keeps the main slot, or if it has none, the one with the most picks.
    """
    by_editors = (each for each in feedback if each.chooser == pb.CHOOSER_EDITOR)
    picks, kept = Counter((e.brand, e.slot or MAIN_SLOT) for e in by_editors), dict[str, str]()
    for brand, name in sorted(picks, key=lambda key: (key[1] != MAIN_SLOT, -picks[key], key)):
        kept.setdefault(brand, name if slot is None else slot.strip().casefold())

    def is_kept(each: pb.Feedback) -> bool:
        return each.chooser != pb.CHOOSER_EDITOR or (each.slot or MAIN_SLOT) == kept[each.brand]

    return list(filter(is_kept, feedback))


def stories_of(
    feedback: list[pb.Feedback],
    slot: str | None,
    archive: Iterable[Archived],
    deletions: Deletions,
    now: datetime,
) -> Iterator[Story]:
    """Every article that can be learnt from and has not been deleted."""
    for story in _joined([e for e in feedback if e.article_id], slot, archive, deletions, now):
        if not deletions.covers(story.name):
            yield story
    for test in (each for each in feedback if not each.article_id):
        name = ArticleName(brand_key(test.brand), "", "this brand")
        yield Story(Article(brand=test.brand), name, test.choice_time.ToDatetime(UTC), [test])


def _joined(
    feedback: list[pb.Feedback],
    slot: str | None,
    archive: Iterable[Archived],
    deletions: Deletions,
    now: datetime,
) -> Iterator[Story]:
    named = defaultdict[str, set[str]](set)  # For each id, the brands that have feedback on it.
    for each in feedback:
        named[each.article_id].add(brand_key(each.brand))
    chosen = _chosen(of_one_slot(feedback, slot), now)
    # Who has an id is known only once the whole archive has been read.
    waiting = defaultdict[str, list[Archived]](list)
    for article, may_train in archive:
        if article.date and article.date > now:
            article = replace(article, date=None)
        if article.id in named:
            waiting[article.id].append((article, may_train))
        elif may_train and _is_published(article):
            yield _from_archive(article, set())

    for article_id, brands in named.items():
        stories, archived = chosen.get(article_id, {}), waiting[article_id]
        in_cms = brands | deletions.brands_of(article_id)
        in_archive = {brand_key(article.brand) for article, _ in archived} - {""}
        for article, may_train in archived:
            owner = _owner(brand_key(article.brand), in_cms, in_archive)
            if owner in stories:
                stories[owner] = _completed(stories[owner], article)
            elif owner is not None and may_train and _is_published(article):
                yield _from_archive(article, brands)
        yield from stories.values()


def _owner(brand: str, in_cms: set[str | None], in_archive: set[str]) -> str | None:
    """The brand under which the CMS knows an archived article, or None if that cannot be told.

    The two sets are the brands that have its id.
    """
    if not brand:
        owners = in_cms | in_archive
        return owners.pop() if len(owners) == 1 else None
    if in_cms == {""} and in_archive == {brand}:  # A single site, whose export has its name.
        return ""
    return brand


def _is_published(article: Article) -> bool:
    return article.has_headline and not article.draft


def _from_archive(article: Article, brands_with_feedback: set[str]) -> Story:
    brand = brand_key(article.brand)
    if not brand:
        name = ArticleName(brand, article.id, "any brand")
    elif brand in brands_with_feedback:
        name = ArticleName(brand, article.id, "this brand")
    else:
        name = ArticleName(brand, article.id, "this brand or none")
    return Story(article, name, article.date)


def _chosen(feedback: Iterable[pb.Feedback], now: datetime) -> dict[str, dict[str, Story]]:
    """By id and then by brand, with the headline that an editor published, if one did."""
    by_article = defaultdict[tuple[str, str], list[pb.Feedback]](list)
    for each in feedback:
        by_article[each.article_id, brand_key(each.brand)].append(each)
    stories = defaultdict[str, dict[str, Story]](dict)
    for (article_id, brand), its in by_article.items():
        pick = _latest_pick(its)
        best = pick or max(
            its, key=lambda e: (bool(e.article_text), e.choice_time.ToMicroseconds())
        )
        title = pick.headline if pick else ""
        began = min(each.article_time.ToDatetime(UTC) for each in its)
        article = Article(best.article_text, "", title, article_id, best.brand, "", began)
        chosen_at = min(now, max(each.choice_time.ToDatetime(UTC) for each in its))
        name = ArticleName(brand, article_id, "this brand")
        stories[article_id][brand] = Story(article, name, chosen_at, its)
    return stories


def _latest_pick(feedback: list[pb.Feedback]) -> pb.Feedback | None:
    picks = (each for each in feedback if each.chooser == pb.CHOOSER_EDITOR)
    return max(picks, key=lambda each: each.choice_time.ToMicroseconds(), default=None)


def _completed(story: Story, archived: Article) -> Story:
    """Fill in a story from the archive. Its own text is preferred, since the model saw that."""
    ours, name = story.article, story.name
    source = ours if ours.text else archived
    if not (ours.text or archived.brand):
        name = replace(name, known_under="any brand")
    elif archived.brand and not ours.brand:
        name = ArticleName(brand_key(archived.brand), name.id, "this brand or none")
    article = replace(
        ours,
        lead=source.lead,
        body=source.body,
        title=ours.title or _own_title(archived, story.feedback),
        brand=archived.brand or ours.brand,
        date=min(filter(None, (ours.date, archived.date))),
    )
    return replace(story, article=article, name=name)


def _own_title(archived: Article, feedback: list[pb.Feedback]) -> str:
    """An archive often has a test's winner as the title, which is no title to imitate."""
    winners = {fold(each.headline) for each in feedback if each.chooser == pb.CHOOSER_READERS}
    return archived.title if _is_published(archived) and fold(archived.title) not in winners else ""
