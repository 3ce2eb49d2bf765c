"""The articles, and the fixed amount of work on each, that the benchmarks of speed share."""

import asyncio
import random
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np

from headsmith.v1.generator_pb2 import PRESET_PAPER
from headsmith_generator.options import GeneratorOptions
from headsmith_generator.service import GeneratorService
from headsmith_shared.client import AsyncClient, Decoding
from headsmith_shared.decoding.settings import PAPER
from headsmith_shared.model_store.manifest import PromptSpec
from headsmith_shared.models.loader import LoadedModel
from headsmith_shared.rpc.options import ServerOptions
from headsmith_shared.rpc.server import Server
from headsmith_shared.text.sentences import sentences_of

PROMPT_TOKENS = 448
STEPS = 16
UNWRITTEN = -2  # A token that no model writes, counted from the end of the vocabulary.
EXAMPLE = (Path(__file__).parent.parent / "examples/article.txt").read_text(encoding="utf-8")


def articles(least_words: int = 700, most_words: int = 700) -> Iterator[str]:
    """The example's sentences, shuffled. No two are the same, so none is ever read from a cache."""
    pool, dice = sentences_of(" ".join(EXAMPLE.split())), random.Random(0)
    for number in count():
        words = " ".join(dice.choices(pool, k=most_words // 8)).split()
        yield " ".join([f"Report {number}.", *words[: dice.randint(least_words, most_words)]])


@asynccontextmanager
async def fixed_work(model: LoadedModel, options: GeneratorOptions) -> AsyncIterator[AsyncClient]:
    """A server that cuts every prompt to one length, and whose end token is never written."""
    room = PROMPT_TOKENS - model.prompts.template_tokens
    model = model.prompted(PromptSpec(template=model.template, article_tokens=room))
    model.network.end_token = model.vocabulary.size + UNWRITTEN
    service = GeneratorService(options, model=model)
    async with (
        Server(ServerOptions(port=0, http_port=None), service) as server,
        AsyncClient(server.address, timeout=600) as client,
    ):
        await server.start()
        yield client


async def fixed_call(client: AsyncClient, article: str) -> list[int]:
    """Returns the prompt."""
    decoding = Decoding(preset=PRESET_PAPER, max_tokens=STEPS, raw=True)
    response = await client.generate(article, decoding=decoding)
    lengths = [len(response.prompt_ids), *(len(each.token_ids) for each in response.suggestions)]
    if lengths != [PROMPT_TOKENS, *[STEPS] * PAPER.groups]:
        raise SystemExit(f"the work was not as specified: its lengths were {lengths}")
    return list(response.prompt_ids)


@dataclass(frozen=True)
class Load:
    callers: int
    calls: int
    per_second: float
    p50: float  # In seconds.
    p99: float


async def under_load(call: Callable[[], Awaitable[object]], callers: int, calls: int) -> Load:
    """Each caller makes its next call as soon as its last is answered."""
    turns, waits = iter(range(calls)), []

    async def caller() -> None:
        for _ in turns:
            sent = time.perf_counter()
            await call()
            waits.append(time.perf_counter() - sent)

    began = time.perf_counter()
    await asyncio.gather(*(caller() for _ in range(callers)))
    p50, p99 = np.percentile(waits, (50, 99)).tolist()
    return Load(callers, calls, calls / (time.perf_counter() - began), p50, p99)
