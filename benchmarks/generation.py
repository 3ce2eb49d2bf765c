"""Headsmith, over real gRPC, beside transformers' group beam search on the same prompts."""

import argparse
import asyncio
import json
import os
import random
import statistics
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import torch
from rich.console import Console
from rich.table import Table

from headsmith.v1.generator_pb2 import PRESET_PAPER
from headsmith_generator.options import GeneratorOptions
from headsmith_generator.service import GeneratorService
from headsmith_shared.client import AsyncClient, Decoding
from headsmith_shared.decoding.settings import PAPER
from headsmith_shared.logs import configure_logs
from headsmith_shared.models.loading import LoadedModel, load_model
from headsmith_shared.models.prompt import PromptBuilder
from headsmith_shared.serving.options import ServerOptions
from headsmith_shared.serving.server import Server

PROMPT_TOKENS = 448
STEPS = 16
CALLERS = 8
ROUNDS = 5
HERE = Path(__file__).parent


@dataclass(frozen=True)
class Result:
    model: str
    device: str
    precision: str
    threads: int
    peer_version: str
    peer_seconds: float
    seconds: float
    articles_per_second_one_caller: float
    articles_per_second_many_callers: float


def articles(count: int) -> list[str]:
    """Distinct, and longer than the prompt: the example's paragraphs, shuffled."""
    paragraphs = (HERE.parent / "examples/article.txt").read_text(encoding="utf-8").split(
        "\n\n"
    ) * 3
    return ["\n\n".join(random.Random(n).sample(paragraphs, len(paragraphs))) for n in range(count)]


def with_fixed_lengths(model: LoadedModel) -> LoadedModel:
    """Every prompt is cut to one length, and the end token is one that the model never writes."""
    template = model.manifest.prompt.template or model.network.untuned_template
    prompts = PromptBuilder(
        model.vocabulary, template, PROMPT_TOKENS - model.prompts.template_tokens
    )
    model.network.end_token = model.vocabulary.size - 2
    return replace(model, prompts=prompts)


async def call(client: AsyncClient, article: str) -> list[int]:
    decoding = Decoding(preset=PRESET_PAPER, max_tokens=STEPS, raw=True)
    response = await client.generate(article, decoding=decoding)
    lengths = [len(response.prompt_ids), *(len(each.token_ids) for each in response.suggestions)]
    if lengths != [PROMPT_TOKENS, *[STEPS] * PAPER.groups]:
        raise SystemExit(f"the work was not as specified: its lengths were {lengths}")
    return list(response.prompt_ids)


async def elapsed(client: AsyncClient, texts: list[str], callers: int) -> float:
    """Seconds to get through the articles, each caller sending one as its last is answered."""
    queue = iter(texts)

    async def caller() -> None:
        for text in queue:
            await call(client, text)

    began = time.perf_counter()
    await asyncio.gather(*(caller() for _ in range(callers)))
    return time.perf_counter() - began


class Peer:
    def __init__(self, python: str, folder: Path, device: str) -> None:
        task = PAPER.model_dump() | {"folder": str(folder), "device": device, "steps": STEPS}
        self._process = subprocess.Popen(
            [
                python,
                HERE / "transformers_peer.py",
                json.dumps(task | {"threads": torch.get_num_threads()}),
            ],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | {"TRANSFORMERS_VERBOSITY": "error", "HF_HUB_OFFLINE": "1"},
        )
        self.version = self._answer()

    def seconds(self, prompt: list[int]) -> float:
        print(json.dumps(prompt), file=self._process.stdin, flush=True)
        return float(self._answer())

    def close(self) -> None:
        self._process.communicate()

    def _answer(self) -> str:
        assert self._process.stdout
        if line := self._process.stdout.readline().strip():
            return line
        raise SystemExit("the peer failed")


async def measure(name: str, peer_python: str) -> Result:
    # In a thread that ends, as the server does: its idle OpenMP workers would slow the engine's.
    with ThreadPoolExecutor() as loader:
        model = with_fixed_lengths(loader.submit(load_model, name).result())
    service = GeneratorService(GeneratorOptions(), model=model)
    async with (
        Server(ServerOptions(port=0, http_port=None), service) as server,
        AsyncClient(server.address, timeout=600) as client,
    ):
        await server.start()
        about = service.generator.describe()
        with closing(Peer(peer_python, model.folder, about.device)) as peer:
            warm_up, *texts = articles(1 + CALLERS * ROUNDS)
            peer.seconds(await call(client, warm_up))
            # They take turns, so that a slow spell of the machine falls on all alike.
            theirs, alone, together = [], [], []
            for turn in range(ROUNDS):
                batch = texts[turn::ROUNDS]
                theirs += [peer.seconds(await call(client, text)) for text in batch[:2]]
                alone += [await elapsed(client, [text], callers=1) for text in batch]
                together.append(await elapsed(client, batch, CALLERS))
    return Result(
        model=name,
        device=about.device,
        precision=about.precision,
        threads=torch.get_num_threads(),
        peer_version=peer.version,
        peer_seconds=statistics.median(theirs),
        seconds=statistics.median(alone),
        articles_per_second_one_caller=len(texts) / sum(alone),
        articles_per_second_many_callers=len(texts) / sum(together),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python", required=True, help="the Python that has the peer")
    parser.add_argument(
        "models", nargs="*", default=["google/flan-t5-base", "openai-community/gpt2"]
    )
    arguments = parser.parse_args()
    configure_logs("warning")

    results = []
    for name in arguments.models:
        with Console(stderr=True).status(f"Timing {name}", refresh_per_second=1):
            results.append(asyncio.run(measure(name, arguments.peer_python)))

    table = Table("Model", "transformers", "Headsmith", "Ratio", "1 caller", f"{CALLERS} callers")
    table.add_column("Gain")
    for each in results:
        one, many = each.articles_per_second_one_caller, each.articles_per_second_many_callers
        times = (f"{each.peer_seconds:.2f} s", f"{each.seconds:.2f} s")
        ratio = f"{each.peer_seconds / each.seconds:.1f}×"
        table.add_row(
            each.model, *times, ratio, f"{one:.2f}/s", f"{many:.2f}/s", f"{many / one:.2f}×"
        )
    Console(width=100).print(table)
    print(json.dumps([asdict(each) for each in results]))


if __name__ == "__main__":
    main()
