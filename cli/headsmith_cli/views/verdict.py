"""A retrain's verdict as a report."""

from headsmith_evaluator.reports.document import Document, Rows, Table
from headsmith_workflows.verdicts import Verdict

_RESULTS = {True: "passed", False: "FAILED", None: "too few to tell"}


def verdict_document(verdict: Verdict, outcome: str) -> Document:
    title = {
        "promoted": f"Promoted {verdict.challenger}, in place of {verdict.current}",
        "candidate": f"{verdict.challenger} is now the candidate, beside {verdict.current}",
        "refused": f"Refused {verdict.challenger}. {verdict.current} stays",
        "overtaken": f"{verdict.challenger} passed, but {verdict.current} is no longer current",
    }[outcome]
    return gate_document(verdict, title)


def gate_document(verdict: Verdict, title: str) -> Document:
    data = (
        "Data: {new:,} new articles and {older:,} older ones. {train:,} were for training, "
        "with {pairs:,} preference pairs, and the latest {test:,} for the gate."
    )
    rows: Rows = [
        [
            each.brand or "All",
            each.name,
            _RESULTS[each.passed],
            f"{each.articles:,}",
            *("" if value is None else f"{value:.1f}" for value in (each.current, each.challenger)),
            "" if each.difference.value is None else each.difference,
        ]
        for each in verdict.checks
    ]
    columns = ["Brand", "Measure", "Gate", "Articles", "Current", "New", "Difference"]
    summary = [*(() if verdict.passed else verdict.reasons), data.format(**verdict.counts)]
    return Document(title, summary, [Table("The gate", columns, rows, labels=3, signed=True)])
