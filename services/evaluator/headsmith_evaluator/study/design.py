"""Designing a study: shuffling the articles, and shuffling and blinding their headlines."""

import random
import re

from headsmith_evaluator.scoring.articles import digest, key_of
from headsmith_evaluator.scoring.predictions import Headline, System
from headsmith_evaluator.study.blinder import Blinder
from headsmith_evaluator.study.files import Origin, Row, Source, StudyArticle, StudyKey
from headsmith_shared.errors import invalid_setting, shorten
from headsmith_shared.text.article import Article
from headsmith_shared.text.words import fold

_CODE_LETTERS = "BCDFGHJKLMNPQRSTVWXZ"  # No vowels, so that no code reads as a word or a month.


def check_raters(names: list[str]) -> None:
    for name in names:
        if not re.fullmatch(r"\w[\w .'’-]{0,59}", name):
            cause = "names a file, so it is up to 60 letters, digits, spaces, dots and hyphens"
            raise invalid_setting(f"the rater {shorten(name, 70)!r} {cause}")
    if len({name.casefold() for name in names}) < len(names):
        raise invalid_setting("two raters have the same name")


def design_study(
    articles: list[Article],
    system: System,
    published: dict[str, Headline],
    raters: list[str],
    also_masked: list[str],
    seed: int,
    versus: System | None = None,
) -> StudyKey:
    """Create a study's key.

    `published` holds the model's scores for each real headline, by article key.
    """
    shuffler = random.Random(seed)
    articles = shuffler.sample(articles, len(articles))
    blinders = [Blinder(article, also_masked) for article in articles]
    origins = []
    for key in map(key_of, articles):
        real = Origin(source="real", **published[key].model_dump())
        origins.append(
            [real, *_origins("generated", system, key), *_origins("versus", versus, key)]
        )
    # If any headline is in title case, all are put in it. Converting the other way would have to
    # guess which words are names, and its mistakes would give the source away.
    title_case = any(
        blinder.is_in_title_case(origin.text)
        for blinder, written in zip(blinders, origins, strict=True)
        for origin in written
    )

    drawn = []
    for number, (article, blinder, written) in enumerate(
        zip(articles, blinders, origins, strict=True), 1
    ):
        alike: dict[str, Row] = {}
        for origin in shuffler.sample(written, len(written)):
            shown = blinder.headline(origin.text, title_case=title_case)
            row = Row(id=row_id(number, len(alike) + 1), shown=shown, origins=[])
            alike.setdefault(fold(shown), row).origins.append(origin)
        facts = {"id": article.id, "brand": article.brand, "title": article.title}
        drawn.append(StudyArticle(**facts, shown=blinder.text, rows=list(alike.values())))

    content = digest([each.model_dump() for each in drawn])
    codes = {
        name: "".join(random.Random(content + name).choices(_CODE_LETTERS, k=5)) for name in raters
    }
    other = versus.about | {"name": versus.name} if versus else None
    return StudyKey(seed=seed, system=system.about, versus=other, raters=codes, articles=drawn)


def _origins(source: Source, system: System | None, key: str) -> list[Origin]:
    suggestions = system.predictions[key].suggestions if system else []
    return [
        Origin(source=source, is_first=at == 0, **each.model_dump())
        for at, each in enumerate(suggestions)
    ]


def changed_by_blinding(key: StudyKey) -> list[tuple[str, str]]:
    """The headlines whose words blinding changed, for a person to look over."""
    pairs = ((origin.text, row.shown) for row in key.rows.values() for origin in row.origins)
    return [(written, shown) for written, shown in pairs if fold(written) != fold(shown)]


def row_id(article: int, position: int) -> str:
    return f"{article:03}-{position:02}"
