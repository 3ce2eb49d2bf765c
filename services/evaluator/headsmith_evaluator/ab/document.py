"""The summary of all A/B tests, as a document."""

from collections import defaultdict

from headsmith.v1 import evaluator_pb2 as pb
from headsmith_evaluator.ab.findings import metric_name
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
    by_metric = defaultdict[str, Rows](list)
    for each in summary.lifts:
        lift = Estimate.percent(each.lift) if each.HasField("lift") else "needs two tests"
        by_metric[metric_name(each)].append(
            [each.model_version or "not known", f"{each.tests:,}", lift]
        )
    tables = [
        Table(
            f"Suggestions against people's headlines, in tests decided on {metric}",
            ["Model", "Tests", f"Change in {metric}, %"],
            rows,
            signed=True,
        )
        for metric, rows in by_metric.items()
    ]
    return Document("A/B tests", lines, [*tables])
