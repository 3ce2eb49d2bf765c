"""Finding the brand of each event that names none, from the events that it is linked to.

The result depends on which links there are, and never on their order. It is found in steps, each of
which uses only the earlier ones: generations, then what names a generation, then what names an
article, and last what names only a test.
"""

from collections import defaultdict
from collections.abc import Collection

from headsmith_evaluator.brands.link import Kind, Link, is_lasting

NO_BRAND = ""

Fits = dict[Link, set[str]]  # The brands that fit each link, as far as is known.
Tests = defaultdict[str, defaultdict[str, set[str]]]  # Articles' ids, by test id and brand.
_Story = tuple[str, str]  # A draft, and its article's id if it has one.


def brands_of(links: Collection[Link]) -> dict[Link, str | None]:
    """Each link's brand, or None if several fit.

    With each link that states no brand, `links` must hold all that share an id with it.
    """
    fits = {link: {link.stated} if link.stated else set[str]() for link in links}
    _fit_generations(fits)
    _fit_by_generation(fits)
    _fit_by_article(fits)
    _fit_by_test(fits)
    brands: dict[Link, str | None] = {}
    for link, fitting in fits.items():
        brands[link] = None if len(fitting) > 1 else next(iter(fitting), NO_BRAND)
    return brands


def _fit_generations(fits: Fits) -> None:
    """A generation has no brand unless a pick gives one to it, or to its story's others.

    It never takes that of a brand's own article with the same id, which may be another site's.
    """
    generations = [link for link in fits if link.kind == Kind.GENERATION]
    unnamed = [link for link in generations if not link.stated]
    own = {(link.stated, link.subject) for link in generations}
    picks = defaultdict[str, list[Link]](list)
    for link in fits:
        if link.may_adopt and (link.stated, link.subject) not in own:
            picks[link.subject].append(link)

    articles = {link: {link.article_id} - {""} for link in generations}
    for link in unnamed:
        fits[link] = {each.stated for each in picks[link.subject]}
        articles[link] = articles[link] or {each.article_id for each in picks[link.subject]} - {""}
    _share_in_drafts(fits, articles)
    _share_in_articles(fits, unnamed)
    _share_in_drafts(fits, articles)
    for link in unnamed:
        if len(fits[link]) != 1:
            fits[link] = {NO_BRAND}


def _share_in_drafts(fits: Fits, articles: dict[Link, set[str]]) -> None:
    """A draft's id may be used again for another article, which takes nothing from the first."""
    of_drafts, of_stories = defaultdict[str, set[str]](set), defaultdict[_Story, set[str]](set)
    for link, article_ids in articles.items():
        of_drafts[link.draft] |= fits[link]
        for article_id in article_ids or {""}:
            of_stories[link.draft, article_id] |= fits[link]
    for link in articles:
        if link.draft and not fits[link]:
            of_story = of_stories[link.draft, link.article_id] | of_stories[link.draft, ""]
            is_one_story = is_lasting(link.draft) or not link.article_id
            fits[link] = of_drafts[link.draft] if is_one_story else of_story


def _share_in_articles(fits: Fits, unnamed: list[Link]) -> None:
    of_articles = defaultdict[str, set[str]](set)
    for link in unnamed:
        of_articles[link.article_id] |= fits[link]
    for link in unnamed:
        if link.article_id and not fits[link]:
            fits[link] = of_articles[link.article_id]


def _fit_by_generation(fits: Fits) -> None:
    of_generations = defaultdict[str, set[str]](set)
    of_suggestions = defaultdict[str, set[str]](set)
    for link in fits:
        if link.kind == Kind.GENERATION:
            of_generations[link.subject] |= fits[link]
            for suggestion_id in link.offered:
                of_suggestions[suggestion_id] |= fits[link]
    for link in _still_open(fits):
        named = of_generations[link.subject] if link.kind == Kind.PICK else set()
        fits[link] = _narrowed(named, of_suggestions[link.suggestion_id])


def _fit_by_article(fits: Fits) -> None:
    of_articles = defaultdict[str, set[str]](set)
    for link in _settled(fits):
        if link.article_id:
            of_articles[link.article_id] |= fits[link]
    tests = _tests(fits, _settled(fits))
    for link in _still_open(fits):
        if link.kind == Kind.PICK and link.subject and not fits[link]:
            continue  # Its generation has not arrived, and may be that of another site's article.
        if of_article := of_articles[link.article_id]:
            of_test = _with_its_test(link, tests)
            fits[link] = _narrowed(fits[link], of_article & of_test or of_article | of_test)


def _fit_by_test(fits: Fits) -> None:
    """Those that name an article go first, since they may show that the test has no brand."""
    for names_article in (True, False):
        sure = _tests(fits, _settled(fits))
        possible = _tests(fits, fits)
        for link in _still_open(fits):
            if link.kind != Kind.OUTCOME or bool(link.article_id) != names_article:
                continue
            if fits[link]:
                fits[link] = _narrowed(fits[link], _with_its_test(link, sure))
            else:
                fits[link] = _with_its_test(link, possible) or {NO_BRAND}


def _settled(fits: Fits) -> list[Link]:
    return [link for link, fitting in fits.items() if len(fitting) == 1]


def _still_open(fits: Fits) -> list[Link]:
    return [link for link, fitting in fits.items() if len(fitting) != 1]


def _narrowed(known: set[str], further: set[str]) -> set[str]:
    """Further evidence chooses among the brands that fit already, and never overrules them."""
    return known & further or known or further


def _tests(fits: Fits, links: Collection[Link]) -> Tests:
    tests: Tests = defaultdict(lambda: defaultdict(set))
    for link in links:
        if link.kind == Kind.OUTCOME:
            for brand in fits[link]:
                tests[link.subject][brand] |= {link.article_id} - {""}
    return tests


def _with_its_test(link: Link, tests: Tests) -> set[str]:
    """The brands that have a test with the link's id, unless theirs is of another article."""
    if link.kind != Kind.OUTCOME:
        return set()
    return {
        brand
        for brand, article_ids in tests[link.subject].items()
        if not link.article_id or not article_ids or link.article_id in article_ids
    }
