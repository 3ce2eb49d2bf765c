"""Verifying by default: what is offered, what is warned of, and doing without a verifier."""

import asyncio
import math
import time

import pytest

from headsmith.v1 import generator_pb2 as pb
from headsmith_generator.analysis.article_index import ArticleIndex
from headsmith_generator.options import Limits
from headsmith_generator.pipeline import Pipeline
from headsmith_generator.style.house import HouseStyle
from headsmith_generator.verifiers.choice import DefaultVerifier, OptionalVerifier
from headsmith_generator.verifiers.lexical import Inference, compare
from headsmith_shared.errors import HeadsmithError, Reason
from headsmith_shared.model_store.locate import QUICK_MODEL
from headsmith_shared.model_store.manifest import Manifest
from tests.generator.test_pipeline import ListWriter, answer
from tests.support.places import ARTICLE

UNSUPPORTED = pb.WARNING_KIND_UNSUPPORTED
TRUE, DOUBTFUL, FALSE = 8, -2, -12  # A model's log-odds.
HEADLINES = [
    "Council votes to close Harbour Bridge",
    "Salt water has eaten through steel cables",
    "Shop owners fear losing customers",
    "Engineers find damage",
    "Old town asks for a cut in rates",
    "Cars lose their crossing for two years",
    "Free ferry",
]


def inference(log_odds):
    other = -math.log(2 + 2 * math.exp(log_odds))
    return Inference(-math.log1p(math.exp(-log_odds)), other, other)


class ListVerifier:
    version, spares, grading = "list@1", 2, None

    def __init__(self, odds, error=None):
        self._odds, self._error, self.asked = odds, error, []

    def require_capacity(self, deadline):
        return 0

    async def verify(self, article, headlines, deadline):
        if self._error:
            raise HeadsmithError(self._error, "it cannot")
        self.asked += headlines
        weights = Manifest().support_weights(like=QUICK_MODEL)
        answers = {each: inference(self._odds.get(each, TRUE)) for each in headlines}
        return [
            compare(each, article).findings(weights, answers[each].features) for each in headlines
        ]


async def test_as_many_are_verified_as_the_verifier_has_time_for_and_a_spare_replaces_a_false_one():
    sound = ListVerifier({})
    await answer(ListWriter(HEADLINES), sound, count=2)
    assert len(sound.asked) == 4

    failing = ListVerifier(dict.fromkeys(sound.asked[1:3], FALSE))
    response = await answer(ListWriter(HEADLINES), failing, count=2)
    assert {each.text for each in response.suggestions} == {sound.asked[0], sound.asked[3]}


async def test_a_doubtful_headline_comes_last_with_its_sentence_and_a_false_one_not_at_all():
    verifier = ListVerifier({HEADLINES[0]: DOUBTFUL, HEADLINES[1]: FALSE})
    response = await answer(ListWriter(HEADLINES[:4]), verifier)
    *sound, last = response.suggestions
    assert {each.text for each in sound if not each.warnings} == set(HEADLINES[2:4])
    [warning] = last.warnings
    assert (last.text, warning.kind) == (HEADLINES[0], UNSUPPORTED)
    assert "Read: “The city council voted" in warning.message
    assert response.shortfall.endswith(
        "3 of 4 different headlines: the article does not support the others"
    )


async def test_if_all_are_false_the_least_bad_is_offered_with_its_warning():
    verifier = ListVerifier({HEADLINES[0]: FALSE - 5, HEADLINES[1]: FALSE})
    [only] = (await answer(ListWriter(HEADLINES[:2]), verifier)).suggestions
    assert (only.text, only.warnings[0].kind) == (HEADLINES[1], UNSUPPORTED)


async def test_an_overloaded_verifier_fails_the_request_and_never_lets_it_go_unverified():
    with pytest.raises(HeadsmithError, match="it cannot"):
        await answer(ListWriter(HEADLINES), ListVerifier({}, Reason.OVERLOADED))


async def test_in_a_language_that_the_verifier_cannot_read_only_a_deep_check_fails():
    reason = Reason.UNSUPPORTED_LANGUAGE
    response = await answer(ListWriter(HEADLINES), ListVerifier({}, reason))
    assert (len(response.suggestions), response.verifier_version) == (4, "")
    assert response.unverified == "it cannot"
    with pytest.raises(HeadsmithError, match="it cannot"):
        await answer(ListWriter(HEADLINES), ListVerifier({}, reason), deep_check=True)


async def test_a_caller_in_a_hurry_does_not_wait_for_a_verifier_to_load_nor_stop_it():
    loads, ready, verifier = [], asyncio.Event(), ListVerifier({})

    async def load(name):
        loads.append(name)
        await ready.wait()
        return verifier

    optional, default = OptionalVerifier("slow", load), DefaultVerifier("needed", load, ("en",))
    assert await optional.get(time.monotonic()) == "the verifier slow is still loading"
    with pytest.raises(HeadsmithError, match="needed is still loading"):
        await default.get(time.monotonic())
    ready.set()
    assert (await optional.get(math.inf), await default.get(math.inf)) == (verifier, verifier)
    assert loads == ["slow", "needed"]


async def test_a_default_verifier_that_failed_to_load_is_tried_again():
    outcomes = [HeadsmithError(Reason.INVALID_SETTING, "no memory"), verifier := ListVerifier({})]

    async def load(name):
        if isinstance(outcome := outcomes.pop(0), Exception):
            raise outcome
        return outcome

    default = DefaultVerifier("grader", load, ("en",))
    with pytest.raises(HeadsmithError, match="no memory"):
        await default.get(math.inf)
    assert await default.get(math.inf) is verifier


@pytest.mark.parametrize(
    ("fields", "is_verified"),
    [
        ({}, True),
        ({"skip_scores": True}, False),
        ({"skip_scores": True, "verify": True}, True),
        ({"skip_scores": True, "deep_check": True}, True),
    ],
)
async def test_a_check_is_verified_unless_it_asks_to_be_instant(fields, is_verified):
    pipeline = Pipeline(HouseStyle(), Limits())
    pipeline.verifiers.named = ListVerifier({HEADLINES[0]: FALSE})
    request = pb.CheckRequest(article=pb.Article(body=ARTICLE), headline=HEADLINES[0], **fields)
    response = await pipeline.check(request, ListWriter([]))
    assert [each.kind for each in response.warnings] == [UNSUPPORTED] * is_verified
    assert (bool(response.verifier_version), response.unverified) == (is_verified, "")


@pytest.mark.parametrize(
    ("sentence", "dropped", "misleading", "fair"),
    [
        (
            "Orco is in talks to buy Velta.",
            "in talks to",
            "Orco to buy Velta",
            "Orco in talks for Velta",
        ),
        ("The port may close.", "may", "Port closes", "Will the port close?"),
        ("The former mayor was fined.", "former", "Mayor fined", "Ex-mayor fined"),
        ("Orco will not cut jobs.", "will not", "Orco to cut jobs", "Orco won't cut jobs"),
        (
            "A clerk is accused of stealing gold.",
            "accused of",
            "Clerk steals gold",
            "Clerk accused",
        ),
        (
            "Orco says its pill cures colds.",
            "says its",
            "Pill cures colds",
            "Orco says pill cures colds",
        ),
    ],
)
def test_a_dropped_hedge_denial_or_source_is_named(sentence, dropped, misleading, fair):
    article = ArticleIndex(f"{sentence} It was on the news.", ("en",))
    [warning] = compare(misleading, article).warnings
    assert warning.message == f"It drops the article’s “{dropped}”. Read: “{sentence}”"
    assert compare(fair, article).warnings == []


def test_the_month_of_may_is_no_hedge():
    article = ArticleIndex("In May traders left the market for good.", ("en",))
    assert compare("Traders leave market", article).warnings == []


async def test_a_required_name_is_not_made_the_subject_of_another_persons_deed():
    body = "The mayor, Ines Valk, banned cars from the quay. A baker, Tom Reddy, liked the plan."
    writer = ListWriter(["Reddy bans cars from quay", "Reddy likes the plan"])
    request = pb.GenerateRequest(article=pb.Article(body=body), rules=pb.Rules(require=["Reddy"]))
    response = (await Pipeline(HouseStyle(), Limits()).generate(request, writer)).response
    assert [each.text for each in response.suggestions] == ["Reddy likes the plan"]
