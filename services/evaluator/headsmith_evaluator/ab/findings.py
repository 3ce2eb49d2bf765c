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
    """What the analysis takes to have been assigned, and what that costs."""
    if test.assignment != ASSIGNMENT_READER:
        return "The test is declared to assign each impression to an arm at random."
    worth = f"so {test.design_effect:.3g} impressions count as one"
    if test.design_effect == 1 and any(arm.impressions for arm in test.arms):
        return "Each impression is taken to be a different reader, so all count in full."
    if test.distinct_readers:
        return f"A reader may be counted again in each period or segment, {worth}."
    if test.assignment_assumed:
        said = "No assignment is declared, so readers are assumed to keep their arm."
    else:
        said = "The test is declared to assign readers."
    shown = [arm for arm in test.arms if arm.impressions]
    if not shown:
        return said
    if all(arm.readers for arm in shown):
        return f"{said} They were counted and came back, {worth}."
    return f"{said} {ASSUMED_VIEWS} views each are allowed for, {worth}."


def declaration(test: pb.TestReport) -> tuple[str, str] | None:
    """What to declare and the command for it, if that could decide the test."""
    if not test.held_back_by_assumption:
        return None
    return (
        "If your tool assigns each impression afresh, or these counts have each reader only once, "
        "one arm may be far enough ahead to win. Declare that with:",
        _command(test, "--assignment=impression"),
    )


def remedies(test: pb.TestReport) -> list[tuple[str, str]]:
    """Each harmless cause of a sample ratio alarm, with the command that clears it."""
    checked = sum(arm.checked_impressions for arm in test.arms) or 1
    shares = [f"--share={e.arm_id}={e.checked_impressions / checked:.4f}" for e in test.arms]
    found = [
        (
            "If this split was planned, give the planned shares. These are the ones seen.",
            _command(test, *shares),
        ),
        (
            "If traffic followed the results, or its split changed during the test:",
            _command(test, "--adaptive"),
        ),
    ]
    if test.assignment != ASSIGNMENT_READER:
        cause = "If your tool assigns readers, who come back, a small gap may be only chance:"
        found.append((cause, _command(test, "--assignment=reader")))
    return found


def _command(test: pb.TestReport, *flags: str) -> str:
    """The command that registers the test again with these flags. A brand may be empty."""
    words = ["headsmith", "events", "register", *flags, f"--brand={test.brand}"]
    if test.test_id.startswith("-"):
        words.append("--")
    return shlex.join([*words, test.test_id])
