import pytest

from headsmith.v1 import generator_pb2 as pb
from headsmith_generator.analysis.article_index import ArticleIndex
from headsmith_generator.options import Limits
from headsmith_generator.pipeline import Pipeline
from headsmith_generator.style.cleanup import tidy
from headsmith_generator.style.edits import restyle
from headsmith_generator.style.house import Style, read_house_style
from headsmith_shared.errors import HeadsmithError
from headsmith_shared.text.lexicon import language_of
from tests.support.places import ROOT

ARTICLE = """The council voted to close the Harbour Bridge, which the NHS and Apple use. The bridge \
was opened by Ursula von der Leyen and Jo Smith in May. Drivers may use the U.S. ferry, said McDonald. \
It was Will Jones who met Kim Jong-un."""
EXAMPLE = read_house_style(ROOT / "examples/style.toml")


@pytest.mark.parametrize(
    ("style", "written", "styled"),
    [
        (
            {"case": "sentence"},
            "Council Votes To Close Harbour Bridge",
            "Council votes to close Harbour Bridge",
        ),
        (
            {"case": "sentence"},
            "Drivers May Lose A Bridge, NHS Tells Apple",
            "Drivers may lose a bridge, NHS tells Apple",
        ),
        (
            {"case": "sentence"},
            "McDonald Takes U.S. Ferry To London In May",
            "McDonald takes U.S. ferry to London in May",
        ),
        (
            {"case": "sentence"},
            "council snubs jo smith and the nhs",
            "Council snubs Jo Smith and the NHS",
        ),
        ({"case": "sentence"}, "COUNCIL SHUTS NHS BRIDGE", "Council shuts NHS bridge"),
        ({"case": "sentence"}, "iPhone Maker's $5m Bid", "iPhone maker's $5m bid"),
        (
            {"case": "title"},
            "council to close a bridge: the cost of an iPhone",
            "Council to Close a Bridge: The Cost of an iPhone",
        ),
        (
            {"case": "title"},
            "What von der Leyen won't vote for",
            "What von der Leyen Won't Vote For",
        ),
        ({"case": "sentence"}, "Drivers Leave For New Zealand", "Drivers leave for New Zealand"),
        (
            {"case": "sentence"},
            "Council Meets Will Jones And The WHO",
            "Council meets Will Jones and the WHO",
        ),
        (
            {"case": "title"},
            "Amazon.com sends Kim Jong-un 5 km north",
            "Amazon.com Sends Kim Jong-un 5 km North",
        ),
        ({"case": "sentence"}, "The Council votes to shut it", "The council votes to shut it"),
        ({"quotes": "‘’"}, 'Smith\'s "no choice" vote', "Smith’s ‘no choice’ vote"),
        ({"quotes": '""'}, "‘We can’t’, say drivers’ groups", "\"We can't\", say drivers' groups"),
        (
            {"quotes": "«»"},
            "Bridge is 'not for cars' says Smith",
            "Bridge is «not for cars» says Smith",
        ),
        (
            {"quotes": "‘’"},
            "A ‘90s bridge for the class of '92",
            "A ’90s bridge for the class of ’92",
        ),
        ({"case": "title"}, "Council takes on the ferry", "Council Takes On the Ferry"),
        ({"case": "title"}, "Council votes on the ferry", "Council Votes on the Ferry"),
        ({"case": "title"}, "Apple-made bridge goes NHS-wide", "Apple-Made Bridge Goes NHS-Wide"),
        ({"case": "sentence"}, "Drivers Assoc. Backs Ferry", "Drivers Assoc. backs ferry"),
        ({"final_punctuation": "none"}, "Bridge to shut?!", "Bridge to shut"),
        ({"final_punctuation": "no-full-stop"}, "Ferry to the U.S.", "Ferry to the U.S."),
        ({"final_punctuation": "full-stop"}, "Bridge to shut", "Bridge to shut."),
        ({"case": "title", "spellings": ["eBay"]}, "Ebay buys bridge", "eBay Buys Bridge"),
    ],
)
def test_restyling_keeps_names_and_settles_at_once(style, written, styled):
    style, index = Style(**style), ArticleIndex(ARTICLE)
    assert restyle(written, style, index) == styled == restyle(styled, style, index)


@pytest.mark.parametrize(
    ("written", "styled"),
    [
        ("Nurses march over pay", "Nurses march over pay"),
        ("Nurses To March Over Wages", "Nurses to march over wages"),
        ("Nurses strike in march", "Nurses strike in March"),
        ("Who Is Going On Strike?", "Who is going on strike?"),
        ("The Nurse Who Walked Out", "The nurse who walked out"),
        ("Who backs nurses", "WHO backs nurses"),
        ("Nurses to bill the town", "Nurses to bill the town"),
    ],
)
def test_a_name_in_the_article_does_not_capitalise_its_namesake(written, styled):
    index = ArticleIndex("Nurses will strike on 3 March, and the WHO and old Bill are with them.")
    assert restyle(written, Style(case="sentence"), index) == styled


@pytest.mark.parametrize(
    ("code", "word", "opening"),
    [("nl", "ijzel", "IJzel"), ("tr", "ilk", "İlk"), ("ka", "ხიდი", "ხიდი"), ("en", "ice", "Ice")],
)
def test_the_first_capital_is_the_languages_own(code, word, opening):
    assert tidy(word, language_of(code)) == opening


def test_a_brand_adds_to_the_default():
    courier = EXAMPLE.of(" courier")
    assert (courier.case, courier.final_punctuation) == ("title", "no-full-stop")
    assert {"slams", "amid"} < set(courier.banned)
    assert (courier.slots["web"].max_chars, courier.slots["push"].max_chars) == (100, 45)
    assert EXAMPLE.of("unheard of") == EXAMPLE.of("")
    assert (EXAMPLE.of("").case, EXAMPLE.of("").slots["web"].max_chars) == ("sentence", 80)


async def test_an_editors_headline_is_held_to_the_style_and_the_rules():
    headline = " Smith SLAMS council over the closing of Harbour Bridge."
    request = pb.CheckRequest(headline=headline, slot="push", rules=pb.Rules(require=["ferry"]))
    request.article.body = ARTICLE
    checked = await Pipeline(EXAMPLE, Limits()).check(request, writer=None)
    found = {(each.kind, headline[each.start : each.end]) for each in checked.warnings}
    assert found == {
        (pb.WARNING_KIND_BANNED, "SLAMS"),
        (pb.WARNING_KIND_LENGTH, "ur Bridge."),
        (pb.WARNING_KIND_MISSING, ""),
        (pb.WARNING_KIND_STYLE, "."),
    }


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('[default]\ncase = "upper"', "default.case: Input should be 'sentence'"),
        ("[default]\nbaned = []", "default.baned: Extra inputs"),
        ('[brands.x]\nbanned = "slams"', "brands.x.banned: Input should be a valid list"),
        ("[default.slots]\nseo = {min_chars = 9, max_chars = 5}", "min_chars is over max_chars"),
        ("[brands.a]\n[brands.A]", "differ only in letter case"),
        ("format_version = 2", "needs a newer Headsmith"),
        ("[default", "not valid TOML"),
    ],
)
def test_a_bad_style_file_is_named_with_its_fault(tmp_path, content, cause):
    (tmp_path / "style.toml").write_text(content)
    with pytest.raises(HeadsmithError, match=f"style.toml: .*{cause}"):
        read_house_style(tmp_path / "style.toml")


WIRE = """CAPE ORLEY, Maine (AP) — The town shut its pool at 7 p.m. on Monday under a 10-year plan. \
Its profits fell, said the YMCA, which runs rock 'n' roll nights and a webcam there."""


@pytest.mark.parametrize(
    ("style", "written", "styled"),
    [
        ({"case": "sentence"}, "Pool Shuts In Cape Orley", "Pool shuts in Cape Orley"),
        ({"case": "sentence"}, "CAPE ORLEY SHUTS ITS POOL", "Cape Orley shuts its pool"),
        (
            {"case": "sentence"},
            "Pool Shuts At 7 p.m. From Monday",
            "Pool shuts at 7 p.m. from Monday",
        ),
        ({"case": "sentence"}, "YMCA Profits drop", "YMCA profits drop"),
        ({"case": "title"}, "Pool shuts at 7 p.m. on Monday", "Pool Shuts at 7 p.m. on Monday"),
        ({"case": "title"}, "Town has 10-year plan", "Town Has 10-Year Plan"),
        ({"spellings": ["webcam"]}, "WebCam shows the Webcam", "Webcam shows the webcam"),
        ({"spellings": ["webcam"], "case": "title"}, "Pool gets webcam", "Pool Gets Webcam"),
        ({"spellings": ["eBay"]}, "Ebay sells pool", "eBay sells pool"),
        ({"quotes": "“”"}, "Rock 'n' roll is 'over'", "Rock ’n’ roll is “over”"),
    ],
)
def test_datelines_times_and_house_spellings_are_cased_as_a_desk_would(style, written, styled):
    for text in (written, styled):
        assert restyle(text, Style(**style), ArticleIndex(WIRE)) == styled
