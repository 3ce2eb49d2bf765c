"""Editorial rules, with real tokenizers."""

import asyncio
import random
import re
from functools import cache

import pytest
import regex
import torch

from headsmith.v1 import generator_pb2 as pb
from headsmith_generator.analysis import phrases
from headsmith_generator.analysis.phrases import Phrases, has_phrase
from headsmith_generator.writers.local.rules_constraint import RulesConstraint
from headsmith_generator.writers.local.writer import LocalWriter
from headsmith_shared.errors import HeadsmithError
from headsmith_shared.models.loader import load_model
from tests.support.places import ARTICLE, ROOT
from tests.support.scripted import reciting, with_script
from tests.support.serving import generator_of, request, texts

T5, GPT2 = "google/flan-t5-small", "distilbert/distilgpt2"
loaded = cache(load_model)


@pytest.fixture(scope="module")
def flan():
    with generator_of(load_model(T5), style=ROOT / "examples/style.toml") as generator:
        yield generator


def ruled(article=ARTICLE, count=None, slot="", brand="", **rules):
    asked = request(article, count)
    asked.rules.CopyFrom(pb.Rules(**rules))
    asked.slot, asked.article.brand = slot, brand
    return asked


async def recite(name, headlines, article=ARTICLE, **rules):
    with generator_of(reciting(loaded(name), headlines)) as generator:
        return texts(await generator.generate(ruled(article, 1, **rules)))


def has(phrase, text):
    return bool(re.search(rf"(?<![^\W_]){re.escape(phrase)}(?![^\W_])", text, re.IGNORECASE))


def violations(text, rules):
    """Written apart from the generator's own check."""
    length = len(regex.findall(r"\X", text))
    faults = {
        "long": length > (rules.max_chars or 999),
        "short": length < rules.min_chars,
        "missing": not all(has(each, text) for each in rules.require),
        "banned": any(has(each, text) for each in rules.ban),
        "prefix": not text.startswith(rules.prefix),
    }
    return [name for name, is_broken in faults.items() if is_broken]


WORDS = [
    "bridge",
    "slam",
    "slams",
    "Islamabad",
    "city council",
    "Łódź",
    "2-2",
    "ferry",
    "US",
    "café",
]


def babbling(model):
    """It writes those words at random, in any case, whole or letter by letter."""
    forms = [f" {form}" for word in WORDS for form in (word, word.upper(), word.title())]
    pieces = [*forms, *"".join(WORDS), ",", "-", " ", "s"]
    liked = sorted({token for piece in pieces for token in model.vocabulary.encode(piece)})
    size, end = model.network.vocabulary_size, model.network.end_token

    def script(_prompt, written):
        chance = torch.Generator().manual_seed(hash(written) % 2**31)
        logits = torch.full((size,), -12.0)
        logits[liked] = 2 * torch.randn(len(liked), generator=chance)
        logits[end] = len(written) / 2
        return logits

    return with_script(model, script)


@pytest.mark.parametrize("name", [T5, GPT2, "tiny"])
@pytest.mark.system
async def test_no_seeded_rules_are_ever_broken(name, tiny_models, monkeypatch):
    searched, write = [], LocalWriter.write

    async def watch(writer, task):
        """The search itself must obey them. The filter afterwards is only for a stray character."""
        written = await write(writer, task)
        searched.extend(each.text for each in written.drafts if each.ending != "cut off")
        return written

    monkeypatch.setattr(LocalWriter, "write", watch)
    chance, offered, broken = random.Random(0), 0, []
    model = loaded(str(tiny_models["gpt2"]) if name == "tiny" else name)
    with generator_of(babbling(model)) as generator:
        for _ in range(25):
            words = chance.sample(WORDS, 6)
            asked = ruled(
                "The city council of Łódź met at a café by the bridge, and the mayor slams it.",
                max_chars=chance.choice([None, 32, 45, 70]),
                min_chars=chance.choice([0, 0, 20]),
                require=words[: chance.randint(0, 2)],
                ban=words[2 : chance.randint(2, 6)],
                prefix=chance.choice(["", "", "Counc", "Mayor: "]),
            )
            searched.clear()
            for text in texts(await generator.generate(asked)):
                assert not violations(text, asked.rules), (text, asked.rules)
                offered += 1
            broken += [
                (text, faults) for text in searched if (faults := violations(text, asked.rules))
            ]
    assert offered > 60
    assert not broken


@pytest.mark.parametrize("name", [T5, GPT2])
@pytest.mark.parametrize(
    "written", ["Mayor slams toll", "SLAMS toll", "Toll 'Slams'", "Mayor-slams"]
)
async def test_a_ban_holds_in_any_case_and_place(name, written):
    with generator_of(
        reciting(loaded(name), {written: 0, "Mayor hits toll": -1}, -float("inf"))
    ) as generator:
        assert written in texts(await generator.generate(ruled()))
        assert texts(await generator.generate(ruled(ban=["slams"]))) == ["Mayor hits toll"]


@pytest.mark.parametrize("name", [T5, GPT2])
@pytest.mark.parametrize("headline", ["Talks in Islamabad", "Slamet erupts"])
async def test_a_ban_spares_longer_words(name, headline):
    article = "Talks were held in Islamabad on Monday, as the Slamet volcano erupted."
    assert await recite(name, {headline: 0}, article, ban=["slam"]) == [headline]


@pytest.mark.parametrize("prefix", ["Counc", "Council", "Council "])
async def test_a_prefix_is_continued_naturally(flan, prefix):
    headlines = texts(await flan.generate(ruled(prefix=prefix)))
    assert len(headlines) == 4
    assert all(re.match(r"Council(lors?|s|’s)?:? \w", text) for text in headlines), headlines


@pytest.mark.parametrize("prefix", ["Update… ", "Under ½ ", "🔴 Live: "])
async def test_a_prefix_that_the_model_reads_otherwise_comes_back_as_typed(flan, prefix):
    headlines = texts(await flan.generate(ruled(prefix=prefix, count=2)))
    assert len(headlines) == 2
    assert all(re.match(rf"{prefix}[^ .]", text) for text in headlines), headlines


async def test_a_required_quote_takes_the_houses_marks(flan):
    headlines = texts(await flan.generate(ruled(require=['"no choice"'], count=1)))
    assert "‘no choice’" in headlines[0].lower()


async def test_a_ban_does_not_spread_to_its_stand_in():
    assert await recite(T5, {"City votes": 0}, ban=["čity"]) == ["City votes"]


@pytest.mark.parametrize(
    ("phrase", "text", "is_there"),
    [
        ("café", "Cafe\u0301 shuts", True),
        ("Covid-19", "Covid\u201119", True),
        ("елка", "Ёлка", True),
        ("500", "1,500", False),
        ("won", "won't", False),
        ("cafe", "Café shuts", False),
        ("STRASSE", "Die Straße", True),
        ("new york", "New\xa0 York’s mayor", True),
        ("1", "1.5", False),
        ("c++", "C++11", True),
        ("東京", "新東京駅", True),
        ("か", "が", False),
        ("EV", "トヨタがEVを発表", True),
        ("ホンダ", "ホンダ3位に", True),
        ("istanbul", "Quake hits İstanbul", True),
        ("saldırı", "SALDIRI", True),
        ("kir", "kır", False),
    ],
)
def test_a_phrase_is_found_as_a_reader_would_find_it(phrase, text, is_there):
    assert has_phrase(text, phrase) == is_there


def test_of_phrases_that_overlap_the_first_and_longest_whole_one_is_found():
    found = Phrases(("new", "new yorker", "york times"), ("New York",)).find_all(
        "É New  York Times"
    )
    assert [tuple(each) for each in found] == [(2, 11, "New  York", "New York")]


def test_compiled_lists_are_kept_only_up_to_a_size():
    house = tuple(f"house {n}" for n in range(600))
    first = phrases._automaton(house)
    for number in range(150):
        Phrases(tuple(f"{n} {number} is banned" for n in range(1000)), house)
    assert len(phrases._automaton.cache) < 100
    assert phrases._automaton(house) is first


async def test_a_length_that_is_out_of_reach_ends_the_search_at_once(flan, monkeypatch):
    steps, logit_bias = [], RulesConstraint.logit_bias
    monkeypatch.setattr(
        RulesConstraint,
        "logit_bias",
        lambda it: steps.append(len(it.basic.tokens)) or logit_bias(it),
    )
    response = await flan.generate(ruled(min_chars=600))
    assert "too few for min_chars" in response.shortfall
    assert max(steps) == 0


async def test_a_real_model_meets_several_rules_at_once(flan):
    asked = ruled(max_chars=45, min_chars=25, require=["ferry"], ban=["harbour", "two years"])
    headlines = texts(await flan.generate(asked))
    assert len(headlines) == 4
    assert not [text for text in headlines if violations(text, asked.rules)]


async def test_a_required_name_keeps_letters_that_neither_the_model_nor_the_article_has(flan):
    headlines = texts(await flan.generate(ruled(require=["Wałęsa"])))
    assert headlines
    assert all("Wałęsa" in text for text in headlines)


async def test_avoided_headlines_make_way_for_others(flan):
    first = texts(await flan.generate(ruled()))
    second = texts(await flan.generate(ruled(avoid=[text.upper() for text in first])))
    assert len(second) == 4
    assert not set(first) & set(second)


async def test_a_limit_takes_a_headline_that_could_end_and_never_cuts_one():
    wishes = {"Bridge to close for two long years": 0, "Bridge to close": -2}
    assert await recite(T5, wishes, max_chars=24) == ["Bridge to close"]
    del wishes["Bridge to close"]
    assert not [
        each for each in await recite(T5, wishes, max_chars=24) if each.startswith("Bridge to")
    ]


async def test_a_model_with_no_room_left_cannot_go_on_in_accents():
    accented = "Bridge to close\u0301\u0301"
    assert await recite(GPT2, {accented: 0, "Bridge to close": -2}, max_chars=15) == [
        "Bridge to close"
    ]


async def test_length_is_in_characters_as_a_reader_counts_them():
    headline = "Suomi 🇫🇮 voitti"
    assert await recite(GPT2, {headline: 0}, max_chars=15, min_chars=14) == [headline]


async def test_too_few_headlines_are_explained():
    with generator_of(reciting(loaded(T5), {"Bridge shuts": 0}, -float("inf"))) as generator:
        response = await generator.generate(ruled(ban=["bridge"]))
    assert response.shortfall.startswith("found 0 of 4")
    assert "within the rules" in response.shortfall


async def test_slots_and_brands_come_from_the_house_style(flan):
    push, courier = await asyncio.gather(
        flan.generate(ruled(slot="Push")), flan.generate(ruled(brand="COURIER"))
    )
    assert len(texts(push)) == 4
    assert max(map(len, texts(push))) <= 45
    assert all(
        word[0].isupper()
        for text in texts(courier)
        for word in text.split()
        if len(word) > 3 and word.isalpha()
    )


@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        (ruled(require=["Ferry"], ban=["FERRY"]), "'Ferry' is required, and 'Ferry' is banned"),
        (ruled(require=["mayor slams"]), "'slams' is banned"),  # By the house.
        (ruled(require=["Harbour Bridge"], max_chars=10), "would take 14 characters"),
        (ruled(require=["ferry", "bridge"], prefix="Mayor: ", max_chars=18), "would take 19"),
        (ruled(prefix="Shocking: "), "the prefix has 'Shocking'"),
        (ruled(min_chars=50, slot="push"), "the least length, 50, is over the greatest, 45"),
        (ruled(require=["😊"]), "vocabulary cannot write"),
        (ruled(require=["m²"]), "vocabulary cannot write"),
        (ruled(max_chars=0), "max_chars must be from 1"),
        (ruled(ban=[" "]), "rules.ban takes text of 1 to 200"),
        (ruled(slot="print"), "no slot 'print': this brand's are web, seo, push"),
    ],
)
async def test_rules_that_cannot_be_met_are_an_error(flan, asked, cause):
    with pytest.raises(HeadsmithError, match=cause) as caught:
        await flan.generate(asked)
    assert caught.value.code == "INVALID_ARGUMENT"


async def test_the_bare_search_refuses_rules_rather_than_ignore_them(flan):
    asked = ruled(max_chars=50)
    asked.decoding.raw = True
    with pytest.raises(HeadsmithError, match="takes no rules"):
        await flan.generate(asked)
