"""How often simulated A/B tests name a false winner or raise a false alarm, and their power."""

import argparse
import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from headsmith.v1.events_pb2 import ASSIGNMENT_IMPRESSION
from headsmith_evaluator.ab.analysis import analyse
from tests.support import ab_streams
from tests.support.ab_streams import geometric_views, lognormal_views
from tests.support.events import START, outcome

LOOKS, BATCH = 40, 500  # For the power: a look after about every 500 impressions of each arm.
DECLARATIONS: dict[str, dict[str, Any]] = {
    "nothing": {"assignment": None},
    "by impression": {"assignment": ASSIGNMENT_IMPRESSION},
    "distinct readers": {"distinct_readers": True},
}


@dataclass(frozen=True)
class Audience:
    """Readers who keep their arm, in a test whose arms are equally good."""

    views: Callable[[np.random.Generator], Callable[[int], Any]]
    likeness: float = 0.95  # The correlation between one reader's clicks.
    arms: int = 2
    rate: float = 0.05
    looks: int = 50
    readers: int = 5000


FOUR_VIEWS = partial(geometric_views, mean=4)
AUDIENCES = {
    "4 views": Audience(FOUR_VIEWS),
    "lognormal views": Audience(partial(lognormal_views, centre=0.5, spread=1), 0.2),
    "4 views, 4 arms at 1%": Audience(FOUR_VIEWS, arms=4, rate=0.01, looks=25, readers=20_000),
    "4 views, 8 arms at 30%": Audience(FOUR_VIEWS, arms=8, rate=0.3, looks=12),
    "4 views, 3 looks": Audience(FOUR_VIEWS, looks=3),
    "2 views": Audience(partial(geometric_views, mean=2)),
    "5 views, long": Audience(partial(geometric_views, mean=5), looks=100, readers=30_000),
    "7 views": Audience(partial(geometric_views, mean=7)),
    "10 views": Audience(partial(geometric_views, mean=10)),
    "20 views": Audience(partial(geometric_views, mean=20)),
    "20 views, unlike clicks": Audience(partial(geometric_views, mean=20), 0.2),
    "heavy tail": Audience(partial(lognormal_views, centre=0, spread=1.25)),
    "very heavy tail": Audience(partial(lognormal_views, centre=0, spread=1.5)),
    "very heavy tail, unlike clicks": Audience(partial(lognormal_views, centre=0, spread=1.5), 0.2),
}


def errors(audience: Audience, runs: int) -> dict[str, Any]:
    """The percentages of false winners and false alarms, for each way of reporting the readers."""
    rng = np.random.default_rng(1)
    rates, views = [audience.rate] * audience.arms, audience.views(rng)
    ways = {
        "taken as by impression": ("views", ASSIGNMENT_IMPRESSION),
        "nothing declared": ("views", None),
        "new readers": ("new readers", None),
        "visitors": ("visitors", None),
    }
    found = {name: np.zeros(2) for name in ways}
    for _ in range(runs):
        each_look = audience.readers // audience.looks
        rows = ab_streams.returning_readers(
            rng, rates, audience.looks, each_look, views, audience.likeness
        )
        for name, way in ways.items():
            found[name] += ab_streams.winner_and_alarm(ab_streams.of_readers(rows, *way))
    sample = views(1_000_000).astype(float)
    return {
        "views": round(sample.mean(), 1),
        "views weighted by views": round(sample @ sample / sample.sum(), 1),
        **{name: (100 * counts / runs).round(1).tolist() for name, counts in found.items()},
    }


def power(declared: dict[str, Any], scale: int, runs: int) -> dict[str, Any]:
    """How often and how soon a rate of 1.5% beats one of 1.0%, where every reader comes once."""
    rng, took = np.random.default_rng(0), []
    for _ in range(runs):
        shown = rng.multinomial(2 * BATCH * scale, [0.5, 0.5], LOOKS)
        totals = np.stack([shown, rng.binomial(shown, [0.01, 0.015])], axis=-1).cumsum(axis=0)
        events = [
            outcome("ab"[arm], *totals[look, arm], end=look + 1, total=True, **declared)
            for look, arm in np.ndindex(LOOKS, 2)
        ]
        report = analyse(events).report
        if report.winner_arm_id == "b":
            took.append((report.decide_time.seconds - START) * BATCH * scale)
    return {
        "impressions an arm": LOOKS * BATCH * scale,
        "found, %": round(100 * len(took) / runs, 1),
        "median impressions an arm": float(np.median(took)) if took else None,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    runs = parser.parse_args().runs
    for name, declared in DECLARATIONS.items():
        for scale in (1, 9):
            print(json.dumps({"declared": name, **power(declared, scale, runs)}), flush=True)
    for name, audience in AUDIENCES.items():
        print(json.dumps({"audience": name, **errors(audience, runs)}), flush=True)


if __name__ == "__main__":
    main()
