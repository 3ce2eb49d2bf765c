import gzip
import json
from itertools import islice

import pytest

from headsmith_shared.text.language import foreign_language, language_given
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


SEVEN = ("en", "de", "es", "fr", "it", "pt", "ru")


@pytest.mark.parametrize("expected", [("en",), SEVEN, (*SEVEN, "fi", "pl")])
@pytest.mark.parametrize(
    "brief",
    [
        "Yrjö Mäkäräinen and Sirkka Lähteenmäki were elected to lead the council of Äänekoski.",
        "Jürgen Müller and Günther Schäfer scored for Borussia Mönchengladbach against Fürth.",
        "João Gonçalves and Conceição Magalhães won in São João da Madeira on Sunday.",
        "Wojciech Szczęsny and Grzegorz Krychowiak have left Łódź for Bydgoszcz.",
        "Íñigo Muñoz will replace José María Fernández as mayor of Alcalá de Henares.",
    ],
)
def test_an_english_brief_full_of_foreign_names_is_english(brief, expected):
    assert foreign_language(brief, expected) is None
    assert language_given(brief, expected) == "en"


@pytest.mark.parametrize(
    ("code", "brief"),
    [
        ("de", "John Smith gewinnt das Rennen in New York vor Michael Wright."),
        ("es", "John Smith ganó la carrera de New York por delante de Michael Wright."),
        ("fr", "John Smith a remporté la course de New York devant Michael Wright."),
        ("it", "John Smith ha vinto la gara di New York davanti a Michael Wright."),
        ("pt", "John Smith venceu a corrida de New York à frente de Michael Wright."),
        ("ru", "Компания General Motors купила у Goldman Sachs долю в Cruise Automation."),
        ("fi", "John Smith voitti sunnuntaina New Yorkin kilpailun ennen Michael Wrightia."),
        ("nl", "John Smith heeft zondag de wedstrijd in New York gewonnen voor Michael Wright."),
        (
            "uk",
            "Компанія General Motors придбала в Goldman Sachs частку, і вже її продає.",
        ),
    ],
)
def test_a_brief_full_of_english_names_keeps_its_language(code, brief):
    assert language_given(brief, SEVEN) == code
    assert foreign_language(brief, SEVEN) == (None if code in SEVEN else code)
