import pytest

from tests.release.manual import Manual

README = """
Run `headsmith models add desk --promote --precision int8`, and then `prune`. The seed is prose.
Set `HEADSMITH_WRITER_KEY` and `epochs`. `GET /v1/tests` counts in `requests_total{code}`.

```python
Client("here").generate(article, count=3)
```
"""


@pytest.fixture
def manual(tmp_path):
    (tmp_path / "README.md").write_text(README)
    (tmp_path / "protos").mkdir()
    (tmp_path / "protos/a.proto").write_text("service DeskService {}\nmessage Article {}")
    return Manual(tmp_path)


@pytest.mark.parametrize(
    ("probe", "row", "kind", "is_shown"),
    [
        ("flags", "headsmith models prune", "command", True),
        ("flags", "headsmith models remove", "command", False),
        ("flags", "headsmith models remove --promote", "bool", False),
        ("flags", "headsmith models add $1", "str", True),
        ("flags", "headsmith models add --promote", "bool", True),
        ("flags", "headsmith models add --prom", "bool", False),
        ("flags", "headsmith models add --writer-key", "str, HEADSMITH_WRITER_KEY", True),
        ("flags", "headsmith models add --precision=int8", "choice", True),
        ("flags", "headsmith models add --precision=float16", "choice", False),
        ("python_names", "client.Client.generate(count=)", "keyword", True),
        ("python_names", "client.Client.generate(timeout=)", "keyword", False),
        ("python_names", "client.Client.check(count=)", "keyword", False),
        ("python_names", "client.Client($1)", "address", True),
        ("python_names", "client.Client($2)", "token", False),
        ("python_names", "v1.a_pb2_grpc.DeskServiceStub", "generated", True),
        ("python_names", "v1.a_pb2_grpc.first_version_is_lower", "generated", False),
    ],
)
def test_a_row_is_pinned_only_if_the_docs_show_it(manual, probe, row, kind, is_shown):
    assert bool(manual.shown(probe, {row: kind})) == is_shown


def test_a_word_of_prose_is_not_a_recipe_key(manual):
    answer = {"names": {}, "keys": {"epochs": True, "seed": True}}
    assert manual.shown("recipes", answer)["keys"] == {"epochs": True}


def test_a_server_keeps_its_answers_and_loses_the_names_that_are_not_shown(manual):
    answer = {
        "routes": {"GET /v1/tests": True, "GET /v1/test": True, "GET /tests": True, "GET /": True},
        "metrics": {"headsmith_requests": "counter", "headsmith_other": "gauge"},
        "labels": {"headsmith_requests": {"code": True, "method": True}, "headsmith_other": {}},
        "stored": 3,
    }
    assert manual.shown("server", answer) == {
        "routes": {"GET /v1/tests": True},
        "metrics": {"headsmith_requests": "counter"},
        "labels": {"headsmith_requests": {"code": True}},
        "stored": 3,
    }
