"""What a taste changes of a request's answer, and what it never does."""

import pytest

from headsmith.v1 import generator_pb2 as pb
from headsmith_generator.choosing.pools import features_of, in_case, order_for
from headsmith_generator.options import Limits
from headsmith_generator.pipeline import Pipeline
from headsmith_generator.style.house import HouseStyle, read_house_style
from headsmith_shared.model_store.taste import Taste
from tests.generator.test_grader import FAIR, GOOD, SOUND, TRIAL, ListGrader, TwoSearches

LONG = "Clerk denies theft of gold from the bank in Wexmoor as the trial begins"
FOR_LONG = {"length": 100.0}


async def generated(texts, grades=None, body=TRIAL, house=None, request=None, **taste):
    pipeline, writer = Pipeline(house or HouseStyle(), Limits()), TwoSearches(texts)
    pipeline.verifiers.named = ListGrader({FAIR[2]: GOOD} | (grades or {}))
    if taste:
        usual = {"model": "any", "grader_version": ListGrader.grading.version, "weights": {}}
        writer.taste = Taste(**usual | taste)
    asked = pb.GenerateRequest(article=pb.Article(body=body), **request or {})
    return await pipeline.generate(asked, writer)


def texts_of(generation):
    return [each.text for each in generation.response.suggestions]


async def test_the_favourite_comes_first_and_the_stored_pool_gives_the_same_answer():
    plain, liked = await generated([*FAIR, LONG]), await generated([*FAIR, LONG], weights=FOR_LONG)
    assert (texts_of(plain)[0], texts_of(liked)[0], len(texts_of(liked))) == (FAIR[2], LONG, 4)
    assert [e for e in texts_of(plain) if e in texts_of(liked)[1:]] == texts_of(liked)[1:]
    assert plain.pools == liked.pools
    [pool] = plain.pools
    assert [pool.entries[at].text for at in order_for(FOR_LONG, pool)] == texts_of(liked)


@pytest.mark.parametrize("grade", [SOUND._replace(true=2), SOUND._replace(states_guilt=-4.5)])
async def test_no_taste_puts_a_less_safe_headline_first(grade):
    found = await generated([*FAIR, LONG], {LONG: grade}, weights=FOR_LONG)
    assert LONG in [each.text for each in found.pools[0].entries]
    assert texts_of(found)[0] != LONG


@pytest.mark.parametrize(
    "other",
    [
        {"grader_version": "another"},
        {"slot": "push"},
        {"request": {"rules": pb.Rules(avoid=[f"{LONG} today"])}},
    ],
)
async def test_it_holds_only_for_its_grader_and_slot_and_never_for_what_is_avoided(other):
    assert texts_of(await generated([*FAIR, LONG], weights=FOR_LONG, **other))[0] != LONG


async def test_an_editors_own_words_outrank_it_and_teach_nothing():
    told = {"instructions": "Lead on the vault"}
    found = await generated([*FAIR, LONG], request=told, weights=FOR_LONG)
    assert (texts_of(found)[0], found.pools) == (FAIR[2], [])


async def test_the_desks_case_holds_unless_the_house_style_sets_one(tmp_path):
    titled, plain = await generated(FAIR, case="title"), await generated(FAIR)
    assert "Bank Closes Vault" in texts_of(titled)
    assert {in_case(each, "title") for each in plain.pools[0].entries} == set(texts_of(titled))
    (tmp_path / "style.toml").write_text('[default]\ncase = "sentence"\n')
    styled = await generated(FAIR, house=read_house_style(tmp_path / "style.toml"), case="title")
    assert set(texts_of(styled)) == set(FAIR)
    assert {in_case(each, "title") for each in styled.pools[0].entries} == set(FAIR)


async def test_a_person_is_told_from_a_place_and_a_body():
    body = (
        "The mayor, Ilse Varga, met the Harbour Board in Wexmoor on Monday. Varga said that the "
        "Board would close the old bridge. It is the only bridge in Wexmoor."
    )
    texts = [
        "Varga says bridge to close",
        "Wexmoor bridge to close",
        "Harbour Board to close bridge",
    ]
    [pool] = (await generated(texts, body=body)).pools
    assert [each.text for each in pool.entries if features_of(each, pool)["person"]] == texts[:1]
