"""The order of warnings, the sentence that a wrong number points to, and repeats in sentences."""

import pytest

from headsmith.v1 import generator_pb2 as pb
from headsmith_generator.analysis.article_index import ArticleIndex
from headsmith_generator.options import Limits
from headsmith_generator.pipeline import Pipeline
from headsmith_generator.responses import most_specific_first
from headsmith_generator.style.house import HouseStyle
from headsmith_generator.verifiers.lexical import compare
from tests.support.places import ARTICLE


def found(headline, kind, article=ARTICLE):
    warnings = compare(headline, ArticleIndex(article)).warnings
    return [each for each in warnings if each.kind == kind]


def names(warnings):
    return [pb.WarningKind.Name(each.kind).removeprefix("WARNING_KIND_") for each in warnings]


def test_every_kind_has_its_place_and_one_kind_is_in_order_of_place():
    every = [pb.Warning(kind=each, start=each) for each in pb.WarningKind.values()[1:]]
    ordered = most_specific_first([*every, pb.Warning(kind=pb.WARNING_KIND_NUMBER)])
    assert " ".join(names(ordered)) == (
        "LEGAL NUMBER NUMBER NAME QUOTE UNKNOWN_WORD UNSUPPORTED REPETITION "
        "BANNED MISSING LENGTH STYLE"
    )
    assert [each.start for each in ordered[1:3]] == [0, pb.WARNING_KIND_NUMBER]


async def test_a_check_puts_a_wrong_number_before_all_that_precedes_it():
    request = pb.CheckRequest(
        article=pb.Article(body="The council may close the bridge to 12 buses."),
        headline="Shocking: Brighton council closes bridge to 70 buses",
        rules=pb.Rules(ban=["shocking"]),
    )
    checked = await Pipeline(HouseStyle(), Limits()).check(request, writer=None)
    assert names(checked.warnings) == ["NUMBER", "NAME", "UNSUPPORTED", "BANNED"]


@pytest.mark.parametrize(
    ("headline", "right"),
    [
        ("Council votes to close Harbour Bridge for five years", "for two years"),
        ("Council votes to close Harbour Bridge in $95m repair", "$85 million"),
        ("Price tag of €85m", "$85 million"),
        ("Drivers face 17-mile detour", "11 miles"),
        ("Bridge that opened in 1972 to close", "1962"),
        ("Old town bridge closure brings 900 parking spaces", "600 parking spaces"),
        ("Bridge used by 70,000 vehicles to close", "40,000 vehicles"),
        ("Bridge to shut on 8 March", "3 March"),
        ("Closure vote passed by 31 to 7", "31 to 12"),
        ("Lorries to take 55 minutes longer", "40 minutes"),
        ("Free ferry to run every 25 minutes", "every ten minutes"),
        ("Rust was first reported 15 years ago", "nine years ago"),
    ],
)
def test_a_wrong_number_points_to_the_sentence_with_the_right_one(headline, right):
    [warning] = found(headline, pb.WARNING_KIND_NUMBER)
    finding, _, sentence = warning.message.partition(" Read: “")
    assert finding == f"The article does not give the number {warning.text}."
    assert right in sentence
    assert sentence.removesuffix("”") in ARTICLE


@pytest.mark.parametrize("headline", ["Bridge weighs 900 tonnes", "Zoo gets 77 penguins"])
def test_no_sentence_is_quoted_if_none_has_such_a_number(headline):
    [warning] = found(headline, pb.WARNING_KIND_NUMBER)
    assert warning.message == f"The article does not give the number {warning.text}."


@pytest.mark.parametrize(
    ("article", "headline", "quoted"),
    [
        (
            "The crash closed one of the roads. Police said that one driver was hurt.",
            "Crash closes roads and hurts four drivers",
            "Police said that one driver was hurt.",
        ),
        (
            "The fire at the mill killed 3 workers. Another 12 were hurt in the fire.",
            "Mill fire kills 3 workers, injures 17",
            "Another 12 were hurt in the fire.",
        ),
        (
            "The youth side drew 3-3 on Friday. On Sunday, Rovers beat United 2-1 at home.",
            "Rovers beat United 3-1",
            "On Sunday, Rovers beat United 2-1 at home.",
        ),
    ],
)
def test_the_right_number_counts_the_same_thing_and_is_not_already_used(article, headline, quoted):
    [warning] = found(headline, pb.WARNING_KIND_NUMBER, article)
    assert warning.message.endswith(f" Read: “{quoted}”")


def test_a_long_sentence_is_cut_so_that_its_number_stays():
    article = f"The council, {'which had met and talked, ' * 20}will add 600 spaces in the town."
    [warning] = found("Council to add 900 spaces", pb.WARNING_KIND_NUMBER, article)
    quoted = warning.message.partition("Read: ")[2]
    assert quoted.startswith("“…")
    assert quoted.endswith("will add 600 spaces in the town.”")
    assert len(quoted) <= 242


@pytest.mark.parametrize(
    ("text", "repeated"),
    [
        (
            "The council has voted to close the Harbour Bridge to cars for two years, although "
            "buses and bicycles will still be able to cross the bridge.",
            [],
        ),
        (
            "Drivers face a detour of 11 miles when the bridge shuts in March, but the council "
            "will run a free ferry for drivers during rush hour",
            [],
        ),
        ("The bridge will shut to cars in March, but buses may still cross the bridge.", []),
        ("Bridge to shut to cars in March as buses keep bridge", ["bridge"]),
        ("Bridge to shut to cars in March as buses keep bridge.", ["bridge"]),
        (
            "The council has voted to to close the Harbour Bridge to cars and cars for two years "
            "while engineers replace its steel cables.",
            ["to", "cars"],
        ),
        (
            "Drivers face a long detour after the council voted to close the bridge in March, and "
            "drivers face a long detour.",
            ["drivers", "face"],
        ),
    ],
)
def test_a_sentence_may_use_a_word_again_further_on(text, repeated):
    assert [each.text for each in found(text, pb.WARNING_KIND_REPETITION)] == repeated
