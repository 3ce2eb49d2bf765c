"""A server's throughput with requests spread over twenty brands' adapters, beside the bare base's.

The adapters are copies of a trained one with a little noise, so that they write real headlines. One
server answers both kinds of request, in turns. It also checks that no answer depends on the batch.

An adapter that writes longer headlines takes more decode steps. With `--strength 0`, adapters cost
the same arithmetic but write what the base does, which shows the cost of serving them alone.
"""

import argparse
import asyncio
import json
import shutil
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from safetensors.torch import load_file, save_file

from benchmarks.callers import under_load
from benchmarks.news import sample
from headsmith_shared.client import Article, AsyncClient
from headsmith_shared.model_store.folder import ADAPTER_WEIGHTS
from headsmith_shared.model_store.locate import locate_model
from headsmith_shared.model_store.store import ModelStore
from tests.support.processes import server_process

BRANDS, CALLERS = [f"brand-{number}" for number in range(20)], 8


def fill_store(store: ModelStore, adapter: Path, scratch: Path, strength: float) -> None:
    version = store.add(locate_model(str(adapter)))
    store.change(lambda now: now.promoted(str(version.base)))
    torch.manual_seed(0)
    for brand in BRANDS:
        copy = shutil.copytree(store.fetch(version.id, scratch), scratch / "versions" / brand)
        tensors = load_file(copy / ADAPTER_WEIGHTS)
        noisy = {name: each * (1 + torch.randn_like(each) / 20) for name, each in tensors.items()}
        noisy = {name: each * (strength if "lora_B" in name else 1) for name, each in noisy.items()}
        save_file(noisy, copy / ADAPTER_WEIGHTS)
        own = store.add(locate_model(str(copy))).id
        store.for_brand(brand).change(lambda now, own=own: now.promoted(own))  # type: ignore[misc]


async def measure(address: str, texts: list[str], rounds: int) -> dict[str, object]:
    async with AsyncClient(address, timeout=600) as client:

        async def answer(text: str, brand: str) -> object:
            given = await client.generate(Article(body=text, brand=brand))
            return given.model_version, [(e.text, e.log_probability) for e in given.suggestions]

        async def per_second(brands: list[str]) -> float:
            requests = zip(texts, cycle(brands))
            load = await under_load(lambda: answer(*next(requests)), CALLERS, len(texts))
            return load.per_second

        rates = [(await per_second([""]), await per_second(BRANDS)) for _ in range(rounds)]
        # Every other request is for a brand that has no adapter.
        mixed = list(islice(zip(texts, cycle(e for each in BRANDS for e in ("other", each))), 16))
        together = await asyncio.gather(*(answer(*each) for each in mixed))
        alone = [await answer(*each) for each in mixed]
    bare, adapted = (sum(each) / rounds for each in zip(*rates, strict=True))
    same = sum(one == other for one, other in zip(together, alone, strict=True))
    return {"rounds": rates, "loss": 1 - adapted / bare, "as_alone": f"{same} of {len(mixed)}"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("adapter", type=Path)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--strength", type=float, default=1)
    flags = parser.parse_args()
    texts = [each.text for each in sample(flags.files, 2 * len(BRANDS))]
    with TemporaryDirectory() as scratch:
        fill_store(ModelStore(scratch), flags.adapter, Path(scratch), flags.strength)
        with server_process("--store", scratch, "--verifier=none", drain_log=True) as server:
            print(json.dumps(asyncio.run(measure(server.grpc, texts, flags.rounds))))


if __name__ == "__main__":
    main()
