"""The analysis of one A/B test, from its events to its report."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from headsmith.v1 import evaluator_pb2 as pb
from headsmith.v1.events_pb2 import METRIC_ENGAGED_CLICKS, Event
from headsmith_evaluator.ab import figures
from headsmith_evaluator.ab.checkpoint import Checkpoint, next_checkpoint
from headsmith_evaluator.ab.counts import UNSTATED, Amounts, seconds
from headsmith_evaluator.ab.evidence import NO_ARM, Evidence, are_distinct
from headsmith_evaluator.ab.prepared_test import PreparedTest
from headsmith_evaluator.ab.timeline import CLICKS, IMPRESSIONS, Timeline
from headsmith_evaluator.stats import lifts
from headsmith_evaluator.stats.estimate import Floats
from headsmith_evaluator.stats.posteriors import probability_best
from headsmith_evaluator.times import microseconds


@dataclass(frozen=True)
class Analysis:
    """One A/B test's report, with the figures that it contributes to estimates across tests."""

    report: pb.TestReport  # Without the shrunk lifts, which depend on the other tests.
    heterogeneity: lifts.Heterogeneity
    # For each model version, the log ratio of its click rate to that of people's headlines, and the
    # variance of that ratio.
    against_people: dict[str, tuple[float, float]]
    checkpoint: Checkpoint | None  # A new one, if it was worth making.
    filed_at: int  # The moment by which it is sorted and filtered, in microseconds.


def analyse(events: Sequence[Event], generations: Sequence[Event] = ()) -> Analysis:
    """Analyse all the outcomes and registrations of one test.

    `generations` are those of the test's article and those that produced its arms' suggestions.
    """
    test = PreparedTest(events, generations)
    return _analyse(test, test.timeline, Evidence.before_any(test.rules), UNSTATED)


def resume(
    checkpoint: Checkpoint, events: Sequence[Event], generations: Sequence[Event] = ()
) -> Analysis | None:
    """The same from a checkpoint's events and all newer ones, or None if it no longer fits."""
    test = PreparedTest(events, generations)
    looks = checkpoint.looks_after(test)
    return None if looks is None else _analyse(test, looks, checkpoint.evidence, checkpoint.cut)


def _analyse(test: PreparedTest, looks: Timeline, before: Evidence, cut: float) -> Analysis:
    checkpoint = next_checkpoint(test, looks, before, cut)
    evidence, report = before.after(looks, test.rules), test.report
    updated = looks.ends[-1] if len(looks) else seconds(test.events[-1].time)
    report.update_time.FromMilliseconds(round(updated * 1000))
    filed_at = _filing_time(test)
    report.adaptive = evidence.adaptive
    report.design_effect = effect = float(test.rules.design_effects(evidence.totals))
    report.distinct_readers = bool(are_distinct(evidence.totals))
    _add_counts(report, evidence)
    _add_verdict(test, evidence)
    figures.add_lifts(report)
    if report.verdict == pb.VERDICT_UNDECIDED:
        report.held_back_by_assumption = report.assignment_assumed and evidence.leads_if_independent
        figures.add_outlook(
            report, *figures.standardised(evidence.compared)[:, test.rules.rivals] / effect
        )
    if report.sample_ratio_alarm or not report.arms:
        return Analysis(report, lifts.Heterogeneity(0, 0), {}, checkpoint, filed_at)

    against_people = {}
    comparisons = zip(test.versions, evidence.against_people, test.rules.sides, strict=True)
    if not report.differs_in_image:
        for version, (observed, expected), sides in comparisons:
            if ratio := lifts.log_ratio(observed, expected, sides):
                against_people[version] = ratio[0], ratio[1] * effect
    # A design effect overstates the noise on purpose, which would make the arms look all alike.
    heterogeneity = lifts.Heterogeneity(0, 0)
    if effect == 1:
        heterogeneity = lifts.heterogeneity_of_arms(*figures.effective_counts(report, report.arms))
    return Analysis(report, heterogeneity, against_people, checkpoint, filed_at)


def _filing_time(test: PreparedTest) -> int:
    """A period that ends at midnight belongs to the day before."""
    if test.report.HasField("start_time"):
        return microseconds(test.report.start_time)
    updated = microseconds(test.report.update_time)
    ends_a_period = any(microseconds(e.ab_outcome.period_end) == updated for e in test.events)
    return updated - 1 if ends_a_period else updated


def _add_counts(report: pb.TestReport, evidence: Evidence) -> None:
    compared = figures.standardised(evidence.compared)
    if report.metric != METRIC_ENGAGED_CLICKS and not evidence.compared.any():
        compared = evidence.totals.T[[IMPRESSIONS, CLICKS]]  # Nothing better is known.
    recent = figures.standardised(evidence.later_compared) if evidence.is_overturned else compared
    chances = _chances(recent / report.design_effect, evidence.totals[:, IMPRESSIONS])
    for at, arm in enumerate(report.arms):
        figures.add_amounts(arm, Amounts(*map(round, evidence.totals[at])), report.design_effect)
        arm.probability_best = chances[at]
        arm.compared_impressions, arm.compared_hits = compared[:, at]
        arm.checked_impressions, arm.expected_impressions = evidence.traffic[:, at]


def _chances(compared: Floats, impressions: Floats) -> Floats:
    """Each arm's chance of being best, from compared counts of [2, arms] and all its impressions.

    An arm that has not been compared gets none, since its chance would be only the prior's.
    """
    chances = np.zeros(len(impressions))
    if (are_compared := compared[0] > 0).any():
        chances[are_compared] = probability_best(*compared[:, are_compared])
    elif (are_shown := impressions > 0).any():
        chances[are_shown] = 1 / are_shown.sum()
    elif len(chances):
        chances[:] = 1 / len(chances)
    return chances


def _add_verdict(test: PreparedTest, evidence: Evidence) -> None:
    report = test.report
    if evidence.winner == NO_ARM:
        report.sample_ratio_alarm = evidence.alarm
        report.verdict = pb.VERDICT_SAMPLE_RATIO_ALARM if evidence.alarm else pb.VERDICT_UNDECIDED
        return
    winner = report.arms[test.rules.rivals.nonzero()[0][evidence.winner]]
    report.decide_time.FromMilliseconds(round(evidence.decided_at * 1000))
    if evidence.is_overturned:
        report.verdict, report.overturned_arm_id = pb.VERDICT_OVERTURNED, winner.arm_id
    else:
        report.verdict = pb.VERDICT_WINNER
        report.winner, report.winner_arm_id = winner.headline, winner.arm_id
