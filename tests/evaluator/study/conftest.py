import pytest

from headsmith_evaluator.scoring.articles import key_of
from headsmith_evaluator.scoring.predictions import Headline, Prediction, System
from headsmith_evaluator.study.design import design_study
from headsmith_evaluator.study.workbook import workbook_for
from tests.support.newsroom import articles

RATERS = ["synthetic-1", "synthetic-2", "synthetic-3"]


@pytest.fixture
def draw():
    def system_of(items, texts):
        suggestions = [Headline(text=text, score=-0.12 * n) for n, text in enumerate(texts, 1)]
        return System("", {}, {key_of(each): Prediction(suggestions=suggestions) for each in items})

    def draw(
        items, texts=("=1+1", "-5C tonight", "Ferry to run", "Cables rust"), seed=0, versus=()
    ):
        published = {key_of(each): Headline(text=each.title) for each in items}
        other = system_of(items, versus) if versus else None
        return design_study(items, system_of(items, texts), published, RATERS, [], seed, other)

    return draw


@pytest.fixture
def key(draw):
    return draw(articles(4))


@pytest.fixture
def workbook(key, tmp_path):
    path = tmp_path / "returned.xlsx"
    path.write_bytes(workbook_for(key, RATERS[1]))
    return path
