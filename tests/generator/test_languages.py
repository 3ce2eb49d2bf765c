"""Headlines in German, Spanish, French, Italian, Portuguese and Russian, through the filter."""

import gzip
import json

import pytest

from headsmith.v1 import generator_pb2 as pb
from headsmith_generator.analysis.article_index import ArticleIndex
from headsmith_generator.options import Limits
from headsmith_generator.pipeline import Pipeline
from headsmith_generator.style.edits import restyle
from headsmith_generator.style.house import HouseStyle, Style
from tests.generator.test_pipeline import ListWriter
from tests.support.places import real_data

ARTICLES = {
    "de": """Der Stadtrat von Kiel hat am Dienstag beschlossen, die alte Hafenbrücke für zwei \
Jahre zu sperren. Die Kosten trägt die EU, sagte Bürgermeisterin Anna Vogel. Viele Pendler \
leben im Norden.""",
    "es": """El ayuntamiento de Bilbao decidió el martes cerrar el puente del puerto durante \
dos años. La alcaldesa, Marta Castillo, dijo que la Unión Europea pagará las obras y que la \
OTAN no lo usa.""",
    "fr": """Le conseil municipal de Nantes a décidé mardi de fermer le pont du port pendant \
deux ans. La maire, Claire Boulanger, affirme que l'État et la SNCF paieront les travaux d'un \
ouvrage venu d'Italie.""",
    "it": """Il consiglio comunale di Genova ha deciso martedì di chiudere il ponte del porto \
per due anni. La sindaca Anna Bianchi ha detto che è il cantiere più grande dell'Italia e che \
la 'ndrangheta resta fuori.""",
    "pt": """A câmara do Porto decidiu na terça-feira fechar a ponte aos carros durante dois \
anos. A presidente, Ana Coelho, disse que as obras não vão parar e que a União Europeia paga a \
conta.""",
    "ru": """Городской совет Самары во вторник решил закрыть мост через Волгу на два года. Мэр \
Анна Соколова сказала, что ремонт оплатит РЖД, а камеры поставят Apple и Samsung Electronics.""",
    "en": """The council of Jyväskylä voted on Tuesday to close the bridge for two years. The \
mayor, Päivi Määttä, said that Deutsche Bahn and Société Générale would pay for the work.""",
}


class ChatWriter(ListWriter):
    languages, is_chat = tuple(ARTICLES), True


async def response_to(written, body, style=None, **rules):
    house = HouseStyle(default=Style(**style or {}))
    request = pb.GenerateRequest(article=pb.Article(body=body), rules=pb.Rules(**rules))
    return (await Pipeline(house, Limits()).generate(request, ChatWriter([written]))).response


async def shown(written, body, style=None, **rules):
    """With ~ for a no-break space."""
    response = await response_to(written, body, style, **rules)
    return [each.text.replace("\xa0", "~") for each in response.suggestions]


@pytest.mark.parametrize(
    ("code", "written", "styled"),
    [
        (
            "de",
            "Kiel Sperrt Die Alte Hafenbrücke Für Zwei Jahre",
            "Kiel sperrt die alte Hafenbrücke für zwei Jahre",
        ),
        ("de", 'Vogel: "Das Leben Geht Weiter"', "Vogel: „Das Leben geht weiter“"),
        ("de", "Pendler Leben Mit Großen Sorgen", "Pendler leben mit großen Sorgen"),
        ("de", "EU Zahlt: Stadt Schließt Brücke", "EU zahlt: Stadt schließt Brücke"),
        ("de", "kiel sperrt die brücke", "Kiel sperrt die Brücke"),
        ("de", "KIEL SPERRT BRÜCKE MIT GELD DER EU", "Kiel sperrt Brücke mit Geld der EU"),
        ("de", "Vogel: \"Wir sagen 'Nein' dazu\"", "Vogel: „Wir sagen ‚Nein‘ dazu“"),
        ("de", "Stadtrat lehnt Neubau ab", "Stadtrat lehnt Neubau ab"),
        ("de", "**Schlagzeile:** Kiel sperrt Brücke.", "Kiel sperrt Brücke"),
        ("es", "¿Por Qué Cierra Bilbao El Puente?", "¿Por qué cierra Bilbao el puente?"),
        ("es", "¡adiós al puente de bilbao!", "¡Adiós al puente de Bilbao!"),
        (
            "es",
            "Castillo: 'La Unión Europea Pagará Las Obras'",
            "Castillo: “La Unión Europea pagará las obras”",
        ),
        (
            "es",
            "La OTAN Y Castillo Piden Una Ayuda Europea",
            "La OTAN y Castillo piden una ayuda europea",
        ),
        ("es", 'Titular: "Bilbao cierra el puente"', "Bilbao cierra el puente"),
        (
            "fr",
            'Boulanger Promet Un Pont "Plus Sûr" À Nantes',
            "Boulanger promet un pont «~plus sûr~» à Nantes",
        ),
        (
            "fr",
            "L'État Paie La Fin D'Un Pont Venu D'Italie",
            "L’État paie la fin d’un pont venu d’Italie",
        ),
        ("fr", "l'Italie salue l'\"audace\" de Nantes", "L’Italie salue l’«~audace~» de Nantes"),
        ("fr", "« Non » au « péage »", "«~Non~» au «~péage~»"),
        ("fr", "Titre : « Nantes ferme son pont »", "Nantes ferme son pont"),
        (
            "it",
            "Genova Chiude Il Ponte Più Grande D'italia",
            "Genova chiude il ponte più grande d’Italia",
        ),
        (
            "it",
            "Bianchi: 'L'Italia Ha Bisogno Di Un'Opera'",
            "Bianchi: «L’Italia ha bisogno di un’opera»",
        ),
        (
            "it",
            "Titolo: Ponte chiuso, la 'ndrangheta resta fuori",
            "Ponte chiuso, la 'ndrangheta resta fuori",
        ),
        (
            "pt",
            'Coelho Diz Que Obras No Porto "Não Vão Parar"',
            "Coelho diz que obras no Porto “não vão parar”",
        ),
        ("pt", "Manchete: Porto fecha a ponte", "Porto fecha a ponte"),
        ("ru", "В Самаре Закроют Мост Через Волгу", "В Самаре закроют мост через Волгу"),
        ("ru", 'Соколова: "Ремонт Оплатит РЖД"', "Соколова: «Ремонт оплатит РЖД»"),
        ("ru", "Мост Впервые Закрыли Год Назад", "Мост впервые закрыли год назад"),
        ("ru", "Заголовок: «Самара закрывает мост»", "Самара закрывает мост"),
    ],
)
async def test_a_headline_gets_its_languages_case_and_quotes(code, written, styled):
    assert await shown(written, ARTICLES[code]) == [styled]
    assert await shown(styled.replace("~", "\xa0"), ARTICLES[code]) == [styled]


@pytest.mark.parametrize(
    ("code", "added", "written", "styled"),
    [
        ("de", "Sie sei «marode» und «teuer».", 'Brücke ist "marode"', "Brücke ist «marode»"),
        ("de", "Sie sei »marode« und »teuer«.", 'Brücke ist "marode"', "Brücke ist »marode«"),
        ("de", "Sie sei “marode” und “teuer”.", 'Brücke ist "marode"', "Brücke ist „marode“"),
        ("de", "Sie sei «marode» und „teuer“.", 'Brücke ist "marode"', "Brücke ist „marode“"),
        ("pt", "A ponte está «velha».", 'Ponte está "velha"', "Ponte está «velha»"),
        ("it", "Il ponte è “vecchio”.", 'Il ponte è "vecchio"', "Il ponte è “vecchio”"),
    ],
)
async def test_only_a_valid_and_consistent_variant_is_followed(code, added, written, styled):
    assert await shown(written, f"{ARTICLES[code]} {added}") == [styled]


async def test_a_house_style_wins():
    style = {"case": "title", "quotes": "“”"}
    assert await shown("Nantes ferme « son pont »", ARTICLES["fr"], style) == [
        "Nantes Ferme “Son Pont”"
    ]


@pytest.mark.parametrize(
    ("rules", "styled"),
    [
        ({"prefix": 'Le "Grand Pont" '}, 'Le "Grand Pont" de l’État ferme aujourd’hui'),
        ({"prefix": 'Le "Grand'}, 'Le "Grand pont" de l’État ferme aujourd’hui'),
        ({"require": ["l'État", "Grand Pont"]}, "Le «~Grand Pont~» de l'État ferme aujourd’hui"),
        ({"require": ["aujourd'hui"]}, "Le «~grand pont~» de l’État ferme aujourd'hui"),
    ],
)
async def test_what_the_editor_typed_stays(rules, styled):
    written = "Le \"Grand Pont\" De L'État Ferme Aujourd'hui"
    assert await shown(written, ARTICLES["fr"], **rules) == [styled]


async def test_the_spaces_in_french_quotes_count_towards_the_length():
    written = 'Un pont "fragile"'
    assert await shown(written, ARTICLES["fr"], max_chars=19) == ["Un pont «~fragile~»"]
    assert await shown(written, ARTICLES["fr"], max_chars=18) == []


@pytest.mark.parametrize(
    ("code", "written"),
    [
        ("de", "Kiel sperrt die Brücke wegen der"),
        ("de", "Hier ist eine passende Schlagzeile"),
        ("es", "Bilbao cierra el puente por"),
        ("es", "¡Claro! Aquí tienes un titular para el artículo"),
        ("fr", "Nantes ferme le pont de l'"),
        ("fr", "La maire : « Le pont ferme"),
        ("fr", "Voici un titre pour cet article"),
        ("it", "Genova chiude il ponte del"),
        ("it", "Ecco un titolo"),
        ("pt", "Porto fecha a ponte aos"),
        ("pt", "Aqui está a manchete"),
        ("ru", "Вот заголовок для статьи"),
    ],
)
async def test_a_preamble_or_an_unfinished_headline_is_not_offered(code, written):
    assert await shown(written, ARTICLES[code]) == []


@pytest.mark.parametrize(
    ("code", "written"),
    [
        ("de", "Kiel Closes Hafenbrücke for Two Years"),
        ("de", "Kiel sluit oude havenbrug voor twee jaar"),
        ("es", "Bilbao fecha a ponte do porto por dois anos"),
        ("fr", "Nantes Council Shuts Pont du Port for Repairs"),
        ("it", "Génova cierra el puente del puerto"),
        ("pt", "Porto cierra el puente a los coches"),
        ("ru", "У Самарі закриють міст через Волгу на два роки"),
        ("ru", "Самара затваря моста над Волга за две години"),
        ("ru", "V Samare zakroyut most cherez Volgu"),
        ("ru", "Самара closes bridge for repairs"),
        ("en", "Jyväskylä sulkee sillan kahdeksi vuodeksi"),
    ],
)
async def test_a_headline_in_another_language_is_rejected(code, written):
    response = await response_to(written, ARTICLES[code])
    assert not response.suggestions
    assert "in another language" in response.shortfall


@pytest.mark.parametrize(
    ("code", "written"),
    [
        ("de", "Anna Vogel in Kiel"),
        ("de", "Lockdown für Pendler: Homeoffice statt Brücke"),
        ("es", "Marta Castillo, contra la OTAN"),
        ("fr", "Voici pourquoi Nantes perd son titre"),
        ("it", "Genova, stop al ponte nel weekend"),
        ("pt", "Ana Coelho fecha ponte"),
        ("ru", "Apple и Samsung Electronics в Самаре"),
        ("en", "Päivi Määttä thanks Société Générale"),
    ],
)
async def test_names_and_loans_do_not_make_a_headline_foreign(code, written):
    assert await shown(written, ARTICLES[code]) == [written]


@pytest.mark.parametrize(
    ("code", "written", "max_chars", "is_offered"),
    [
        ("en", "Bridge to close, says Jyväskylä coun", 36, False),
        ("fr", "Nantes va fermer l'ouv", 23, False),
        ("en", "Bridge to close; \ufe0f\u200d", 17, False),
        ("en", "Bridge to close, says Jyväskylä council", 39, True),
        ("en", "Bridge to close after council vote", 34, True),
    ],
)
async def test_a_headline_that_was_squeezed_into_its_limit_is_not_offered(
    code, written, max_chars, is_offered
):
    assert bool(await shown(written, ARTICLES[code], max_chars=max_chars)) == is_offered


async def test_a_capital_after_a_colon_is_kept_only_for_a_name():
    assert await shown("Pont : Le conseil décide", ARTICLES["fr"]) == ["Pont : le conseil décide"]
    assert await shown("Pont : Nantes décide", ARTICLES["fr"]) == ["Pont : Nantes décide"]


async def test_an_editors_foreign_words_do_not_make_a_headline_foreign():
    written = "Breaking News of the Day: Brücke gesperrt"
    assert await shown(written, ARTICLES["de"], prefix="Breaking News of the Day: ") == [written]


async def test_a_name_is_known_behind_another_elision():
    request = pb.CheckRequest(headline="Genova, il cantiere più grande d'Italia")
    request.article.body = ARTICLES["it"]
    assert not (await Pipeline(HouseStyle(), Limits()).check(request, writer=None)).warnings


def test_published_german_headlines_come_back_from_title_case():
    with gzip.open(real_data("whole/world.jsonl.gz")) as lines:
        rows = [row for row in map(json.loads, lines) if row["language"] == "de"]
    restored = 0
    for row in rows:
        titled = " ".join(word[0].upper() + word[1:] for word in row["title"].split())
        styled = restyle(titled, Style(case="sentence"), ArticleIndex(row["body"]))
        restored += styled == row["title"]
    assert restored > 0.85 * len(rows)
