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
]
