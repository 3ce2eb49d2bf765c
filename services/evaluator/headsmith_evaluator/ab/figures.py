"""The figures beside a verdict: rates, lifts, and how much more traffic a test needs."""

import math
from collections.abc import Sequence

import numpy as np

from headsmith.v1 import evaluator_pb2 as pb
from headsmith_evaluator.ab.counts import Amounts
from headsmith_evaluator.stats import lifts, sequential
from headsmith_evaluator.stats.estimate import Floats, Z
from headsmith_evaluator.stats.losses import expected_losses
from headsmith_evaluator.stats.rates import wilson

_SMALLEST_GAP = math.log(1.05)  # Arms closer than this are too close to matter.


def standardised(compared: Floats) -> Floats:
    """[2, arms]: impressions and hits, as if all periods had had one rate.

    This is indirect standardisation: an arm's impressions become its expected hits over that rate.
    """
    impressions, hits, expected = compared
    if hits.any():
        impressions = np.maximum(expected * impressions.sum() / hits.sum(), hits)
    return np.stack([impressions, hits])


def effective_counts(report: pb.TestReport, arms: Sequence[pb.ArmReport]) -> Floats:
    """[2, arms]: the compared impressions and hits, as the independent ones that they are worth."""
    counts = [(arm.compared_impressions, arm.compared_hits) for arm in arms]
    return np.asarray(np.reshape(counts, (-1, 2)).T / report.design_effect, float)


def add_amounts(arm: pb.ArmReport, amounts: Amounts, design_effect: float) -> None:
    arm.impressions, arm.clicks, arm.readers = amounts.impressions, amounts.clicks, amounts.readers
    if arm.HasField("engaged_clicks"):
        arm.engaged_clicks = amounts.engaged_clicks
    for rate, hits, trials in (
        (arm.click_rate, amounts.clicks, amounts.impressions),
        (arm.engaged_rate, amounts.engaged_clicks, amounts.engaged_of),
    ):
        if trials:
            rate.CopyFrom(wilson(hits / trials, trials / design_effect).message())


def add_lifts(report: pb.TestReport) -> None:
    impressions, hits = effective_counts(report, report.arms)
    for arm, shown, own in zip(report.arms, impressions, hits, strict=True):
        if shown and (others := hits.sum() - own):
            arm.lift = own / shown * (impressions.sum() - shown) / others - 1


def add_shrunk_lifts(report: pb.TestReport, all_tests: lifts.Heterogeneity) -> None:
    if len(shown := [arm for arm in report.arms if arm.compared_impressions]) > 1:
        impressions, hits = effective_counts(report, shown)
        for arm, lift in zip(shown, lifts.shrunk_lifts(impressions, hits, all_tests), strict=True):
            arm.shrunk_lift.CopyFrom(lift.message())


def add_leader(report: pb.TestReport, all_tests: lifts.Heterogeneity) -> None:
    """The winner, or else the arm with the least expected loss."""
    if report.sample_ratio_alarm or not report.arms:
        return
    arms = [arm for arm in report.arms if arm.compared_impressions]
    if len(arms) < 2:
        arms = list(report.arms)
    impressions, hits = effective_counts(report, arms)
    losses = expected_losses(impressions, hits, all_tests)
    ranks: list[tuple[float, ...]] = []
    for arm, loss in zip(arms, losses, strict=True):
        # After a win has been overturned, only the later data counts.
        later = arm.probability_best if report.verdict == pb.VERDICT_OVERTURNED else 0
        ranks.append((arm.arm_id == report.winner_arm_id, later, arm.impressions > 0, -loss))
    at = ranks.index(max(ranks))
    report.leader, report.leader_arm_id = arms[at].headline, arms[at].arm_id
    report.expected_loss = losses[at]


def weights_of(report: pb.TestReport, exploration: float) -> dict[str, float]:
    """Each arm's share of traffic by Thompson sampling, or by the plan until there is traffic."""
    if any(arm.arm_id == report.chosen_arm_id for arm in report.arms):
        return {arm.arm_id: float(arm.arm_id == report.chosen_arm_id) for arm in report.arms}
    arms = [arm for arm in report.arms if not _is_planned_out(arm)]
    if any(arm.impressions for arm in arms):
        shares = _sampled_shares(arms, exploration)
    else:
        others = [arm for arm in arms if not arm.HasField("planned_share")]
        rest = max(0, 1 - sum(arm.planned_share for arm in arms)) / max(len(others), 1)
        shares = [arm.planned_share if arm.HasField("planned_share") else rest for arm in arms]
    if not (total := sum(shares)):
        return {arm.arm_id: 1 / len(report.arms) for arm in report.arms}
    weights = {arm.arm_id: 0.0 for arm in report.arms}
    for arm, share in zip(arms, shares, strict=True):
        weights[arm.arm_id] = share / total
    return weights


def _is_planned_out(arm: pb.ArmReport) -> bool:
    return arm.HasField("planned_share") and not arm.planned_share and not arm.impressions


def _sampled_shares(arms: Sequence[pb.ArmReport], exploration: float) -> list[float]:
    """An arm that is yet to be compared gets an equal share. The others divide the rest."""
    equal = 1 / len(arms)
    rest = equal * sum(1 for arm in arms if arm.compared_impressions)
    shares = []
    for arm in arms:
        if arm.compared_impressions:
            shares.append(exploration * equal + (1 - exploration) * rest * arm.probability_best)
        else:
            shares.append(equal)
    return shares


def add_outlook(report: pb.TestReport, impressions: Floats, hits: Floats) -> None:
    """Say what more traffic would do for an undecided test, from its rivals' effective counts."""
    if not (1 < len(hits) <= sequential.MAX_ARMS and impressions.all() and hits.any()):
        return
    leading = np.argsort(hits / impressions, kind="stable")[-2:]
    gap, error, shrunk = lifts.gap_between(impressions[leading], hits[leading])
    if gap + Z * error < _SMALLEST_GAP:
        report.too_close = True
        return
    share = impressions[leading[0]] / impressions[leading].sum()
    needed = sequential.hits_needed(max(shrunk, _SMALLEST_GAP), share, len(hits))
    # A test that looks done and is not has a third arm to beat, or had its luck in one period.
    more = max(needed / hits[leading].sum() - 1, 0.1) * impressions.sum() * report.design_effect
    report.more_impressions = math.ceil(min(float(f"{more:.2g}"), 1e18))
