"""The fixed work on each article, and callers that keep asking for it. It needs no torch."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from headsmith_shared.client import AsyncClient, Rules

PROMPT_TOKENS = 448
STEPS = 16
UNWRITTEN = -2  # A token that no model writes, counted from the end of the vocabulary.
EXAMPLE = (Path(__file__).parents[2] / "examples/article.txt").read_text(encoding="utf-8")


@dataclass(frozen=True)
class Load:
    """The throughput and latency that a number of concurrent callers saw."""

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


def over_grpc(address: str, texts: list[str], callers: int, max_chars: int | None) -> Load:
    """Default requests, one for each text, whose answers must all be verified."""

    async def load() -> Load:
        turns, rules = iter(texts), Rules(max_chars=max_chars)
        async with AsyncClient(address, timeout=600) as client:

            async def call() -> None:
                response = await client.generate(next(turns), rules=rules)
                if not response.verifier_version:
                    raise RuntimeError(f"a response was not verified: {response.unverified}")

            return await under_load(call, callers, len(texts))

    return asyncio.run(load())
