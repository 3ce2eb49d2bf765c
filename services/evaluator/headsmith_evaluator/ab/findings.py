"""What a test has shown, in words, for the pages and the terminal alike."""

import shlex

from headsmith.v1 import evaluator_pb2 as pb
from headsmith.v1.events_pb2 import ASSIGNMENT_READER, METRIC_ENGAGED_CLICKS
from headsmith_evaluator.ab.timeline import ASSUMED_VIEWS
from headsmith_evaluator.stats.sequential import MAX_ARMS

VERDICTS = {
    "winner": "Winner",
    "image": "Won, but images differ",
    "undecided": "No winner yet",
    "overturned": "Overturned",
    "alarm": "Uneven traffic",
}
_KINDS = {pb.VERDICT_OVERTURNED: "overturned", pb.VERDICT_SAMPLE_RATIO_ALARM: "alarm"}


def kind_of(test: pb.TestReport) -> str:
    """The test's key in VERDICTS."""
    if test.verdict == pb.VERDICT_WINNER:
        return "image" if test.differs_in_image else "winner"
    return _KINDS.get(test.verdict, "undecided")


def leading_arm(test: pb.TestReport) -> pb.ArmReport:
    def rank(arm: pb.ArmReport) -> tuple[bool, bool, float]:
        return arm.arm_id == test.winner_arm_id, arm.impressions > 0, arm.probability_best

    return max(test.arms, key=rank, default=pb.ArmReport())


def metric_name(test: pb.TestReport | pb.PooledLift) -> str:
    return "engaged clicks" if test.metric == METRIC_ENGAGED_CLICKS else "clicks"


def outlook(test: pb.TestReport) -> str:
    """What an undecided test is waiting for."""
    shown = [arm for arm in test.arms if arm.impressions]
    if test.too_close:
        return "The two leading arms are within 5% of each other, too close to matter. Use either."
    if test.HasField("more_impressions"):
        return f"If the gap holds, it needs about {test.more_impressions:,} more impressions."
    if len(shown) < 2:
        return "Only one arm has been shown." if shown else "No arm has been shown yet."
    if len(shown) > MAX_ARMS:
        return f"A test of over {MAX_ARMS} arms gets no verdict."
    if test.metric == METRIC_ENGAGED_CLICKS and not all(
        e.HasField("engaged_clicks") for e in shown
    ):
        return "It is decided on engaged clicks, and an arm’s outcomes do not count them."
    if not any(
        e.engaged_clicks if test.metric == METRIC_ENGAGED_CLICKS else e.clicks for e in shown
    ):
        return f"There are no {metric_name(test)} yet."
    return "An arm has no traffic in the same periods as the others, so it cannot be compared."


def assumption(test: pb.TestReport) -> str:
    if test.assignment != ASSIGNMENT_READER:
        return "The analysis assumes that each impression was assigned to an arm at random."
    worth = f"so {test.design_effect:.1f} impressions count as one"
    if all(arm.readers for arm in test.arms if arm.impressions):
        return f"Readers were assigned to arms and came back, {worth}."
    return f"Readers were not counted. {ASSUMED_VIEWS} views each are assumed, {worth}."


def remedies(test: pb.TestReport) -> list[tuple[str, str]]:
    """Each harmless cause of a sample ratio alarm, with the command that clears it."""

    def command(*flags: str) -> str:
        test_id = ["--", test.test_id] if test.test_id.startswith("-") else [test.test_id]
        return shlex.join(["headsmith", "events", "register", *flags, *test_id])

    checked = sum(arm.checked_impressions for arm in test.arms) or 1
    shares = [f"--share={e.arm_id}={e.checked_impressions / checked:.4f}" for e in test.arms]
    found = [
        (
            "If this split was planned, give the planned shares. These are the ones seen.",
            command(*shares),
        ),
        (
            "If traffic followed the results, or its split changed during the test:",
            command("--adaptive"),
        ),
    ]
    if test.assignment != ASSIGNMENT_READER:
        cause = "If your tool assigns readers, who come back, a small gap may be only chance:"
        found.append((cause, command("--assignment=reader")))
    return found
