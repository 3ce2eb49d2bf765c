import pytest

from headsmith.v1 import generator_pb2 as pb
from headsmith_generator.analysis.article_index import ArticleIndex
from headsmith_generator.responses import suggestion
from headsmith_generator.verifiers.lexical import compare
from headsmith_generator.writers.base import Draft
from tests.support.places import ARTICLE

ENGLISH = """The United States will lend five million dollars to Syria, the Department of Justice said on \
Monday. It follows a loan of £858m in 2019, and a rise of 3.14 per cent in 1,500 prices.

"We will not back down," Senator O'Brien of Florida told us. Between 5 and 6 billion people use the \
U.N. scheme, twenty-five of them in Bora Bora and Łódź. The Republicans won 2-1 in North Korea and South Korea."""
FINNISH = """Presidentti Sauli Niinistö vieraili tiistaina Turussa ja tapasi Nokian johtoa. Yhtiö irtisanoo \
11 000 työntekijää ja säästää viisi miljoonaa euroa eli 2,5 prosenttia. EU:n Venäjä-pakotteet jatkuvat."""
RUSSIAN = """Президент Саули Ниинистё прибыл в Москву и встретился с Владимиром Путиным. Россия выделит \
Ирану пять миллионов рублей. «Мы не отступим», — сказал он."""


def findings_of(headline, index):
    return compare(headline, index).findings()


def warnings(headline, article=ENGLISH):
    checked = suggestion(Draft(headline), findings_of(headline, ArticleIndex(article)))
    found = checked.warnings
    assert all(headline[each.start : each.end] == each.text in each.message for each in found)
    return [
        (pb.WarningKind.Name(each.kind).removeprefix("WARNING_KIND_"), each.text) for each in found
    ]


@pytest.mark.parametrize(
    "headline",
    [
        "US lends $5m to Syria",
        "U.S. lends 5,000,000 to Syrians, says DOJ",
        "UN scheme reaches 6bn, or at least 5 billion",
        "Loan of £860 million follows 3.1% rise in 1500 prices",
        "America Lends Five Million To Syrian Farmers After Long Talks",
        "GOP wins 2-1 as Fla. senator says 'we won't back down'",
        "O’Brien’s 25 in Bora Bora and Lodz",
        "One of the first face to face talks is unwinnable",
        "North Korea and South Korea",
        "Loan of more than £800m follows 5m dollars",
        "REPUBLICANS WIN IN SYRIA",
    ],
)
def test_another_way_of_saying_it_is_not_flagged(headline):
    assert warnings(headline) == []


@pytest.mark.parametrize(
    ("headline", "expected"),
    [
        ("US lends $7m to Syria", ("NUMBER", "$7m")),
        ("US lends five trillion", ("NUMBER", "five trillion")),
        ("Loan of $858m", ("NUMBER", "$858m")),
        ("US lends £5m", ("NUMBER", "£5m")),
        ("Loan of 858 million euros", ("NUMBER", "858 million")),
        ("Loan of £800m", ("NUMBER", "£800m")),
        ("Senator: 'Syrians' lives are at risk'", ("QUOTE", "Syrians' lives are at risk")),
        ("Prices up 25%", ("NUMBER", "25%")),
        ("A loan in 2020", ("NUMBER", "2020")),
        ("😊 US lends to Iraq", ("NAME", "Iraq")),
        ("Brighton lends to Syria", ("NAME", "Brighton")),
        ("Senator Lends Money To China", ("NAME", "China")),
        ("Senator tells Red Cross of loan", ("NAME", "Red Cross")),
        ("FBI lends to Syria", ("NAME", "FBI")),
        ("Senator: 'We will back down soon'", ("QUOTE", "We will back down soon")),
        ("Senator: “will fight on”", ("QUOTE", "will fight on")),
        ("US lends to flurbish Syria", ("UNKNOWN_WORD", "flurbish")),
        ("US lends to to Syria", ("REPETITION", "to")),
        ("Syria loan follows Syria rise", ("REPETITION", "Syria")),
    ],
)
def test_what_the_article_lacks_is_flagged_where_it_stands(headline, expected):
    assert warnings(headline) == [expected]


def test_a_quote_may_not_lose_its_not():
    article = '"The bridge is not safe for lorries," the mayor said on Monday.'
    assert warnings("Bridge 'not safe'", article) == []
    assert warnings("'Bridge is safe'", article) == [("QUOTE", "Bridge is safe")]
    assert warnings("Bridge 'safe for lorries'", article) == [("QUOTE", "safe for lorries")]


def test_halves_points_and_rounding():
    article = (
        "Half a million left, and the rate fell by 5 percentage points. In all 1,980 were hurt."
    )
    assert warnings("500,000 leave as rate falls 5 points and 2,000 are hurt", article) == []
    assert warnings("A million leave as rate falls 5%", article) == [
        ("NUMBER", "million"),
        ("NUMBER", "5%"),
    ]


def test_an_acronym_is_not_the_word_that_it_spells():
    assert warnings("Mayor turns to US", "The mayor told us that he would not resign.") == [
        ("NAME", "US")
    ]


@pytest.mark.parametrize(
    ("article", "headline", "expected"),
    [
        (FINNISH, "Niinistön vierailu Turkuun: Nokia säästää 5 miljoonaa", []),
        (FINNISH, "Venäjän pakotteet purevat, sanoo EU: 11000 saa lähteä, 2,5 % säästyy", []),
        (FINNISH, "Tuleeko Nokia-pomolle säästökuuri? Viiden miljoonan Venäjäpakotteet", []),
        (FINNISH, "Halosen vierailu Tampereelle", [("NAME", "Halosen"), ("NAME", "Tampereelle")]),
        (FINNISH, "Nokia säästää kuusi miljoonaa", [("NUMBER", "kuusi miljoonaa")]),
        (RUSSIAN, "Путин принял Ниинисте в Москве: Иран получит 5 млн от РФ", []),
        (RUSSIAN, "Ирак получит 7 млн", [("NUMBER", "7 млн"), ("NAME", "Ирак")]),
        (RUSSIAN, "Путин: «Мы победим»", [("QUOTE", "Мы победим")]),
        (
            "海港大桥将于三月关闭两年，市议会周二以31票通过。",
            "大桥关闭，32票通过",
            [("NUMBER", "32")],
        ),
    ],
)
def test_other_languages(article, headline, expected):
    assert warnings(headline, article) == expected


def test_the_whole_article_counts_and_evidence_is_its_own_sentence():
    last = "The ferry will be run by Nordlink for 14 months."
    findings = findings_of(
        "Nordlink to run ferry for 14 months", ArticleIndex(f"{ARTICLE * 20}\n\n{last}")
    )
    offered = suggestion(Draft(""), findings)
    assert (offered.warnings, offered.evidence) == ([], [last])


def test_support_falls_from_copied_to_stitched_to_invented():
    index = ArticleIndex(ARTICLE)
    copied, stitched, invented = (
        findings_of(headline, index)
        for headline in (
            "Council will run a free ferry",
            "Shop owners will run a free ferry",
            "Pirates seize a cruise liner",
        )
    )
    assert 1 > copied.support > stitched.support > invented.support > 0
    assert [len(each.evidence) for each in (copied, stitched, invented)] == [1, 2, 0]


@pytest.mark.parametrize(
    "headline",
    [
        "'",
        "1" * 400,
        "1.2.3,4 5,,6",
        "\u0301",
        "٣ مليون",
        "“ ” '' ()",
        "½ ²",
        "1" + " trillion" * 30,
    ],
)
def test_odd_headlines_get_an_answer(headline):
    assert 0 <= findings_of(headline, ArticleIndex(f"{ENGLISH} {headline}")).support <= 1


@pytest.mark.parametrize(
    ("article", "right", "wrong"),
    [
        ("Rs 12 crore", "Rs 120 million", "Rs 12 lakh"),
        ("3.5 lakh homes", "350,000 homes", "35,000 homes"),
        ("Rs. 1,50,000", "₹150,000", "$150,000"),
        ("80 million yen", "¥80m", "$80m"),
        ("80 million yuan", "80m yuan", "80m yen"),
        ("9 million Swiss francs", "CHF 9m", "€9m"),
        ("six and a half billion dollars", "$6.5bn", "$6bn"),
        ("6 and a half billion dollars", "$6.5bn", "$6bn"),
        ("2½ million cars", "2.5 million cars", "2 million cars"),
        ("a million and a half cars", "1.5 million cars", "1 million cars"),
        ("three-quarters of a million cars", "750,000 cars", "1 million cars"),
        ("a quarter of a million cars", "250,000 cars", "1 million cars"),
        ("one hundred and forty cars", "140 cars", "40 cars"),
        ("two thousand three hundred and five cars", "2,305 cars", "305 cars"),
        ("between five hundred and two thousand cars", "2,000 cars", "502,000 cars"),
        ("64 per cent of cars", "two-thirds of cars", "three-quarters of cars"),
        ("four-fifths of cars", "80% of cars", "4 cars"),
        ("a 4-2 win after 2-0", "2–4 loss", "4-0 win"),
        ("a 4-2 win", "4-2 win", "2-2 draw"),
        ("a win by four goals to two", "4-2 win", "4-3 win"),
    ],
)
def test_numbers_are_compared_as_people_write_them(article, right, wrong):
    text = f"The report of the meeting was about {article}, the council said."
    assert warnings(f"Report on {right}", text) == []
    assert [kind for kind, _ in warnings(f"Report on {wrong}", text)] == ["NUMBER"]


def test_a_range_or_a_score_after_a_figure_is_not_taken_for_a_wrong_score():
    assert warnings("Workers aged 18-25", "Workers must be 18. None of them is over 25.") == []
    found = warnings("Rovers win game 7 102-99", "Rovers won game 7 on Sunday, by 102-99.")
    assert [text for _, text in found if "-" in text] == []


DENIED = "В Кремле опровергли сообщения о том, что министр Иван Петров арестован за взятку."
CLAIMED = "Poliisi lopetti tutkinnan, vaikka oppositio väittää, että Virtanen otti lahjuksia."


@pytest.mark.parametrize(
    ("body", "headline", "dropped"),
    [
        (DENIED, "Иван Петров арестован за взятку", ["опровергли"]),
        (DENIED, "В Кремле опровергли, что Петров арестован", []),
        (CLAIMED, "Virtanen otti lahjuksia", ["väittää"]),
        (CLAIMED, "Oppositio: Virtanen otti lahjuksia", []),
        (CLAIMED, "Poliisi lopetti tutkinnan", []),
    ],
)
def test_a_denied_or_claimed_clause_is_not_stated_as_fact(body, headline, dropped):
    warnings = compare(headline, ArticleIndex(body, ("fi", "ru"))).warnings
    assert [each.message.split("“")[1].split("”")[0] for each in warnings] == dropped
