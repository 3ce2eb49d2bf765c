"""Shows an A/B test as plain lines, which stay quick when there are thousands of tests."""

from headsmith.v1 import evaluator_pb2 as pb
from headsmith.v1.events_pb2 import ASSIGNMENT_READER
from headsmith_cli.terminal import printable
from headsmith_evaluator.ab import findings
from headsmith_evaluator.reports.phrases import interval, percent


def show_test(test: pb.TestReport) -> None:
    kind = findings.kind_of(test)
    name = f"{test.test_id} ({test.brand})" if test.brand else test.test_id
    print(printable(f"{name}: {findings.VERDICTS[kind].lower()}"))
    print(f"  {'Clicks':>7} {'Shown':>10}  {'Click rate':<26} {'Lift':>6}  Headline")
    for arm in findings.best_first(test):
        rate = f"{percent(arm.click_rate.value, 2)} ({interval(arm.click_rate, 2)})"
        lift = percent(arm.shrunk_lift.value, signed=True) if arm.HasField("shrunk_lift") else ""
        marks = [arm.arm_id]
        if arm.suggested:
            marks.append("suggested")
        if arm.HasField("engaged_clicks"):
            marks.append(f"{arm.engaged_clicks:,} engaged")
        print(
            f"{'*' if arm.arm_id == test.winner_arm_id else ' '} {arm.clicks:>7,} "
            f"{arm.impressions:>10,}  {rate if arm.impressions else '':<26} "
            f"{lift:>6}  " + printable(f"{arm.headline} [{', '.join(marks)}]")
        )
    if findings.metric_name(test) != "clicks":
        print(f"  The verdict and Lift are about {findings.metric_name(test)}.")
    if test.assignment == ASSIGNMENT_READER:
        print(f"  {findings.assumption(test)}")
    if test.chosen_arm_id:
        print(printable(f"  It was ended with arm {test.chosen_arm_id}."))
    elif test.leader_arm_id and not test.winner_arm_id:
        print(printable(f"  To stop now, use arm {test.leader_arm_id}. {findings.cost(test)}"))
    if kind == "undecided" and not test.chosen_arm_id:
        print(f"  {findings.outlook(test)}")
    if declaration := findings.declaration(test):
        advice, command = declaration
        print(f"  {advice}")
        print(printable(f"    {command}"))
    if kind == "overturned":
        print(
            printable(f"  Arm {test.overturned_arm_id} had won, but later data contradicts that.")
        )
    if left_out := test.overlapping_totals:
        print(f"  Totals left out because they overlap others: {left_out:,}")
    print()
