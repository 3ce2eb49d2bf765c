"""The promises of pinned releases that were broken on purpose.

To add one, copy its places from the failing test, and give it a section in CHANGELOG.md that has an
upgrade step. In a place, {a,b} stands for each of a and b, and * for any text without a slash. Name
no more than what changed, since everything within a place goes unchecked. A place that no longer
differs fails the tests.
"""

from typing import NamedTuple


class Break(NamedTuple):
    heading: str  # Of its section in CHANGELOG.md.
    reason: str
    places: list[str]  # See differences.py.


BREAKS = [
    Break(
        heading="`--judge` is gone",
        reason="It was a second name for --verifier.",
        places=["{ebb2404,080b0d9}/flags/headsmith * --judge"],
    ),
    Break(
        heading="A retrain's result has only `rounds`",
        reason="Its top level repeated the most successful round, and so hid any other's refusal.",
        places=[
            "080b0d9/brand_verdict/top level",
            "080b0d9/python_names/headsmith_workflows.RetrainResult."
            "{outcome,reasons,verdict,verdict_path,brand,plan}",
        ],
    ),
    Break(
        heading="An A/B test that declares nothing is taken to assign readers",
        reason="Most tools do, and returning readers gave false winners and false alarms.",
        places=[
            # All of this release's tests declared nothing. Their counts stay pinned.
            "ebb2404/{events,sqlite/reports,postgresql/reports,server/answers/tests}/tests/"
            "{t0+a-0,t4+a-4}/{verdict,winner,winner_arm_id,decide_time,arms/*/probability_best}",
            "ebb2404/{events,sqlite/reports,postgresql/reports,server/answers/tests}/tests/*/arms/*/"
            "{click_rate/low,click_rate/high,shrunk_lift,expected_impressions,checked_impressions}",
            "ebb2404/{events,sqlite/reports,postgresql/reports}/summary/0/{winners,lifts/0/lift}",
            "ebb2404/{events,sqlite/reports,postgresql/reports}/feedback/{a-0,a-4}+readers",
            "ebb2404/server/answers/tests/summary/{winners,lifts/0/lift}",
            "ebb2404/server/answers/test?test_id=t0/test/{verdict,winner,winner_arm_id,decide_time}",
            "ebb2404/server/answers/test?test_id=t0/test/arms/*/{click_rate/low,click_rate/high,"
            "shrunk_lift,probability_best,expected_impressions,checked_impressions}",
            "ebb2404/server/answers/weights?test_id=t0/{verdict,weights}",
            # Three of this one's declared nothing.
            "080b0d9/{events,sqlite/reports,postgresql/reports,server/answers/tests}/tests/"
            "{t4+a-4,long-undeclared+a-17}/{verdict,winner,winner_arm_id,decide_time,assignment,"
            "design_effect,arms/*/probability_best,arms/*/click_rate/low,arms/*/click_rate/high}",
            "080b0d9/{events,sqlite/reports,postgresql/reports,server/answers/tests}/tests/"
            "long-undeclared+a-17/arms/*/{expected,checked}_impressions",
            "080b0d9/{events,server/answers/tests}/tests/erased+a-18/"
            "{assignment,design_effect,arms/a/click_rate/low,arms/a/click_rate/high}",
            "080b0d9/{events,sqlite/reports,postgresql/reports}/{summary/0/winners,feedback/a-4+readers}",
            "080b0d9/{events,sqlite/reports,postgresql/reports}/feedback/a-17+readers",
            "080b0d9/server/answers/tests/summary/winners",
            "080b0d9/{sqlite,postgresql}_in_use/long-undeclared/{verdict,winner,winner_arm_id,"
            "decide_time,assignment,design_effect}",
            "080b0d9/{sqlite,postgresql}_in_use/long-undeclared/arms/*/{click_rate/low,"
            "click_rate/high,probability_best,expected_impressions,checked_impressions}",
            "080b0d9/{sqlite,postgresql}_in_use/{afterwards,by brand}/"
            "{Courier/feedback/a-17,Post/feedback/a-4}+readers",
            # The shrunk lift's prior comes from all tests, so declared ones move a little too.
            "080b0d9/{events,sqlite/reports,postgresql/reports,server/answers/tests}/tests/*/arms/*/shrunk_lift",
            "080b0d9/server/answers/test?test_id=t0/test/arms/*/shrunk_lift",
            "080b0d9/{sqlite,postgresql}_in_use/*/arms/*/shrunk_lift",
        ],
    ),
    Break(
        heading="Lifts are pooled for each metric",
        reason="Tests that were decided on engaged clicks counted as a change in clicks.",
        places=[
            "080b0d9/{events,sqlite/reports,postgresql/reports}/summary/0/lifts/{0/tests,0/lift,2}",
            "080b0d9/server/answers/tests/summary/lifts/{0/tests,0/lift,2}",
        ],
    ),
    Break(
        heading="A canary's interval holds for any number of looks",
        reason="People look at a trial as it runs, and the narrower interval then misled them.",
        places=[
            "{ebb2404,080b0d9}/{events,sqlite/reports,postgresql/reports}/picks/0/trials/*/"
            "used_difference/{low,high}",
            "{ebb2404,080b0d9}/server/answers/picks/trials/*/used_difference/{low,high}",
        ],
    ),
    Break(
        heading="The slot `web` includes what has no slot",
        reason="They are one slot, and a filter for it left out most of many sites' picks.",
        places=[
            "080b0d9/{events,sqlite/reports,postgresql/reports}/picks/0/by_slot/{0,2}",
            "080b0d9/server/answers/picks/by_slot/{0,2}",
            "080b0d9/{sqlite,postgresql}_in_use/by slot/web",
        ],
    ),
    Break(
        heading="A round that an earlier release left unfinished starts again",
        reason="Its files do not say whose articles they hold, so a deletion could not reach them.",
        places=["080b0d9/interrupted_retrain/id"],
    ),
]
