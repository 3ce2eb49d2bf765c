"""The report on picks, in words and tables."""

from collections.abc import Iterable
from dataclasses import replace

from headsmith.v1 import evaluator_pb2 as pb
from headsmith_evaluator.reports.document import Document, Rows, Table
from headsmith_evaluator.reports.phrases import (
    CHANGE_BANDS,
    OUTCOMES,
    interval,
    percent,
    trial_finding,
)
from headsmith_evaluator.stats.estimate import Estimate


def picks_document(report: pb.GetPickReportResponse) -> Document:
    overall = report.overall
    lines = [f"Articles: {overall.articles:,}. Shares are percentages, with 95% intervals."]
    if has_slots := any(each.group for each in report.by_slot):
        lines.append("An article counts once for each of its slots.")
    if not (overall.articles or report.articles_with_versions):
        lines = [
            "No article has had suggestions. A generator needs --kafka or --evaluator to say so."
        ]
    if waiting := report.picks_without_generation:
        lines.append(
            f"Picks whose generation has not arrived, which are counted apart: {waiting:,}."
        )
    if report.articles_with_versions:
        lines.append(
            "Articles with versions of the editor's own headline, which are counted apart: "
            f"{report.articles_with_versions:,}. A version was taken for {report.versions_taken:,}."
        )
    positions: Rows = [
        [str(each.position), f"{each.shown:,}", *_rates([each.used, each.as_offered, each.edited])]
        for each in report.by_position
    ]
    changes = [_rates(overall.change_bands)] if overall.edited.count else []
    mean = f"The mean is {percent(overall.mean_change.value)} ({interval(overall.mean_change)})."
    return Document(
        "Editors' picks",
        lines,
        [
            _table("Overall", "", [overall] if overall.articles else [], unnamed="all"),
            *map(_trial_table, report.trials),
            _table("By model", "Model", report.by_model_version),
            _table("By brand", "Brand", report.by_brand),
            _table("By slot", "Slot", report.by_slot if has_slots else []),
            _table("By day", "Day", report.by_day),
            Table("By position", ["Position", "Shown", "Used", "As offered", "Edited"], positions),
            Table("Edited headlines, by characters changed", CHANGE_BANDS, changes, mean, labels=0),
        ],
    )


def _trial_table(trial: pb.TrialReport) -> Table:
    table = _table(f"Trial, to {trial.last_day}", "Model", [trial.candidate, trial.current])
    return replace(table, note=trial_finding(trial))


def _table(
    title: str, heading: str, groups: Iterable[pb.PickShares], unnamed: str = "not given"
) -> Table:
    rows: Rows = [
        [
            each.group or unnamed,
            f"{each.articles:,}",
            *_rates(getattr(each, name) for name in OUTCOMES),
        ]
        for each in groups
    ]
    return Table(title, [heading, "Articles", *OUTCOMES.values()], rows)


def _rates(shares: Iterable[pb.Share]) -> list[Estimate]:
    return [
        Estimate.percent(each.rate) if each.HasField("rate") else Estimate(undefined="no articles")
        for each in shares
    ]
