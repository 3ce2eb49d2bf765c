"""Shows an A/B test as plain lines, which stay quick when there are thousands of tests."""

from headsmith.v1 import evaluator_pb2 as pb
from headsmith_cli.terminal import printable
from headsmith_evaluator.ab import findings
from headsmith_evaluator.reports.phrases import chance, interval, percent


def show_test(test: pb.TestReport) -> None:
    kind = findings.kind_of(test)
    print(printable(f"{test.test_id}: {findings.VERDICTS[kind].lower()}"))
    print(f"  {'Clicks':>7} {'Shown':>10}  {'Click rate':<26} {'Best':>4} {'Lift':>6}  Headline")
    for arm in sorted(test.arms, key=lambda each: -each.probability_best):
        rate = f"{percent(arm.click_rate.value, 2)} ({interval(arm.click_rate, 2)})"
        lift = percent(arm.shrunk_lift.value, signed=True) if arm.HasField("shrunk_lift") else ""
        marks = [arm.arm_id, *["suggested"] * arm.suggested]
        marks += [f"{arm.engaged_clicks:,} engaged"] * arm.HasField("engaged_clicks")
        print(
            f"{'*' if arm.arm_id == test.winner_arm_id else ' '} {arm.clicks:>7,} "
            f"{arm.impressions:>10,}  {rate if arm.impressions else '':<26} "
            f"{chance(arm.probability_best):>4} {lift:>6}  "
            + printable(f"{arm.headline} [{', '.join(marks)}]")
        )
    if findings.metric_name(test) != "clicks":
        print(f"  The verdict, Best and Lift are about {findings.metric_name(test)}.")
    if test.design_effect > 1:
        print(f"  {findings.assumption(test)}")
    if kind == "undecided":
        print(f"  {findings.outlook(test)}")
    if kind == "overturned":
        print(
            printable(f"  Arm {test.overturned_arm_id} had won, but later data contradicts that.")
        )
    if left_out := test.overlapping_totals:
        print(f"  Totals left out because they overlap others: {left_out:,}")
    print()
