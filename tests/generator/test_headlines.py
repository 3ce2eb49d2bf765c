"""From a request to the text of its suggestions, with real tokenizers."""

import asyncio
from functools import cache

import pytest

from headsmith.v1 import generator_pb2 as pb
from headsmith_generator.style.cleanup import tidy
from headsmith_shared.models.loader import load_model
from headsmith_shared.text.lexicon import language_of
from headsmith_shared.text.words import fold
from tests.support.places import ARTICLE
from tests.support.scripted import reciting
from tests.support.serving import generator_of, request, texts

T5, GPT2 = "google/flan-t5-small", "distilbert/distilgpt2"
loaded = cache(load_model)


@pytest.fixture(scope="module")
def flan():
    with generator_of(load_model(T5)) as generator:
        yield generator


async def recite(name, headlines, *arguments, others=-30.0, **decoding):
    with generator_of(reciting(loaded(name), headlines, others)) as generator:
        return await generator.generate(request(*arguments, **decoding))


async def test_a_real_model_writes_four_different_headlines_on_the_subject(flan):
    response = await flan.generate(request(ARTICLE))
    assert len({fold(text) for text in texts(response)}) == 4
    assert sum("bridge" in text.lower() for text in texts(response)) >= 3
    assert (response.truncated, response.shortfall, response.prompt_ids) == (False, "", [])
    for each in response.suggestions:
        assert each.log_probability < each.mean_log_probability < 0 < each.entropy


async def test_an_article_gets_the_same_headlines_beside_longer_shorter_and_slower_ones(flan):
    requests = [
        request(ARTICLE[:600]),
        request(ARTICLE * 3),
        request(ARTICLE[:90], preset=pb.PRESET_GREEDY),
        request(ARTICLE[170:], groups=3, beams=4, decay=0.5, max_tokens=24),
        request(ARTICLE[:300], sampling=pb.Sampling(seed=3, top_p=0.9), max_tokens=16),
    ]
    alone = [texts(await flan.generate(each)) for each in requests]
    assert all(alone)
    together = await asyncio.gather(*map(flan.generate, reversed(requests)))
    assert [texts(each) for each in reversed(together)] == alone
    assert [each.truncated for each in together] == [False, False, False, True, False]


async def test_html_and_a_lead_give_the_same_prompt_as_the_plain_text(flan):
    lead, *rest = ARTICLE.split("\n\n")
    html = "<script>x()</script>" + "".join(f"<p>{paragraph}</p>" for paragraph in rest)
    split = request(html, raw=True, max_tokens=1)
    split.article.lead = f"<b>{lead}</b>"
    plain = await flan.generate(request(ARTICLE, raw=True, max_tokens=1))
    assert (await flan.generate(split)).prompt_ids == plain.prompt_ids


async def test_prompt_and_headline_fit_a_decoders_window(tiny_models):
    with generator_of(load_model(str(tiny_models["gpt2"]))) as generator:
        response = await generator.generate(request(ARTICLE * 9, raw=True, max_tokens=128))
    assert (len(response.prompt_ids), response.truncated) == (256 - 128, True)


async def test_groups_that_differ_in_case_or_a_full_stop_count_as_one():
    headlines = {"Bridge shuts": 0, "Bridge shuts.": -0.1, "BRIDGE SHUTS": -0.2, "Ferry runs": -0.3}
    only = {"others": -float("inf"), "diversity": 1}
    response = await recite(T5, headlines, ARTICLE, **only)
    assert sorted(map(fold, texts(response))) == ["bridgeshuts", "ferryruns"]
    assert "found 2 of 4" in response.shortfall

    raw = await recite(T5, headlines, ARTICLE, 1, raw=True, **only)
    assert len(raw.suggestions) == 4
    assert all(each.token_ids[-1] == 1 for each in raw.suggestions)


@pytest.mark.parametrize("name", [GPT2, "tiny"])
async def test_a_headline_that_max_tokens_cuts_off_is_never_offered(name, tiny_models):
    name, words = str(tiny_models["gpt2"]) if name == "tiny" else name, ["Łódź", "€5", "😊"]
    seen = set()
    with generator_of(reciting(loaded(name), {" ".join(words): 0})) as generator:
        for length in range(1, 20):
            response = await generator.generate(
                request(ARTICLE, 1, preset=pb.PRESET_GREEDY, max_tokens=length)
            )
            seen |= set(texts(response))
            assert texts(response) or "at max_tokens" in response.shortfall
    assert seen == {"Łódź €5 😊"}


async def test_even_a_random_byte_level_model_writes_only_valid_text(tiny_models):
    with generator_of(load_model(str(tiny_models["gpt2"]))) as generator:
        response = await generator.generate(
            request(ARTICLE, 16, sampling=pb.Sampling(seed=0), max_tokens=128)
        )
    assert response.suggestions
    assert not {"\ufffd", "\n", "\x00"} & set("".join(texts(response)))


@pytest.mark.parametrize("name", [T5, GPT2, "tiny"])
@pytest.mark.parametrize("headline", ["1,000,000,000", "Tied 2-2", "Tied 22-22", "Bora Bora"])
async def test_the_repeat_penalty_spares_copied_numbers_and_names(name, headline, tiny_models):
    name = str(tiny_models["gpt2"]) if name == "tiny" else name
    article = "Visiting Bora Bora, they drew 2-2 and 22-22 with the winners of the $1,000,000,000."
    greedy = {"preset": pb.PRESET_GREEDY, "repeat_penalty": 100}
    assert texts(await recite(name, {headline: 0}, article, **greedy)) == [headline]


@pytest.mark.parametrize(
    ("article", "raw"), [("They paid the 1,000,000 it cost", True), ("They paid the 1,000", False)]
)
async def test_the_repeat_penalty_spares_nothing_under_raw_or_beyond_the_article(article, raw):
    greedy = {"preset": pb.PRESET_GREEDY, "repeat_penalty": 100, "raw": raw}
    [text] = texts(await recite(GPT2, {"1,000,000": 0}, article, **greedy))
    assert text.startswith("1,000")
    assert text != "1,000,000"


async def test_a_name_keeps_the_letters_that_t5_lacks(flan):
    article = "A fire destroyed the main railway station in Łódź on Monday, Łódź police said."
    headlines = texts(await flan.generate(request(article)))
    assert any("Łódź" in text for text in headlines)
    assert not any("ód" in text.replace("Łódź", "") for text in headlines)


async def test_control_tokens_are_never_written_and_a_newline_ends_a_headline():
    wishes = {"Bridge <unk> shuts": 0, "Bridge <extra_id_0>": -1, "Bridge shuts": -2}
    assert texts(await recite(T5, wishes, ARTICLE, 1)) == ["Bridge shuts"]
    wishes = {"\nBlank": 0, " Bridge shuts\nBy our reporter": -2}
    assert texts(await recite(GPT2, wishes, ARTICLE, 1)) == ["Bridge shuts"]


async def test_a_chat_model_answers_only_in_the_articles_language():
    wishes = {
        " The council will close the bridge for two years": 0,
        " Silta suljetaan autoilta": -1,
    }
    model = reciting(loaded("HuggingFaceTB/SmolLM2-135M-Instruct"), wishes, -float("inf"))
    finnish = "Kaupunginvaltuusto päätti tiistaina, että sataman silta suljetaan autoilta."
    with generator_of(model) as generator:
        assert texts(await generator.generate(request(finnish))) == ["Silta suljetaan autoilta"]
        [english] = texts(await generator.generate(request(ARTICLE)))
        assert english == "The council will close the bridge for two years"


async def test_a_preamble_is_never_offered():
    wishes = {" Here is a headline for you": 0, " My suggestion:": -1, " Bridge shuts": -2}
    assert texts(await recite(GPT2, wishes, ARTICLE, others=-float("inf"))) == ["Bridge shuts"]


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        (" council  votes , again.", "Council votes, again"),
        ('"Bridge to shut."', "Bridge to shut"),
        ('"No" to "tolls"', '"No" to "tolls"'),
        ('Mayor: "No choice', "Mayor: No choice"),
        ("Bridge to shut -", "Bridge to shut"),
        ("-5C tonight", "-5C tonight"),
        ("iPhone sales fall in U.S.", "iPhone sales fall in U.S."),
        ("Tolls rise .5 per cent?", "Tolls rise .5 per cent?"),
        ("–5C as Italy is cut to BBB-", "–5C as Italy is cut to BBB-"),
        ("#MeToo pupils get A*", "#MeToo pupils get A*"),
        ("'Bank's rate falls", "Bank's rate falls"),
        ("'No choice' on bridge", "'No choice' on bridge"),
        ("Wait for it...", "Wait for it..."),
        ('**Headline:** "Bridge to **shut**"', "Bridge to shut"),
        ("## «Мост закроют»", "Мост закроют"),
        ("Bahn streicht „Sprinter“", "Bahn streicht „Sprinter“"),
        ("„Brücke zu“", "Brücke zu"),
        ("Заголовок: «Компания «Газпром» купила завод»", "Компания «Газпром» купила завод"),
        ('"Headline: Mayor says "no" to *new* bridge"', 'Mayor says "no" to new bridge'),
        ("‘Bank’s rate falls’", "Bank’s rate falls"),
        ("Bridge to shut “", "Bridge to shut"),
        ("Mayor says f**k and s**t", "Mayor says f**k and s**t"),
    ],
)
def test_tidying(written, shown):
    assert tidy(written, language_of("en")) == shown
