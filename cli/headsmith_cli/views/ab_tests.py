"""Shows an A/B test as plain lines, which stay quick when there are thousands of tests."""

from headsmith.v1 import evaluator_pb2 as pb
from headsmith.v1.events_pb2 import ASSIGNMENT_READER
from headsmith_cli.terminal import printable
from headsmith_evaluator.ab import findings
from headsmith_evaluator.reports.phrases import chance, interval, percent


def show_test(test: pb.TestReport) -> None:
    kind = findings.kind_of(test)
    name = f"{test.test_id} ({test.brand})" if test.brand else test.test_id
    print(printable(f"{name}: {findings.VERDICTS[kind].lower()}"))
    print(f"  {'Clicks':>7} {'Shown':>10}  {'Click rate':<26} {'Best':>4} {'Lift':>6}  Headline")
    for arm in sorted(test.arms, key=lambda each: -each.probability_best):
        rate = f"{percent(arm.click_rate.value, 2)} ({interval(arm.click_rate, 2)})"
        lift = percent(arm.shrunk_lift.value, signed=True) if arm.HasField("shrunk_lift") else ""
        best = chance(arm.probability_best) if arm.compared_impressions else ""
        marks = [arm.arm_id]
        if arm.suggested:
            marks.append("suggested")
        if arm.HasField("engaged_clicks"):
            marks.append(f"{arm.engaged_clicks:,} engaged")
        print(
            f"{'*' if arm.arm_id == test.winner_arm_id else ' '} {arm.clicks:>7,} "
            f"{arm.impressions:>10,}  {rate if arm.impressions else '':<26} "
            f"{best:>4} {lift:>6}  " + printable(f"{arm.headline} [{', '.join(marks)}]")
        )
    if findings.metric_name(test) != "clicks":
        print(f"  The verdict, Best and Lift are about {findings.metric_name(test)}.")
    if test.assignment == ASSIGNMENT_READER:
        print(f"  {findings.assumption(test)}")
    if kind == "undecided":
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
