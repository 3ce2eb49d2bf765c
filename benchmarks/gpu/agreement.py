"""Whether the engine computes on the device what it computes on the CPU."""

import random
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import lru_cache

import torch
from prometheus_client import CollectorRegistry
from torch import Tensor

from benchmarks.gpu.check import Check
from benchmarks.gpu.random_models import VERIFIER
from benchmarks.speed.callers import EXAMPLE
from headsmith_generator.engine.cuda.classifier_graphs import ClassifierGraphs
from headsmith_generator.engine.cuda.graphs import GraphState
from headsmith_generator.engine.job import Job
from headsmith_generator.engine.metrics import EngineMetrics
from headsmith_generator.engine.runner import decoding_state
from headsmith_generator.engine.running_model import RunningModel
from headsmith_generator.options import GeneratorOptions
from headsmith_generator.writers.local.basic_constraint import BasicConstraint
from headsmith_generator.writers.local.copyable import Copyable
from headsmith_generator.writers.local.forced_decoding import ForcedDecoding
from headsmith_generator.writers.local.token_masks import TokenMasks
from headsmith_shared.decoding.result import Hypothesis
from headsmith_shared.decoding.settings import PAPER, Sampling, SearchSettings
from headsmith_shared.freed_memory import return_freed_memory
from headsmith_shared.models.adapter_files import random_adapter
from headsmith_shared.models.cached_model import CachedModel
from headsmith_shared.models.deberta import Deberta, DebertaConfig
from headsmith_shared.models.family import (
    CacheLayout,
    DecodingState,
    HeadlineModel,
    Prefill,
    Reading,
)
from headsmith_shared.models.loader import load_model
from headsmith_shared.precision import prepare_for_serving

_LENGTHS, _STEPS = (448, 30, 200), 8
_EAGER = CacheLayout(slots=4, prompt_tokens=448, rows=16 * _STEPS)
_GRAPHS = _EAGER._replace(graph_rows=16)
_DIVERSE = PAPER.model_copy(update={"max_tokens": 6})
_SYSTEM_TOKENS = 20
_SEARCHES = (
    _DIVERSE,
    SearchSettings(groups=4, max_tokens=6, sampling=Sampling(seed=1, top_k=20, top_p=0.9)),
    _DIVERSE.model_copy(update={"groups": 6, "beams": 4}),  # Wider than a graph.
)


@torch.inference_mode()
def logits_of(network: HeadlineModel, state: DecodingState) -> Tensor:
    """The logits of three articles whose beams branch at random, through several graph buckets.

    The second has an adapter, if the family takes any.
    """
    dice = random.Random(0)
    words = range(network.vocabulary_size)
    prompts = [dice.choices(words, k=length) for length in _LENGTHS]
    adapter = random_adapter(network)
    adapters = (None, adapter and adapter.to(network.device), None)
    for _ in state.prefill(
        [Prefill(at, prompts[at], _EAGER.rows, e) for at, e in enumerate(adapters)]
    ):
        pass
    rows = [(network.first_token(prompt), -1, slot) for slot, prompt in enumerate(prompts)]
    logits = []
    for step in range(_STEPS):
        logits.append(state.step(*torch.tensor(rows).t()).float().cpu())
        rows = [
            (dice.choice(prompts[slot]), parent, slot)
            for slot in range(len(prompts) - step // 3)
            for parent in dice.choices(
                [at for at, row in enumerate(rows) if row[2] == slot], k=dice.randint(1, 16)
            )
        ]
    if isinstance(network, CachedModel) and network.takes_branches:
        logits += _branch_logits(network, state, prompts, dice)
    return torch.cat(logits).nan_to_num(neginf=0)  # A pointer model rules most tokens out.


def _branch_logits(
    network: CachedModel, state: DecodingState, prompts: list[list[int]], dice: random.Random
) -> list[Tensor]:
    """Branches of two trunks that share a cached system prompt: one to read, and one to search."""
    for slot in range(len(prompts)):
        state.release(slot)
    system = max(prompts, key=len)[:_SYSTEM_TOKENS]
    branches = [dice.choices(system[:3], k=length) for length in (1, 9, 9, 20)]
    trunks = [system + dice.choices(system, k=length) for length in (30, 70)]
    read = Reading(tuple(range(network.vocabulary_size)), layers=(1,), tail=3)
    reading = Prefill(0, trunks[0], 1, None, branches, len(system), read)
    for _ in state.prefill([reading, Prefill(1, trunks[1], 8, None, branches, len(system))]):
        pass
    readout = state.readout(0)
    # The hidden states go through the output layer, so that they are compared as logits are.
    logits = [readout.logits.float().cpu(), network.logits(readout.hidden[:, 0, 0]).float().cpu()]
    for first_parent in (-len(branches), 0):
        rows = [(each[-1], first_parent + at, 1) for at, each in enumerate(branches)]
        logits.append(state.step(*torch.tensor(rows).t()).float().cpu())
    return logits


@torch.inference_mode()
def verifier_checks(device: torch.device) -> Iterator[Check]:
    torch.manual_seed(0)
    network, batch = (
        Deberta(DebertaConfig.model_validate(VERIFIER)),
        [[*range(n)] for n in (300, 20)],
    )
    for layer in network.layers:
        layer.get_buffer("attention.positions").normal_(std=1 / 8)
    expected = network(batch)
    for dtype, limit in ((torch.float32, 1e-3), (torch.float16, 0.01)):
        error = (ClassifierGraphs(network.to(device, dtype))(batch) - expected).abs().max()
        name = f"the verifier in {str(dtype).removeprefix('torch.')}: against the CPU"
        yield Check(name, float(error), limit)


@torch.inference_mode()
def logit_checks(name: str, folder: str, device: torch.device, precision: str) -> Iterator[Check]:
    """Errors are the root mean square, as a share of the logits' spread."""

    def error(found: Tensor, expected: Tensor) -> float:
        return float((found - expected).square().mean().sqrt() / expected.std())

    on_cpu, model = _logits_on_cpu(folder), load_model(folder)
    prepare_for_serving(model, device, precision)
    limit = {"float32": 1e-4, "float16": 0.01, "bfloat16": 0.08}[precision]
    eager = logits_of(model.network, decoding_state(model.network, _EAGER))
    yield Check(f"{name} in {precision}: against the CPU", error(eager, on_cpu), limit)
    state = decoding_state(model.network, _GRAPHS)
    if device.type == "cuda" and getattr(model.network, "suits_fused_kernels", False):
        has_fallen_back = type(state) is GraphState
        yield Check(f"{name} in {precision}: starts without the Triton kernels", has_fallen_back, 0)
    graphs = logits_of(model.network, state)
    yield Check(f"{name} in {precision}: graphs against eager", error(graphs, eager), limit)


@lru_cache(maxsize=1)  # A family's precisions come one after another.
def _logits_on_cpu(folder: str) -> Tensor:
    network = load_model(folder).network
    return logits_of(network, decoding_state(network, _EAGER))


def search_checks(name: str, folder: str, device: torch.device) -> Iterator[Check]:
    """Whole searches in float32, which puts the search and its constraints on the device too."""
    with running(folder, torch.device("cpu")) as on_cpu, running(folder, device) as on_device:
        (*expected, scored_on_cpu), (*found, scored) = _searched(on_cpu), _searched(on_device)
    # Random weights are full of near ties, and one that falls the other way changes a headline.
    differing = [a.tokens != b.tokens for a, b in zip(expected, found, strict=True)]
    yield Check(f"{name}: share of headlines unlike the CPU's", sum(differing) / len(found), 0.2)
    error = abs(scored.log_probability - scored_on_cpu.log_probability)
    yield Check(f"{name}: a given headline's log-probability", error, 0.01)


def swap_checks(name: str, folder: str, device: torch.device) -> Iterator[Check]:
    """One engine keeps answering while others capture their graphs and are then unloaded."""
    done = threading.Event()

    def keep_asking(model: RunningModel) -> list[float]:
        scores = [_searched(model)[-1].log_probability]
        while not done.is_set():
            scores.append(_searched(model)[-1].log_probability)
        return scores

    with running(folder, device) as first, ThreadPoolExecutor() as caller:
        expected, asking = _searched(first)[-1].log_probability, caller.submit(keep_asking, first)
        try:
            scores = []
            for _ in range(2):
                with running(folder, device) as other:
                    scores.append(_searched(other)[-1].log_probability)
                del other
                return_freed_memory()
        finally:
            done.set()
        scores += [*asking.result(), _searched(first)[-1].log_probability]
    error = max(abs(each - expected) for each in scores)
    yield Check(f"{name}: a log-probability through two model swaps", error, 0.01)


@contextmanager
def running(
    folder: str, device: torch.device, precision: str = "float32"
) -> Iterator[RunningModel]:
    options = GeneratorOptions(folder, str(device), precision)
    model = RunningModel(load_model(folder), options, EngineMetrics(CollectorRegistry()))
    try:
        yield model
    finally:
        model.engine.stop()


def _searched(running: RunningModel) -> list[Hypothesis]:
    """The results of several searches in one batch. The last is a headline by forced decoding."""
    model = running.model
    prompt = model.prompts.fill(EXAMPLE[:400], 256).tokens
    masks = TokenMasks(model.vocabulary, model.network)
    basic = BasicConstraint(masks, Copyable(EXAMPLE), _DIVERSE.repeat_penalty)
    forced = ForcedDecoding(masks, tuple(model.prompts.headline("Bridge to close")))
    jobs = [
        *(Job(prompt, each, (model.network.end_token,)) for each in _SEARCHES),
        Job(prompt, _DIVERSE, masks.end_tokens, basic),
        Job(prompt, SearchSettings(), masks.end_tokens, forced),
    ]
    futures = [running.engine.submit(job) for job in jobs]
    return [each for future in futures for each in future.result().results]
