"""How much later an answer comes because its event is first written to the outbox.

Two servers in this process take turns with the same articles. One publishes nothing, so the
difference is the whole cost of an event with its text. The other's sink is a real evaluator, which
is up and then down. The writer is a tiny model, since a large one's noise would hide a millisecond.
The step that makes and writes the event is also timed by itself.
"""

import argparse
import asyncio
import json
import sys
import tempfile
import time
from contextlib import AsyncExitStack
from itertools import islice
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from benchmarks.workload import articles
from headsmith_cli.tasks import servers
from headsmith_generator.options import NO_VERIFIER, GeneratorOptions, PublishOptions
from headsmith_generator.publisher import Publisher
from headsmith_shared.client import Article, AsyncClient
from headsmith_shared.logs import configure_logs
from headsmith_shared.rpc.channel import Connection
from headsmith_shared.rpc.options import ServerOptions
from headsmith_shared.rpc.server import Server
from tests.support.processes import evaluator_process
from tests.support.tiny_models import save_tiny_model

_WARM_UP = 20
# Between calls, so that no call is timed while the evaluator works on the same cores.
_PAUSE_SECONDS = 0.05


async def differences(plain: AsyncClient, publishing: AsyncClient, count: int) -> dict[str, float]:
    """In milliseconds. Each server goes first for half of the articles."""
    times: dict[AsyncClient, list[float]] = {plain: [], publishing: []}
    order, publish, steps = [plain, publishing], Publisher.publish, []

    async def timed_publish(*arguments: Any) -> None:
        began = time.perf_counter()
        await publish(*arguments)
        steps.append(1000 * (time.perf_counter() - began))

    for number, body in enumerate(islice(articles(), _WARM_UP + count)):
        order.reverse()
        for client in order:
            await asyncio.sleep(_PAUSE_SECONDS)
            with patch.object(Publisher, "publish", timed_publish):
                began = time.perf_counter()
                await client.generate(Article(id=str(number), body=body))
                times[client].append(1000 * (time.perf_counter() - began))
    without, with_events = np.array([times[plain], times[publishing]])[:, _WARM_UP:]
    added = with_events - without
    figures = {
        "median_ms_without": np.median(without),
        "median_ms_added": np.median(added),
        "mean_ms_added": added.mean(),
        "its_95_percent_margin": 1.96 * added.std(ddof=1) / count**0.5,
        "step_median_ms": np.median(steps[_WARM_UP:]),
        "step_p99_ms": np.percentile(steps[_WARM_UP:], 99),
    }
    return {name: round(float(each), 2) for name, each in figures.items()}


async def measure(scratch: Path, count: int) -> None:
    (scratch / "model").mkdir()
    model = str(save_tiny_model("writer", scratch / "model"))
    options = GeneratorOptions(model, "cpu", threads=1, verifier=NO_VERIFIER)
    async with AsyncExitStack() as stack:
        evaluator = stack.enter_context(evaluator_process("--database", scratch / "events.db"))
        peer = Connection("an evaluator", evaluator.grpc, None, False, None, timeout=60)
        events = servers.to_evaluator(peer, PublishOptions(text=True, folder=scratch / "outbox"), 0)
        clients = []
        for destination in (None, events):
            server = Server(
                ServerOptions(port=0, http_port=None), servers.generator(options, destination)
            )
            await stack.enter_async_context(server)
            await server.start()
            clients.append(await stack.enter_async_context(AsyncClient(server.address)))
        for state in ("up", "down"):
            figures = await differences(clients[0], clients[1], count)
            sent = server.registry.get_sample_value("headsmith_events_published_total")
            waiting = server.registry.get_sample_value("headsmith_events_buffered")
            errors = server.registry.get_sample_value("headsmith_outbox_errors_total")
            if errors:
                raise SystemExit(f"events were not written to {scratch}")
            print(json.dumps({"sink": state, **figures, "sent": sent, "waiting": waiting}))
            await asyncio.sleep(1)
            evaluator.process.kill()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=Path.home(), help="On the disk to time.")
    parser.add_argument("--requests", type=int, default=300, help="For each server and state.")
    flags = parser.parse_args()
    configure_logs("error")
    sys.setswitchinterval(servers.SWITCH_SECONDS)
    with tempfile.TemporaryDirectory(dir=flags.folder) as scratch:
        asyncio.run(measure(Path(scratch), flags.requests))


if __name__ == "__main__":
    main()
