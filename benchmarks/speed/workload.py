"""The articles, and the server with fixed work on each, that the benchmarks of speed share."""

import random
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from dataclasses import replace
from itertools import count

from benchmarks.speed.callers import EXAMPLE, PROMPT_TOKENS, STEPS, UNWRITTEN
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


def articles(least_words: int = 700, most_words: int = 700) -> Iterator[str]:
    """The example's sentences, shuffled. No two are the same, so none is ever read from a cache."""
    pool, dice = sentences_of(" ".join(EXAMPLE.split())), random.Random(0)
    for number in count():
        words = " ".join(dice.choices(pool, k=most_words // 8)).split()
        yield " ".join([f"Report {number}.", *words[: dice.randint(least_words, most_words)]])


@asynccontextmanager
async def fixed_work(model: LoadedModel, options: GeneratorOptions) -> AsyncIterator[AsyncClient]:
    """A server that cuts every prompt to one length, and whose end token is never written."""
    model = replace(model, manifest=model.manifest.model_copy(update={"second_writer": None}))
    spec = PromptSpec(template=model.template, instructions=("Write a headline.",))
    room = PROMPT_TOKENS - model.prompted(spec).prompts.template_tokens
    model = model.prompted(spec.model_copy(update={"article_tokens": room}))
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
