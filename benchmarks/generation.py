"""Headsmith, over real gRPC, beside transformers' group beam search on the same prompts."""

import argparse
import asyncio
import json
import random
import statistics
import subprocess
import time
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import torch
from rich.console import Console
from rich.table import Table

from headsmith_generator.options import GeneratorOptions, ServerOptions
from headsmith_generator.server.lifecycle import GeneratorServer
from headsmith_shared.client import AsyncClient, Decoding
from headsmith_shared.decoding.settings import PAPER
from headsmith_shared.logs import configure_logs
from headsmith_shared.models.loading import LoadedModel, load_model
from headsmith_shared.models.prompt import PromptBuilder

PROMPT_TOKENS = 448
STEPS = 16
CALLERS = 8
ROUNDS = 3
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
    decoding = Decoding(preset="PRESET_PAPER", max_tokens=STEPS, raw=True)
    response = await client.generate(article, decoding=decoding)
    lengths = [len(response.prompt_ids), *(len(each.token_ids) for each in response.suggestions)]
    if lengths != [PROMPT_TOKENS, *[STEPS] * PAPER.groups]:
        raise SystemExit(f"the work was not as specified: its lengths were {lengths}")
    return list(response.prompt_ids)


async def timed(client: AsyncClient, texts: list[str], callers: int) -> list[float]:
    """Each caller sends its next article when its last is answered. Returns each call's time."""
    queue, seconds = iter(texts), []

    async def caller() -> None:
        for text in queue:
            began = time.perf_counter()
            await call(client, text)
            seconds.append(time.perf_counter() - began)

    await asyncio.gather(*(caller() for _ in range(callers)))
    return seconds


def time_peer(
    python: str, folder: Path, device: str, prompts: list[list[int]]
) -> tuple[str, float]:
    task = PAPER.model_dump() | {
        "folder": str(folder),
        "device": device,
        "threads": torch.get_num_threads(),
        "prompts": prompts,
        "steps": STEPS,
    }
    command = [python, str(HERE / "transformers_peer.py")]
    done = subprocess.run(command, input=json.dumps(task), capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    answer = json.loads(done.stdout)
    return answer["version"], statistics.median(answer["seconds"][1:])  # The first is a warm-up.


async def measure(name: str, peer_python: str) -> Result:
    model = with_fixed_lengths(load_model(name))
    texts = articles(CALLERS * ROUNDS)
    async with GeneratorServer(GeneratorOptions(), ServerOptions(port=0, http_port=None)) as server:
        about = (await server.load(model)).describe()
        async with AsyncClient(server.address, timeout=600) as client:
            prompts = [await call(client, text) for text in texts[:6]]
            alone = await timed(client, texts, callers=1)
            began = time.perf_counter()
            await timed(client, texts, CALLERS)
            together = time.perf_counter() - began
    peer_version, peer_seconds = time_peer(peer_python, model.folder, about.device, prompts)
    return Result(
        model=name,
        device=about.device,
        precision=about.precision,
        threads=torch.get_num_threads(),
        peer_version=peer_version,
        peer_seconds=peer_seconds,
        seconds=statistics.median(alone),
        articles_per_second_one_caller=len(texts) / sum(alone),
        articles_per_second_many_callers=len(texts) / together,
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
