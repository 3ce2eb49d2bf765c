"""The remote writer against the habits of each LLM server, and against answers of any size."""

import gzip
import json
import time

import pytest
import transformers
from aiohttp import web

from headsmith_generator.style.cleanup import is_preamble, is_unclosed, tidy
from headsmith_generator.writers.remote.answer import answer_in, drafts_in
from headsmith_shared.errors import HeadsmithError, Reason
from headsmith_shared.text.lexicon import language_of
from tests.generator.test_remote_writer import AS_JSON, TWO, completion, generator_with
from tests.support.places import ARTICLE
from tests.support.serving import texts

EFFORT, TEMPLATE = "reasoning_effort", "chat_template_kwargs"
THOUGHT = "The user wants headlines. Ideas:\n1. Council shuts bridge\n2. Ferry to run free\n"


def error(message, status=400):
    return web.json_response({"error": {"message": message}}, status=status)


def reasoned(text, finish_reason="stop", field="reasoning_content"):
    choice = {"message": {"content": "", field: text}, "finish_reason": finish_reason}
    return web.json_response({"choices": [choice]})


def openai(body):
    """As gpt-4o answers."""
    for field in (TEMPLATE, EFFORT):
        if field in body:
            return error(f"Unrecognized request argument supplied: {field}")
    return completion(AS_JSON)


def vllm_with_mistral(body):
    """See `validate_request_params` in vllm/tokenizers/mistral.py."""
    if TEMPLATE in body:
        return error("chat_template is not supported for Mistral tokenizers.")
    return completion(AS_JSON)


def older_vllm_with_qwen(body):
    """Before vllm-project/vllm#36238."""
    if body.get(EFFORT) == "none":
        return error("Input should be 'low', 'medium' or 'high'")
    if body.get(TEMPLATE) != {"enable_thinking": False}:
        return reasoned(THOUGHT, "length")
    return completion(AS_JSON)


def ollama(body):
    """See ollama/ollama#14820."""
    if body.get(EFFORT) != "none":
        return reasoned(THOUGHT, "length", field="reasoning")
    return completion(AS_JSON)


def lm_studio(_body):
    """See lmstudio-ai/lmstudio-bug-tracker#1773."""
    return reasoned(json.dumps({"headlines": TWO}, indent=2))


@pytest.mark.parametrize(
    ("server", "refusals"),
    [(openai, 3), (vllm_with_mistral, 1), (older_vllm_with_qwen, 2), (ollama, 0), (lm_studio, 0)],
)
async def test_each_server_writes_with_no_option_and_refuses_only_at_first(server, refusals):
    async with generator_with(lambda _: server(asked[-1])) as (client, asked):
        for _ in range(2):
            assert set(texts(await client.generate(ARTICLE, count=2))) == set(TWO)
    assert len(asked) == refusals + 2


async def test_a_refusal_for_another_cause_is_reported_and_leaves_thinking_off():
    def reply(at):
        return error("the prompt is too long") if at <= 4 else ollama(asked[-1])

    async with generator_with(reply) as (client, asked):
        with pytest.raises(HeadsmithError, match=r"400: .*the prompt is too long"):
            await client.generate(ARTICLE, count=2)
        assert set(texts(await client.generate(ARTICLE, count=2))) == set(TWO)


@pytest.mark.parametrize(
    "reply",
    [
        lambda _: reasoned(THOUGHT),
        lambda _: reasoned(THOUGHT, "length", field="reasoning"),
        lambda _: reasoned(f"Perhaps {AS_JSON}"),
        lambda _: reasoned(f"{AS_JSON}\nWait, the second is false.", "length"),
        lambda _: completion(f"<think>{THOUGHT}", "length"),
    ],
)
async def test_thinking_is_never_offered_and_the_advice_can_be_followed(reply):
    async with generator_with(reply) as (client, _):
        with pytest.raises(HeadsmithError, match=r"choose a model that does not think$"):
            await client.generate(ARTICLE)


def test_reasoning_is_the_answer_only_if_there_is_no_other_even_when_cut_off():
    assert answer_in("I cannot help", AS_JSON) == "I cannot help"
    whole = json.dumps({"headlines": [*TWO, 'Shops "fear" ruin']})
    for end in range(len(AS_JSON) - 2, len(whole) + 1):
        drafts = drafts_in(answer_in("", whole[:end]), is_cut_off=True)
        assert [each.text for each in drafts[:2]] == TWO


def test_long_thinking_with_no_opening_tag_is_not_offered():
    drafts = drafts_in(f"{THOUGHT * 1000}</think>{AS_JSON}", is_cut_off=False)
    assert [each.text for each in drafts] == TWO


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        ("server busy, please try again.  maximum pending requests exceeded", Reason.OVERLOADED),
        ("Loading model", Reason.WRITER_FAILED),  # From llama.cpp.
    ],
)
async def test_only_ollamas_full_queue_makes_a_503_an_overload(message, reason):
    async with generator_with(lambda _: error(message, 503)) as (client, asked):
        with pytest.raises(HeadsmithError, match="answered 503") as raised:
            await client.generate(ARTICLE)
    assert (raised.value.reason, len(asked)) == (reason, 1)


async def test_a_redirect_gets_no_article():
    moved = {"Location": "/v1/chat/completions"}
    async with generator_with(lambda _: web.Response(status=307, headers=moved)) as (client, asked):
        with pytest.raises(HeadsmithError, match="answered 307"):
            await client.generate(ARTICLE)
    assert len(asked) == 1


@pytest.mark.parametrize(
    "sentence",
    [
        "თბილისის საკრებულომ სამშაბათს ხიდის ორი წლით დახურვას დაუჭირა მხარი.",
        "Երևանի ավագանին երեքշաբթի որոշեց երկու տարով փակել կամուրջը։",
        "የከተማው ምክር ቤት ድልድዩን ለሁለት ዓመታት ለመዝጋት ወሰነ።",
    ],
    ids=["Georgian", "Armenian", "Amharic"],
)
async def test_a_script_that_is_spelled_in_bytes_fits_the_window(sentence):
    body = "\n\n".join(f"{at} {sentence}" for at in range(100))
    async with generator_with(lambda _: completion(AS_JSON)) as (client, asked):
        assert (await client.generate(body)).truncated
    tokenizer = transformers.AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    chat = tokenizer.apply_chat_template(asked[0]["messages"], tokenize=False)
    assert len(tokenizer.encode(chat)) + asked[0]["max_tokens"] <= 4096
    assert chat.count(sentence) > 10


async def endless():
    while True:
        yield b"*" * 65536


@pytest.mark.parametrize(
    "reply",
    [
        lambda _: web.Response(body=endless()),
        lambda _: web.Response(body=endless(), status=500),
        lambda _: web.Response(
            body=gzip.compress(b" " * 5_000_000), headers={"Content-Encoding": "gzip"}
        ),
    ],
)
async def test_an_answer_is_read_only_up_to_a_limit(reply):
    async with generator_with(reply) as (client, _):
        with pytest.raises(HeadsmithError, match="over 1,000,000 bytes"):
            await client.generate(ARTICLE)


@pytest.mark.parametrize(
    "unit", ["*", "* ", "*a ", "__a ", "`a ", ":", ", ", "- ", "(", " ", '"', "\u0301\u0316"]
)
def test_a_run_of_marks_takes_linear_time(unit):
    """In quadratic time, each takes several seconds or minutes."""
    run = unit * (49_000 // len(unit))
    start = time.thread_time()
    for text in (f"{run}x", f"x {run}x", f'{{"headlines": ["x{run}x"]}}'):
        answer_in("", text)
        drafts_in(text, is_cut_off=False)
        is_preamble(text)
        is_unclosed(tidy(text, language_of("en")))
    assert time.thread_time() - start < 1.5
