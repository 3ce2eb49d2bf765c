"""Whether the device computes what the CPU does."""

import asyncio
import random
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import torch
from prometheus_client import CollectorRegistry
from torch import Tensor

from benchmarks.workload import EXAMPLE
from headsmith.v1 import generator_pb2 as pb
from headsmith_generator.engine.metrics import EngineMetrics
from headsmith_generator.engine.precision import place
from headsmith_generator.generator import Generator
from headsmith_generator.options import GeneratorOptions
from headsmith_shared.models.family import CacheLayout, HeadlineModel, Prefill
from headsmith_shared.models.loader import load_model
from tests.support.training import SPECK, corpus_of, last_weights, steps_of, train_here

_LENGTHS, _STEPS = (448, 30, 200), 8
_EAGER = CacheLayout(lanes=4, prompt_tokens=448, rows=16 * _STEPS)
_GRAPHS = _EAGER._replace(width=16)
_SEARCHES: list[dict[str, Any]] = [
    {},
    {"sampling": {"seed": 1, "top_k": 20, "top_p": 0.9}},
    {"groups": 6, "beams": 4},  # Wider than a graph.
]


class Check(NamedTuple):
    name: str
    error: float
    limit: float

    @property
    def passed(self) -> bool:
        return self.error <= self.limit


@torch.inference_mode()
def logits_of(network: HeadlineModel, layout: CacheLayout) -> Tensor:
    """Of three articles whose beams branch at random, so that the steps pass through buckets."""
    dice, state = random.Random(0), network.decoding_state(layout)
    words = range(network.vocabulary_size)
    prompts = [dice.choices(words, k=length) for length in _LENGTHS]
    for _ in state.prefill([Prefill(*each, layout.rows) for each in enumerate(prompts)]):
        pass
    rows = [(network.first_token(prompt), -1, slot) for slot, prompt in enumerate(prompts)]
    logits = []
    for step in range(_STEPS):
        logits.append(state.step(*torch.tensor(rows, device=network.device).t()).float().cpu())
        rows = [
            (dice.choice(words), parent, slot)
            for slot in range(len(prompts) - step // 3)
            for parent in dice.choices(
                [at for at, row in enumerate(rows) if row[2] == slot], k=dice.randint(1, 16)
            )
        ]
    return torch.cat(logits)


def serving_checks(name: str, folder: str, device: torch.device) -> Iterator[Check]:
    """Errors are the root mean square, as a share of the logits' spread."""

    def error(found: Tensor, expected: Tensor) -> float:
        return float((found - expected).square().mean().sqrt() / expected.std())

    network = load_model(folder).network
    on_cpu = logits_of(network, _EAGER)
    for dtype in (torch.float32, *network.half_precisions):
        model, precision = load_model(folder), str(dtype).removeprefix("torch.")
        place(model, device, precision)
        eager, graphs = (logits_of(model.network, layout) for layout in (_EAGER, _GRAPHS))
        limit = {"float32": 1e-4, "float16": 0.01, "bfloat16": 0.08}[precision]
        yield Check(f"{name} in {precision}: against the CPU", error(eager, on_cpu), limit)
        yield Check(f"{name} in {precision}: graphs against eager", error(graphs, eager), limit)


def request_checks(name: str, folder: str, device: torch.device) -> Iterator[Check]:
    """Whole requests in float32, which puts the search and the rules on the device too."""
    expected, found = (asyncio.run(_answers(folder, str(each))) for each in ("cpu", device))
    # Random weights are full of near ties, and one that falls the other way changes a headline.
    differing = [a != b for a, b in zip(expected[0], found[0], strict=True)]
    yield Check(
        f"{name}: share of headlines unlike the CPU's", sum(differing) / len(differing), 0.2
    )
    yield Check(f"{name}: a given headline's log-probability", abs(expected[1] - found[1]), 0.01)


async def _answers(folder: str, device: str) -> tuple[list[list[int]], float]:
    options = GeneratorOptions(folder, device, precision="float32")
    generator, article = (
        Generator(options, EngineMetrics(CollectorRegistry())),
        pb.Article(body=EXAMPLE[:400]),
    )
    requests = [
        pb.GenerateRequest(article=article, decoding=pb.Decoding(max_tokens=6, raw=True, **each))
        for each in _SEARCHES
    ]
    # A random model finishes no headline, so this one only has to run.
    rules = pb.Rules(max_chars=40, require=["bridge"], ban=["council"], prefix="The")
    requests.append(
        pb.GenerateRequest(article=article, rules=rules, decoding=pb.Decoding(max_tokens=6))
    )
    with closing(generator):
        *raw, _ = await asyncio.gather(*map(generator.generate, requests))
        check = await generator.check(pb.CheckRequest(article=article, headline="Bridge to close"))
    return [[*each.token_ids] for one in raw for each in one.suggestions], check.log_probability


def training_checks(scratch: Path, device: torch.device) -> Iterator[Check]:
    """A GPU's sums come in no fixed order, so a resumed run is close and need not be equal."""
    keys = {"corpus": corpus_of(scratch / "corpus"), "max_steps": 12, "precision": "float16"}
    whole, resumed = scratch / "whole", scratch / "resumed"
    for out, stop_at in ((whole, None), (resumed, 5), (resumed, None)):
        train_here(*SPECK, device=device, stop_at=stop_at, out=out, **keys)
    ours, theirs = (torch.tensor(steps_of(out, "loss", "loss_scale")) for out in (resumed, whole))
    yield Check("float16 training: last loss over first", float(theirs[-1, 0] / theirs[0, 0]), 0.99)
    yield Check("resumed: losses and loss scales", float((ours - theirs).abs().max()), 0.01)
    pairs = zip(last_weights(resumed).values(), last_weights(whole).values(), strict=True)
    drift = torch.cat([(a - b).flatten() for a, b in pairs]).abs().mean()
    yield Check("resumed: weights", float(drift), 1e-4)
