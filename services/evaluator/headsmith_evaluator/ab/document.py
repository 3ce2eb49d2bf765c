"""The summary of all A/B tests, as a document."""

from headsmith.v1 import evaluator_pb2 as pb
from headsmith_evaluator.reports.document import Document, Rows, Table
from headsmith_evaluator.stats.estimate import Estimate


def summary_document(summary: pb.GetTestSummaryResponse) -> Document:
    if not summary.tests:
        return Document(
            "A/B tests", ["There are none. `headsmith events send` loads outcomes."], []
        )
    lines = [
        f"Tests: {summary.tests:,}. With a winner: {summary.winners:,}. "
        f"With uneven traffic, and so no verdict: {summary.alarms:,}.",
        f"In all, {summary.impressions:,} impressions and {summary.clicks:,} clicks.",
    ]
    if summary.image_winners:
        lines.insert(1, f"Winners whose arms differ in image too: {summary.image_winners:,}.")
    if summary.overturned:
        lines.insert(1, f"Overturned by later data: {summary.overturned:,}.")
    if not summary.lifts:
        lines.append("No sound test has both a suggested headline and a person's.")
    rows: Rows = [
        [
            each.model_version or "not known",
            f"{each.tests:,}",
            Estimate.percent(each.lift) if each.HasField("lift") else "needs two tests",
        ]
        for each in summary.lifts
    ]
    columns = ["Model", "Tests", "Change in clicks, %"]
    return Document(
        "A/B tests",
        lines,
        [Table("Suggestions against people's headlines", columns, rows, signed=True)],
    )
