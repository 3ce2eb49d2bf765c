"""A retrain's verdict as a report."""

from headsmith_evaluator.reports.document import Document, Rows, Table
from headsmith_evaluator.reports.phrases import listed
from headsmith_evaluator.retraining.gate import Check
from headsmith_evaluator.retraining.verdicts import Verdict

_GAINS = {
    "taken": "editors would take its first suggestion in {new:.0f}% of picks, against {old:.0f}%",
    "rougeL": "its first suggestion is closer to what was published "
    "(ROUGE-L {new:.0f}, against {old:.0f})",
    "as_written": "its first suggestion has more of the published one's capitals and punctuation",
}


def verdict_document(verdict: Verdict, outcome: str) -> Document:
    new, old = verdict.challenger, verdict.current
    if verdict.brand:
        new += f" for {verdict.brand}"
    title = {
        "promoted": f"Promoted {new}, in place of {old}",
        "candidate": f"{new} is now the candidate, beside {old}",
        "refused": f"Refused {new}. {old} stays",
        "overtaken": f"{new} passed, but {old} is no longer current",
    }[outcome]
    return _document(verdict, title)


def past_document(verdict: Verdict) -> Document:
    result = "Passed" if verdict.passed else "Refused"
    whose = verdict.brand or "the default model"
    when = f"{verdict.began:%Y-%m-%d %H:%M} UTC"
    return _document(verdict, f"{result} against {verdict.current}, for {whose}, at {when}")


def verdict_line(verdict: Verdict) -> str:
    """The verdict in a few words, with the check that decided it."""
    line = "Passed" if verdict.passed else "Refused"
    if verdict.brand:
        line += f" for {verdict.brand}"
    line += f" on {verdict.began:%Y-%m-%d}"
    if verdict.finding:
        line += f" ({verdict.finding})"
    deciding = [each for each in verdict.checks if each.finding == verdict.finding]
    for check in (deciding or verdict.checks)[:1]:
        line += f". {check.name}: {check.difference.text(signed=True)}"
    return line


def _document(verdict: Verdict, title: str) -> Document:
    rows: Rows = [
        [
            each.brand or verdict.brand or "All",
            each.name,
            each.result,
            f"{each.articles:,}",
            *("" if value is None else f"{value:.1f}" for value in (each.current, each.challenger)),
            "" if each.difference.value is None else each.difference,
        ]
        for each in verdict.checks
    ]
    columns = ["Brand", "Measure", "Gate", "Articles", "Current", "New", "Difference"]
    summary = [finding_text(verdict), *(() if verdict.passed else verdict.reasons)]
    if verdict.likes:
        summary.append(f"It favours {listed(verdict.likes)}.")
    summary.append(data_text(verdict.counts))
    if not any(each.measure == "unsupported" for each in verdict.checks):
        summary.append("No verifier answered, so only word matching has checked the facts.")
    if missing := [each.brand for each in verdict.checks if each.brand and not each.articles]:
        summary.append(f"No article tested it for {', '.join(dict.fromkeys(missing))}.")
    return Document(title, summary, [Table("The gate", columns, rows, labels=3, signed=True)])


def finding_text(verdict: Verdict) -> str:
    if not verdict.finding:
        return f"It {verdict.result}."
    if verdict.finding == "worse":
        return "The new model is worse."
    if verdict.finding == "better":
        return f"The new model is better: {_gains(verdict.checks)}."
    if not (needed := verdict.new_articles_needed):
        return "Too few articles to tell, and nothing suggests that more would show a gain."
    return f"Too few articles to tell. About {needed:,} new ones in all would settle it."


def _gains(checks: list[Check]) -> str:
    overall = {each.measure: each for each in checks if not each.brand}
    clauses = []
    for measure, wording in _GAINS.items():
        if (check := overall.get(measure)) and check.finding == "better" and check.difference.value:
            clauses.append(wording.format(old=check.current, new=check.challenger))
    clauses = clauses[:2] if "taken" in overall else clauses[:1]
    if (good := overall.get("good")) and good.difference.value is not None:
        clauses.append(
            f"the grader finds {good.challenger:.0f}% of its suggestions publishable, "
            f"against {good.current:.0f}%"
        )
    return "; ".join([*clauses, "and it is no less true" if clauses else "it passed each check"])


def data_text(counts: dict[str, int]) -> str:
    text = "Data: {new:,} new articles, and {test:,} of them for the gate."
    if "picks" in counts:
        text = (
            "Data: {new:,} new articles and {older:,} older ones, with {picks:,} picks and "
            "{pairs:,} A/B pairs. The gate tests each of the latest {test:,} on a taste that was "
            "learnt from those before it."
        )
    elif counts["train"]:
        text = (
            "Data: {new:,} new articles and {older:,} older ones. Up to {train:,} for training, "
            "with {pairs:,} preference pairs, and the latest {test:,} for the gate."
        )
    if counts.get("left_for_later"):
        text += " {left_for_later:,} earlier new ones are left for later rounds."
    return text.format(**counts)
