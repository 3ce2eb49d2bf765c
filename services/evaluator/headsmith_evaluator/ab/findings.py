"""What a test has shown, in words, for the pages and the terminal alike."""

import shlex

import numpy as np

from headsmith.v1 import evaluator_pb2 as pb
from headsmith.v1.events_pb2 import ASSIGNMENT_READER, METRIC_ENGAGED_CLICKS
from headsmith_evaluator.ab.timeline import ASSUMED_VIEWS, design_effect
from headsmith_evaluator.stats.sequential import MAX_ARMS, alarms, split_log_ratios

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
    """The arm that stands for the test: the leader, or else the busiest."""

    def rank(arm: pb.ArmReport) -> tuple[bool, int]:
        return arm.arm_id == test.leader_arm_id, arm.impressions

    return max(test.arms, key=rank, default=pb.ArmReport())


def best_first(test: pb.TestReport) -> list[pb.ArmReport]:
    return sorted(test.arms, key=lambda e: (e.arm_id != test.leader_arm_id, -e.probability_best))


def cost(test: pb.TestReport) -> str:
    """What using the leader may cost. The test must have one."""
    loss = "under 0.1%" if test.expected_loss < 0.001 else f"about {test.expected_loss:.1%}"
    return f"Expect that to lose {loss} of the {metric_name(test)} that the best arm would get."


def metric_name(test: pb.TestReport | pb.PooledLift) -> str:
    return "engaged clicks" if test.metric == METRIC_ENGAGED_CLICKS else "clicks"


def outlook(test: pb.TestReport) -> str:
    """What an undecided test is waiting for, and what to do about it."""
    shown = [arm for arm in test.arms if arm.impressions]
    is_engaged = test.metric == METRIC_ENGAGED_CLICKS
    if test.too_close:
        return "The two leading arms are within 5% of each other, too close to matter. Use either."
    if test.HasField("more_impressions"):
        return (
            f"If the gap holds, a winner needs about {test.more_impressions:,} more impressions. "
            "If the story will not get them, use the leader."
        )
    if not shown:
        return "No arm has been shown yet. If the test is live, check that its counts are sent."
    if len(shown) == 1:
        return (
            "Only one arm has been shown. Check that the others get traffic, and that their "
            "counts are sent with this test’s id and brand."
        )
    if len(shown) > MAX_ARMS:
        return f"A test of over {MAX_ARMS} arms gets no verdict. Run the best few in a new test."
    if is_engaged and not all(each.HasField("engaged_clicks") for each in shown):
        return (
            "It is decided on engaged clicks, and an arm’s outcomes do not count them. "
            "Send them, or register the test with --metric clicks."
        )
    if not any(each.engaged_clicks if is_engaged else each.clicks for each in shown):
        return f"There are no {metric_name(test)} yet. Wait, or check that they are being counted."
    return (
        "An arm has no traffic in the same periods as the others, so it cannot be compared. "
        "Show all the arms at the same time, and report them with the same periods."
    )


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
    if test.assignment != ASSIGNMENT_READER and _may_be_returning_readers(test):
        cause = "If your tool assigns readers, who come back, a small gap may be only chance:"
        found.append((cause, _command(test, "--assignment=reader")))
    return found


def _may_be_returning_readers(test: pb.TestReport) -> bool:
    """Whether the split would raise no alarm if readers were assigned."""
    traffic, due = np.array([(e.checked_impressions, e.expected_impressions) for e in test.arms]).T
    independent = traffic / design_effect(ASSUMED_VIEWS)
    return not alarms(split_log_ratios(independent[None], due[None] / max(1, due.sum())))[0]


def _command(test: pb.TestReport, *flags: str) -> str:
    """The command that registers the test again with these flags. A brand may be empty."""
    words = ["headsmith", "events", "register", *flags, f"--brand={test.brand}"]
    if test.test_id.startswith("-"):
        words.append("--")
    return shlex.join([*words, test.test_id])
