"""The host's share of default requests, with stand-in models that take almost no time.

It bounds what a server can give, however fast its GPU. The callers run on the same cores.
"""

import argparse
import asyncio
import json
import os
import tempfile
from pathlib import Path
from unittest.mock import patch

from benchmarks.gpu.random_models import TINY_DEFAULTS
from benchmarks.news import sample
from benchmarks.speed.stand_ins import StandIns
from benchmarks.speed.whole_server import callers_of
from headsmith_generator.engine import memory
from headsmith_generator.options import GeneratorOptions
from headsmith_shared.logs import configure_logs

_CALLERS, _SLOTS = 32, 64
_LIMIT = 60  # Characters.


async def measure(stand_ins: StandIns, texts: list[str], workers: int) -> None:
    model, calls = str(stand_ins.default), len(texts) // 3
    options = GeneratorOptions(
        model, "cpu", verifier=model, threads=1, workers=workers, token_budget=_SLOTS * 3000
    )
    async with callers_of(options, texts) as callers:
        await callers.load(_CALLERS, calls)  # Fills the caches of words.
        for max_chars in (None, _LIMIT):
            stand_ins.seconds_in_place_of_a_device = 0
            load, seconds = await callers.load(_CALLERS, calls, max_chars)
            devices_part = stand_ins.seconds_in_place_of_a_device / calls
            result = {
                "max_chars": max_chars,
                "articles_per_second": round(load.per_second, 1),
                "server_process_ms": round(1000 * (seconds - devices_part), 1),
                "in_place_of_a_device_ms": round(1000 * devices_part, 1),
            }
            print(json.dumps(result), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--articles", type=int, default=450, help="A third of them warm it up.")
    parser.add_argument("--workers", type=int, default=max(1, (os.cpu_count() or 1) - 1))
    flags = parser.parse_args()
    configure_logs("warning")
    texts = [each.text for each in sample(flags.files, flags.articles)]
    print(json.dumps({"mean_words": sum(len(each.split()) for each in texts) // len(texts)}))
    as_on_a_gpu = patch.multiple(memory, _CPU_SLOTS=_SLOTS, _CPU_SEARCHES=_SLOTS)
    with tempfile.TemporaryDirectory() as folder, as_on_a_gpu:
        stand_ins = StandIns(Path(folder), texts, TINY_DEFAULTS)
        with stand_ins.in_use(runs_networks=False):
            asyncio.run(measure(stand_ins, texts, flags.workers))


if __name__ == "__main__":
    main()
