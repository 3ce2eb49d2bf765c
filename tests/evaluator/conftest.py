from contextlib import closing

import pytest

from headsmith_evaluator.evaluator import Evaluator
from headsmith_evaluator.options import EvaluatorOptions


@pytest.fixture(params=["sqlite", "postgresql"])
def location(request, tmp_path):
    if request.param == "sqlite":
        return str(tmp_path / "events.db")
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
def evaluator(location):
    with closing(Evaluator(EvaluatorOptions(location))) as opened:
        yield opened
