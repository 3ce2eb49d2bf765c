import gzip
import json
from itertools import islice

import pytest

from headsmith_shared.text.language import foreign_language
from tests.support.places import ARTICLE, real_data

FINNISH = "Kaupunginvaltuusto päätti tiistaina sulkea sataman sillan autoilta kahdeksi vuodeksi."
CHINESE = "市议会周二投票决定，海港大桥将对汽车关闭两年。"


@pytest.mark.parametrize(
    ("text", "expected", "found"),
    [
        (FINNISH, ["en"], "fi"),
        (CHINESE, ["en"], "zh"),
        (ARTICLE, ["fi"], "en"),
        (FINNISH, ["en", "fi"], None),
        (FINNISH, [], None),
        (FINNISH, ["a language nobody knows"], None),
        (f'{ARTICLE} The sign read "{FINNISH}"', ["en"], None),
        ("Real Madrid 2, Paris Saint-Germain 1", ["en"], None),
        ("Hi", ["en"], None),
    ],
)
def test_only_a_clearly_foreign_text_is_named(text, expected, found):
    assert foreign_language(text, expected) == found


@pytest.mark.parametrize(
    ("name", "found"), [("en-wikinews", None), ("fi-digitoday", "fi"), ("ru-wikinews", "ru")]
)
def test_real_articles(name, found):
    with gzip.open(real_data(f"news/{name}.jsonl.gz")) as lines:
        bodies = [json.loads(line)["body"] for line in islice(lines, 200)]
    assert {foreign_language(body, ["en"]) for body in bodies} == {found}
