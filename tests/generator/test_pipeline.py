"""The pipeline's two seams, with a writer and a verifier that have no model."""

import subprocess
import sys
from dataclasses import replace

import pytest

from headsmith.v1 import generator_pb2 as pb
from headsmith_generator.options import Limits
from headsmith_generator.pipeline import Pipeline
from headsmith_generator.style.house import HouseStyle
from headsmith_generator.verifiers.lexical import LexicalVerifier
from headsmith_generator.writers.base import Draft, Written
from headsmith_shared.decoding.settings import PAPER
from headsmith_shared.errors import HeadsmithError, invalid_setting
from headsmith_shared.model_store.manifest import Manifest
from headsmith_shared.text.excerpt import ExcerptSpec
from tests.support.places import ARTICLE


class ListWriter:
    version, languages, defaults = "list@1", ("en",), PAPER
    is_lower_case = is_chat = False
    has_search = takes_instructions = True
    taste = None
    details = {}  # noqa: RUF012
    excerpt_specs = (ExcerptSpec(),)

    def __init__(self, first, retry=(), ranking=None):
        self._texts = {False: first, True: retry}
        self.ranking = Manifest(ranking=ranking).ranking_weights

    def require_capacity(self, deadline, also_waiting):
        pass

    async def write(self, task):
        return Written([Draft(text) for text in self._texts[task.is_retry]], truncated=False)

    async def write_raw(self, text, brand, settings, deadline):
        raise invalid_setting("a list has no raw search")

    async def score(self, article, brand, headline, deadline):
        return "a list has no scores"


class FerryVerifier(LexicalVerifier):
    version, spares = "ferry@1", 2

    async def verify(self, article, headlines, deadline):
        found = await super().verify(article, headlines, deadline)
        return [replace(each, support=9 * ("ferry" in each.match.text)) for each in found]


async def answer(writer, verifier=None, **fields):
    pipeline = Pipeline(HouseStyle(), Limits())
    pipeline.verifiers.named = verifier
    request = pb.GenerateRequest(article=pb.Article(body=ARTICLE), **fields)
    return (await pipeline.generate(request, writer)).response


async def test_the_rules_hold_for_a_writer_that_ignores_them():
    writer = ListWriter(
        ["Mayor slams bridge plan", '**"Council closes bridge."**', "Council votes to close the"],
        retry=[
            "council closes bridge",
            "Harbour Bridge to close to cars for two years",
            "Free ferry",
        ],
    )
    response = await answer(writer, rules=pb.Rules(ban=["slams"], max_chars=30))
    assert {each.text for each in response.suggestions} == {"Council closes bridge", "Free ferry"}
    assert response.shortfall.startswith("found 2 of 4")


@pytest.mark.parametrize(
    ("places", "expected"),
    [
        ([], "Coronavirus: Bridge to be closed"),
        (["Bristol", "Sydney"], "Council votes to close Harbour Bridge"),
    ],
)
async def test_a_met_count_searches_again_only_if_most_drafts_invent_a_name(places, expected):
    first = ["Coronavirus: Bridge to be closed", *(f"Bridge in {e} to close" for e in places)]
    response = await answer(ListWriter(first, ["Council votes to close Harbour Bridge"]), count=1)
    assert [each.text for each in response.suggestions] == [expected]


@pytest.mark.parametrize(
    ("given", "first", "verifier"),
    [
        (None, "Council votes to close Harbour Bridge", ""),
        (FerryVerifier(), "Free ferry", "ferry@1"),
    ],
)
async def test_a_response_names_the_verifier_that_ranked_it(given, first, verifier):
    writer = ListWriter(["Free ferry", "Council votes to close Harbour Bridge"])
    response = await answer(writer, given, count=1)
    assert (response.suggestions[0].text, response.verifier_version) == (first, verifier)


async def test_a_manifests_own_weights_decide_the_ranking():
    texts = ["Council votes to close Harbour Bridge", "Bridge shuts"]
    loves_short = Manifest().ranking_weights.model_dump() | {"short": 500}
    firsts = [
        (await answer(ListWriter(texts, ranking=ranking), count=1)).suggestions[0].text
        for ranking in (None, loves_short)
    ]
    assert firsts == texts


@pytest.mark.parametrize(
    ("module", "unwanted"),
    [
        ("pipeline", "torch grpc"),
        ("engine.loop", "grpc py3langid wordfreq headsmith_shared.text headsmith_shared.readers"),
    ],
)
def test_importing_a_layer_loads_nothing_of_the_others(module, unwanted):
    program = f"import sys, headsmith_generator.{module}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert set(unwanted.split()) & set(loaded) == set()


@pytest.mark.parametrize(
    ("third", "expected"),
    [
        (
            "Ferry to run more often",
            ["Council votes to close bridge", "Mayor calls cables 'unsafe'"],
        ),
        (
            "Ferry Will Run More Often",
            ["Council Votes to Close Bridge", "Mayor Calls Cables 'Unsafe'"],
        ),
    ],
)
async def test_a_set_takes_the_case_and_quotes_that_most_of_it_has(third, expected):
    drafts = ["Council Votes To Close Bridge", "Mayor calls cables “unsafe”", third]
    drafts += ["Drivers Face 'Long' Detours", "Traders fear 'lost' years"]
    response = await answer(ListWriter(drafts), count=5)
    assert set(expected) < {each.text for each in response.suggestions}


async def test_a_headline_is_over_100_characters_only_if_the_request_allows_it():
    writer = ListWriter([long := "Council votes to close bridge" + ", and so on" * 7 + " again"])
    refused = await answer(writer, count=1)
    assert (list(refused.suggestions), "raise max_chars" in refused.shortfall) == ([], True)
    [allowed] = (await answer(writer, count=1, rules=pb.Rules(max_chars=120))).suggestions
    assert allowed.text == long


async def test_each_slot_gets_what_it_would_get_alone_and_a_headline_is_verified_once():
    long = "Council to run a free ferry while the Harbour Bridge is closed to cars"
    writer = ListWriter([long, "Free ferry", "Council to run a free ferry every ten minutes"])
    batches = []

    class Counting(FerryVerifier):
        async def verify(self, article, headlines, deadline):
            batches.append(sorted(headlines))
            return await super().verify(article, headlines, deadline)

    together = await answer(writer, Counting(), slots=["PUSH", "web"], count=3)
    assert list(map(len, batches)) == [3]
    alone = [await answer(writer, Counting(), slot=each, count=3) for each in ("PUSH", "web")]
    offered = [(each.slot, each.text) for each in together.suggestions]
    assert offered == [(each.slot, each.text) for one in alone for each in one.suggestions]
    assert [slot for slot, _ in offered] == ["PUSH"] * 2 + ["web"] * 3
    assert together.shortfall.startswith("PUSH: found 2 of 3")


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"slot": "web", "slots": ["seo"]}, "not both"),
        ({"slots": ["web", "Web"]}, "one name twice"),
        ({"slots": [""]}, "an empty name"),
        ({"slots": ["web", "print"]}, "no slot 'print': this brand's are web, seo, push"),
        ({"slots": list("abcdefghi")}, "the limit is 8"),
    ],
)
async def test_bad_slots_are_refused(fields, cause):
    with pytest.raises(HeadsmithError, match=cause):
        await answer(ListWriter(["Free ferry"]), **fields)
