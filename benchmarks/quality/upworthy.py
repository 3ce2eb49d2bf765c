"""What taking the leader gains, and whether lessons last, on the Upworthy Research Archive."""

import argparse
import csv
import gzip
import json
from collections import defaultdict
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import logsumexp

from headsmith.v1 import evaluator_pb2 as pb
from headsmith_evaluator.ab.analysis import analyse
from headsmith_evaluator.ab.figures import add_leader
from headsmith_evaluator.lessons.estimate import lessons_of
from headsmith_evaluator.lessons.traits import FIRST_TRAIT, OPENS, TRAITS, StoredArms, arms_of
from headsmith_evaluator.stats.estimate import Floats
from headsmith_evaluator.stats.lifts import Heterogeneity, log_rates
from tests.support.events import outcome

_FAILED_WEEKS = range(201325, 201403)  # The archive's authors say that randomisation failed then.
_IMPRESSIONS = 3000
_SPREADS = np.linspace(0.01, 0.8, 20)  # Standard deviations of a test's log rates.


def sound_tests(path: Path) -> list[pb.TestReport]:
    """The earliest first."""
    by_test = defaultdict[str, list[Any]](list)
    with gzip.open(path, "rt", encoding="utf-8") as file:
        for row in sorted(csv.DictReader(file), key=lambda each: each["test_week"]):
            if int(row["test_week"]) not in _FAILED_WEEKS:
                arms = by_test[row["clickability_test_id"]]
                about = {"headline": row["headline"], "image": row["eyecatcher_id"]}
                arms.append(outcome(str(len(arms)), row["impressions"], row["clicks"], **about))
    return [analyse(each).report for each in by_test.values()]


def spreads_of(counts: list[Floats]) -> Floats:
    """How often each of _SPREADS is a test's own, by maximum likelihood."""
    fits = []
    for impressions, clicks in counts:
        rates, noise = log_rates(impressions, clicks)
        weights = 1 / (noise + _SPREADS[:, None] ** 2)
        total = weights.sum(axis=1)
        squares = (weights * (rates - (weights @ rates / total)[:, None]) ** 2).sum(axis=1)
        fits.append((np.log(weights).sum(axis=1) - np.log(total) - squares) / 2)
    shares = np.full(len(_SPREADS), 1 / len(_SPREADS))
    for _ in range(200):
        joint = np.log(shares) + fits
        shares = np.exp(joint - logsumexp(joint, axis=1, keepdims=True)).mean(axis=0)
    return shares


def leaders(tests: list[pb.TestReport], runs: int) -> dict[str, float]:
    """Percentages. A newsroom that takes only winners otherwise keeps its first headline."""
    alike = [each for each in tests if not each.differs_in_image and len(each.arms) > 1]
    counts = [np.array([(a.impressions, a.clicks) for a in e.arms], float).T for e in alike]
    dice, shares, drawn = np.random.default_rng(0), spreads_of(counts), []
    for _ in range(runs):
        impressions, clicks = counts[dice.integers(len(counts))]
        lifts = dice.normal(0, dice.choice(_SPREADS, p=shares), len(clicks))
        rates = np.minimum(1, (clicks.sum() + 1) / impressions.sum() * np.exp(lifts))
        hits = dice.binomial(_IMPRESSIONS, rates)
        drawn.append(
            (rates, analyse([outcome(str(a), _IMPRESSIONS, e) for a, e in enumerate(hits)]))
        )
    spreads = [each.heterogeneity for _, each in drawn]
    usual = Heterogeneity(sum(e.excess for e in spreads), sum(e.weight for e in spreads))
    rows = []
    for rates, analysis in drawn:
        add_leader(report := analysis.report, usual)
        leader, winner = int(report.leader_arm_id), int(report.winner_arm_id or 0)
        losses = (report.expected_loss, 1 - rates[leader] / rates.max())
        rows.append(
            (
                rates[0],
                rates[leader],
                rates[winner],
                rates.max(),
                report.HasField("winner"),
                *losses,
            )
        )
    first, by_leader, by_winner, best, won, expected, realised = np.mean(rows, axis=0)
    figures = {
        "gain by the leader": by_leader / first - 1,
        "gain by winners only": by_winner / first - 1,
        "gain by the truly best": best / first - 1,
        "with a winner": won,
        "expected loss": expected,
        "realised loss": realised,
    }
    return {name: round(100 * each, 2) for name, each in figures.items()}


def shuffled(test: StoredArms, dice: np.random.Generator) -> StoredArms:
    """The headlines change places among the arms that share an image."""
    rows = np.frombuffer(test.numbers, "<f4").reshape(-1, FIRST_TRAIT + len(TRAITS)).copy()
    order = np.lexsort((dice.random(len(rows)), rows[:, OPENS].cumsum()))
    rows[:, FIRST_TRAIT:] = rows[order, FIRST_TRAIT:]
    return test._replace(numbers=rows.tobytes())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("export", type=Path)
    parser.add_argument("--runs", type=int, default=5000)
    parser.add_argument("--shuffles", type=int, default=1000)
    flags = parser.parse_args()
    tests = sound_tests(flags.export)
    # The prior of the expected loss comes from the earlier half.
    print(json.dumps(leaders(tests[len(tests) // 2 :], flags.runs)))
    stored = [arms for arms in map(arms_of, tests) if arms]
    halves = stored[: len(stored) // 2], stored[len(stored) // 2 :]
    print(f"Lessons of the earlier and the later half of {len(stored):,} tests")
    for pair in zip_longest(*(lessons_of(each).lessons for each in halves)):
        lifts = (f"{e.lift.value:+.1%} ({e.lift.low:+.1%} to {e.lift.high:+.1%})" for e in pair)
        print(f"  {pair[0].trait:9}", *lifts, sep="  ")
    dice = np.random.default_rng(0)
    for size in (30, 200, len(halves[0])):
        false = 0
        for _ in range(flags.shuffles):
            sample = dice.choice(len(stored), size, replace=False)
            report = lessons_of([shuffled(stored[at], dice) for at in sample])
            false += any(each.clear for each in report.lessons)
        print(f"Shuffled reports of {size:,} tests with a lesson: {false / flags.shuffles:.1%}")


if __name__ == "__main__":
    main()
