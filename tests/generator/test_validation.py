from dataclasses import replace
from math import inf, nan

import pytest

from headsmith.v1 import generator_pb2 as pb
from headsmith_generator.options import Limits
from headsmith_generator.validation import search_settings
from headsmith_shared.decoding.settings import PAPER, SearchSettings
from headsmith_shared.errors import HeadsmithError
from headsmith_shared.model_store.manifest import Manifest
from headsmith_shared.models.loader import load_model
from tests.shared.text.test_language import CHINESE, FINNISH
from tests.support.places import ARTICLE
from tests.support.serving import generator_of, request

MODELS_OWN = SearchSettings(groups=3, beams=3, diversity=2, repeat_penalty=1, max_tokens=20)


@pytest.fixture(scope="module")
def generator():
    with generator_of(load_model("google/flan-t5-small")) as generator:
        yield generator


@pytest.mark.parametrize(
    ("decoding", "count", "expected"),
    [
        ({}, 2, MODELS_OWN),
        ({}, 7, MODELS_OWN.model_copy(update={"groups": 7})),
        (
            {"groups": 1, "diversity": 0},
            7,
            MODELS_OWN.model_copy(update={"groups": 1, "diversity": 0}),
        ),
        ({"preset": pb.PRESET_PAPER}, 4, PAPER),
        ({"preset": pb.PRESET_BEAM}, 10, SearchSettings(beams=10, max_tokens=20)),
        ({"preset": pb.PRESET_GREEDY, "max_tokens": 5}, 4, SearchSettings(max_tokens=5)),
    ],
)
def test_unset_settings_come_from_the_preset_and_zero_is_not_unset(decoding, count, expected):
    assert search_settings(pb.Decoding(**decoding), count, MODELS_OWN, Limits()) == expected


@pytest.mark.parametrize(
    ("bad", "reason", "message"),
    [
        (pb.GenerateRequest(), "EMPTY_ARTICLE", "empty"),
        (request(" \n\u200b"), "EMPTY_ARTICLE", "empty"),
        (request("<p><img src=a.png></p><script>x()</script>"), "EMPTY_ARTICLE", "empty"),
        (request("ä" * 524_289), "ARTICLE_TOO_LARGE", "1,048,578 bytes; the limit is 1,048,576"),
        (request("\x89PNG\r\n\x1a\n\x00\x00\x00\rIHDR\x00\x00"), "NOT_TEXT", "binary"),
        (request("... 123 !!!"), "NOT_TEXT", "no words"),
        (
            request(FINNISH),
            "UNSUPPORTED_LANGUAGE",
            "'fi'.*declare only en.*--writer-url.*train pointer.*allow_any_language",
        ),
        (request(CHINESE), "UNSUPPORTED_LANGUAGE", "'zh'"),
        (request(ARTICLE, 0), "INVALID_SETTING", "count must be from 1 to 16"),
        (request(ARTICLE, 17), "INVALID_SETTING", "count must be from 1 to 16"),
        (request(ARTICLE, groups=0), "INVALID_SETTING", "decoding.groups"),
        (request(ARTICLE, groups=13, beams=5), "INVALID_SETTING", "at most 64, not 13 × 5"),
        (request(ARTICLE, max_tokens=129), "INVALID_SETTING", "max_tokens must be at most 128"),
        (request(ARTICLE, diversity=nan), "INVALID_SETTING", "decoding.diversity"),
        (request(ARTICLE, repeat_penalty=inf), "INVALID_SETTING", "decoding.repeat_penalty"),
        (request(ARTICLE, decay=0), "INVALID_SETTING", "decoding.decay"),
        (request(ARTICLE, preset=99), "INVALID_SETTING", "preset 99"),
        (request(ARTICLE, sampling={"top_p": 0}), "INVALID_SETTING", "sampling.top_p"),
        (request(ARTICLE, sampling={}, beams=2), "INVALID_SETTING", "sampling cannot be combined"),
    ],
)
async def test_bad_input_is_refused_with_its_cause(generator, bad, reason, message):
    with pytest.raises(HeadsmithError, match=message) as caught:
        await generator.generate(bad)
    assert (caught.value.code, caught.value.reason) == ("INVALID_ARGUMENT", reason)


async def test_the_caller_can_override_the_language_check(generator):
    insistent = request(FINNISH)
    insistent.allow_any_language = True
    assert (await generator.generate(insistent)).suggestions


def test_a_token_budget_too_small_for_a_long_article_is_refused_at_load(tiny_models):
    model = load_model(str(tiny_models["t5-1.1"]))
    with pytest.raises(HeadsmithError, match="needs 896"), generator_of(model, token_budget=895):
        pass


def test_a_manifests_decoding_becomes_the_default_and_is_checked_at_load(tiny_models):
    def with_decoding(**decoding):
        return replace(load_model(str(tiny_models["gpt2"])), manifest=Manifest(decoding=decoding))

    with generator_of(with_decoding(groups=6, decay=0.5)) as generator:
        defaults = generator.describe().default_decoding
    assert (defaults.groups, defaults.beams, defaults.decay) == (6, 2, 0.5)
    for decoding, message in (({"decay": 2}, "json: decoding.decay"), ({"groups": 99}, "limits")):
        with pytest.raises(HeadsmithError, match=message), generator_of(with_decoding(**decoding)):
            pass
