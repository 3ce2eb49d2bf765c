"""A retrain's verdict as a report."""

from headsmith_evaluator.reports.document import Document, Rows, Table
from headsmith_evaluator.retraining.verdicts import Verdict

_RESULTS = {True: "passed", False: "FAILED", None: "too few to tell"}  # Where no finding is kept.


def verdict_document(verdict: Verdict, outcome: str) -> Document:
    new, old = verdict.challenger + (f" for {verdict.brand}" * bool(verdict.brand)), verdict.current
    title = {
        "promoted": f"Promoted {new}, in place of {old}",
        "candidate": f"{new} is now the candidate, beside {old}",
        "refused": f"Refused {new}. {old} stays",
        "overtaken": f"{new} passed, but {old} is no longer current",
    }[outcome]
    return _document(verdict, title)


def past_document(verdict: Verdict) -> Document:
    result = "Passed" if verdict.passed else "Refused"
    return _document(verdict, f"{result} against {verdict.current}, in retrain {verdict.id}")


def _document(verdict: Verdict, title: str) -> Document:
    rows: Rows = [
        [
            each.brand or verdict.brand or "All",
            each.name,
            each.finding or _RESULTS[each.passed],
            f"{each.articles:,}",
            *("" if value is None else f"{value:.1f}" for value in (each.current, each.challenger)),
            "" if each.difference.value is None else each.difference,
        ]
        for each in verdict.checks
    ]
    columns = ["Brand", "Measure", "Gate", "Articles", "Current", "New", "Difference"]
    summary = [finding_text(verdict), *(() if verdict.passed else verdict.reasons)]
    summary.append(data_text(verdict.counts))
    if not any(each.measure == "unsupported" for each in verdict.checks):
        summary.append("No verifier answered, so only word matching has checked the facts.")
    if missing := [each.brand for each in verdict.checks if each.brand and not each.articles]:
        summary.append(f"No article tested it for {', '.join(dict.fromkeys(missing))}.")
    return Document(title, summary, [Table("The gate", columns, rows, labels=3, signed=True)])


def finding_text(verdict: Verdict) -> str:
    if verdict.finding != "too few to tell":
        return f"The new model is {verdict.result}." if verdict.finding else f"It {verdict.result}."
    if not (needed := verdict.new_articles_needed):
        return "Too few articles to tell, and nothing suggests that more would show a gain."
    return f"Too few articles to tell. About {needed:,} new ones in all would settle it."


def data_text(counts: dict[str, int]) -> str:
    text = "Data: {new:,} new articles, and {test:,} of them for the gate."
    if counts["train"]:
        text = (
            "Data: {new:,} new articles and {older:,} older ones. Up to {train:,} for training, "
            "with {pairs:,} preference pairs, and the latest {test:,} for the gate."
        )
    if counts.get("left_for_later"):
        text += " {left_for_later:,} earlier new ones are left for later rounds."
    return text.format(**counts)
