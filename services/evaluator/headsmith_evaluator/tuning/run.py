"""A tuning run: choose a prompt, search the settings, then test the winner on other articles."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from headsmith.v1 import generator_pb2 as pb
from headsmith_evaluator.scoring.collector import Collector
from headsmith_evaluator.scoring.evaluation import Difference, answered_by_all, paired
from headsmith_evaluator.scoring.measures import MEASURES, SCORES, measure
from headsmith_evaluator.scoring.predictions import System
from headsmith_evaluator.stats.bootstrap import means
from headsmith_evaluator.stats.estimate import Estimate, Floats
from headsmith_evaluator.tuning.optimiser import Optimiser, Settings
from headsmith_shared.bulk_client import BulkRequest
from headsmith_shared.client import AsyncClient
from headsmith_shared.errors import invalid_setting, shorten
from headsmith_shared.text.article import Article

FORMAT_VERSION = 1
OBJECTIVE = "objective"
# Connects to a generator that uses the given prompt, or its model's own for None.
Connect = Callable[[str | None], AbstractAsyncContextManager[AsyncClient]]


@dataclass(frozen=True)
class Plan:
    """What a tuning run searches over, what it maximises, and how many trials it may use."""

    request: BulkRequest  # The base request, with a count and the settings that are not searched.
    ranges: dict[str, tuple[float, float]]
    prompts: list[str]
    objectives: list[str]
    trials: int
    seed: int

    def __post_init__(self) -> None:
        known = {name.lower(): name for name in SCORES}
        self.objectives[:] = [known.get(name.lower(), name) for name in self.objectives]
        for name in self.objectives:
            if name not in SCORES:
                raise invalid_setting(
                    f"{shorten(name, 40)!r} is no objective. These are: {', '.join(SCORES)}"
                )

    def values(self, system: System, articles: list[Article]) -> Floats:
        """An array of [articles, 1 + MEASURES], whose first column is the objective.

        In the objective, a suggestion that is missing from a set scores 0. Otherwise settings that
        give only one suggestion would have the best mean.
        """
        measured = measure(system, articles)
        filled = measured[:, MEASURES.index("suggestions")] / (self.request.count or 1)
        parts = [
            measured[:, MEASURES.index(name)] * (filled if name.startswith("mean_") else 1)
            for name in self.objectives
        ]
        return np.column_stack([np.mean(parts, axis=0), measured])


@dataclass(frozen=True)
class Confirmation:
    """One measure on held-out articles, for the current settings and for the winning ones."""

    current: Estimate
    winner: Estimate
    difference: Difference


@dataclass(frozen=True)
class Tuning:
    """The result of a tuning run: its trials, its winner, and how that did on held-out articles."""

    plan: Plan
    model_version: str
    # How many articles were used for tuning, and how many for confirmation.
    articles: tuple[int, int]
    left_out: list[dict[str, str]]
    prompts: dict[str | None, float]
    optimiser: Optimiser
    confirmation: dict[str, Confirmation]

    @property
    def prompt(self) -> str | None:
        return max(self.prompts, key=self.prompts.__getitem__)

    @property
    def winner(self) -> Settings:
        return self.optimiser.best

    @property
    def verdict(self) -> str:
        gain = self.confirmation[OBJECTIVE].difference
        if (gain.estimate.value or 0) <= 0:
            return "no better"
        return "confirmed" if (gain.p_value or 1) < 0.05 else "ahead, within noise"

    def as_json(self) -> dict[str, Any]:
        trials = zip(self.optimiser.tried, self.optimiser.values, strict=True)
        return {
            "format_version": FORMAT_VERSION,
            "model_version": self.model_version,
            "objective": self.plan.objectives,
            "tuning_articles": self.articles[0],
            "confirming_articles": self.articles[1],
            "winner": {**self.winner, "prompt": self.prompt, "value": max(self.optimiser.values)},
            "verdict": self.verdict,
            "prompts": [{"prompt": each, "value": value} for each, value in self.prompts.items()],
            "trials": [{**settings, "value": value} for settings, value in trials],
            "confirmation": {
                name: {
                    "current": asdict(each.current),
                    "winner": asdict(each.winner),
                    "difference": each.difference.as_json(),
                }
                for name, each in self.confirmation.items()
            },
            "left_out": self.left_out,
        }


async def tune(
    plan: Plan,
    connect: Connect,
    collector: Collector,
    articles: list[Article],
    unseen: list[Article],
) -> Tuning:
    """Search for the best settings on `articles`, and confirm the winner on `unseen`.

    The first trial is the model's own settings, clipped to the ranges.
    """
    async with connect(None) as client:
        model = await client.get_model()
        own = await collector.collect(client, plan.request, None, articles, "Current settings")
        untouched = replace(plan.request, decoding=pb.Decoding())
        current = await collector.collect(
            client, untouched, None, unseen, "Current settings, unseen"
        )
    articles, left_out = answered_by_all([own], articles)

    def objective(system: System) -> float:
        answered, _ = answered_by_all([system], articles)
        return float(plan.values(system, answered)[:, 0].sum() / len(articles))

    prompts: dict[str | None, float] = {None: objective(own)}
    for number, candidate in enumerate(plan.prompts, 1):
        async with connect(candidate) as client:
            task = f"Prompt {number} of {len(plan.prompts)}"
            system = await collector.collect(client, plan.request, candidate, articles, task)
            prompts[candidate] = objective(system)
    prompt = max(prompts, key=prompts.__getitem__)

    optimiser = Optimiser(plan.ranges, plan.seed)
    own_settings = {
        name: float(np.clip(getattr(model.default_decoding, name), *bounds))
        for name, bounds in plan.ranges.items()
    }
    async with connect(prompt) as client:
        for number in range(1, plan.trials + 1):
            settings = optimiser.ask() if optimiser.tried else own_settings
            task = f"Trial {number} of {plan.trials}, best {max(optimiser.values, default=0):.1f}"
            request = _with_settings(plan.request, settings)
            system = await collector.collect(client, request, prompt, articles, task)
            optimiser.tell(settings, objective(system))
        best = _with_settings(plan.request, optimiser.best)
        winner = await collector.collect(client, best, prompt, unseen, "The winner, unseen")

    unseen, also_left_out = answered_by_all([current, winner], unseen)
    before, after = plan.values(current, unseen), plan.values(winner, unseen)
    estimates = (means(each, "no article has it") for each in (before, after))
    rows = map(Confirmation, *estimates, paired(after - before))
    confirmation = dict(zip([OBJECTIVE, *MEASURES], rows, strict=True))
    counts = (len(articles), len(unseen))
    left_out += also_left_out
    return Tuning(plan, model.model_version, counts, left_out, prompts, optimiser, confirmation)


def _with_settings(request: BulkRequest, settings: dict[str, Any]) -> BulkRequest:
    decoding = pb.Decoding(**settings)
    decoding.MergeFrom(request.decoding)
    return replace(request, decoding=decoding)
