"""A study's results, as a document and as a workbook."""

from collections.abc import Callable, Mapping
from functools import partial

from headsmith_evaluator.reports import plots
from headsmith_evaluator.reports.document import Document, Plot, Rows, Table
from headsmith_evaluator.reports.phrases import listed
from headsmith_evaluator.reports.sheets import add_table, new_workbook, put_row, to_bytes
from headsmith_evaluator.study.analysis import PREDICTORS, Analysis, ByCriterion, Findings
from headsmith_evaluator.study.files import CRITERIA
from headsmith_shared.errors import shorten

RESULTS = "results.xlsx"
_NAMES = [name.capitalize() for name in CRITERIA]
_MAX_COMMENTS = 40


def study_report(analysis: Analysis) -> Document:
    findings = analysis.findings
    rated, headlines, ties = (
        sum(getattr(each, name) for each in findings.values())
        for name in ("rated_by_all", "headlines", "ties")
    )
    summary = [
        f"{len(analysis.key.articles):,} articles, rated by {', '.join(analysis.raters)}. "
        f"{rated:,} of {headlines:,} headlines have every rating. A vote needs all the raters. "
        "Brackets hold 95% intervals."
    ]
    if ties:
        summary.append(f"{ties:,} votes were tied, and are left out.")
    if analysis.awaited:
        summary.append(f"Nothing has been imported from {', '.join(analysis.awaited)}.")

    def table(
        title: str,
        part: Callable[[Findings], Mapping[str, ByCriterion]],
        of: str = "",
        note: str = "",
    ) -> Table:
        rows: Rows = [
            [source.capitalize(), *([name] if of else []), *estimates.values()]
            for source, each in findings.items()
            for name, estimates in part(each).items()
        ]
        labels = ["Headlines", *([of] if of else [])]
        return Table(title, [*labels, *_NAMES], rows, note, len(labels), digits=2)

    def correlations(each: Findings) -> dict[str, ByCriterion]:
        # A published headline has no search score, and its BLEU with itself says nothing.
        absent = ("score", "bleu2") if each is findings["real"] else ()
        return {
            label: each.correlations[name]
            for name, label in PREDICTORS.items()
            if name not in absent
        }

    majority = {source.capitalize(): list(e.majority.values()) for source, e in findings.items()}
    compared = []
    if versus := analysis.key.versus:
        summary.append(f"Versus is {versus['name']}. {_conclusion(analysis.difference['first'])}")
        compared.append(_difference_table(analysis))
    return Document(
        f"Editor study of {analysis.key.system.get('model_version')}",
        summary,
        [
            *compared,
            table("Majority vote", lambda each: {"": each.majority}),
            Plot(
                "Majority vote, plotted",
                partial(plots.intervals, _NAMES, majority, "Share of headlines"),
            ),
            table(
                "Majority vote, given the previous criterion",
                lambda each: {"": each.given_previous},
            ),
            table("Articles with at least one such headline", lambda each: {"": each.any_in_set}),
            table("Each rater", lambda each: each.raters, "Rater", "Of all that the rater marked."),
            table(
                "Fleiss' kappa",
                lambda each: {"": each.kappa},
                note="1 is full agreement, and 0 is chance.",
            ),
            table("Majority vote by brand", lambda each: each.brands, "Brand"),
            table("Correlation with the majority vote", correlations, "Measure", "Pearson's r."),
            _comments(analysis),
        ],
    )


def _conclusion(firsts: ByCriterion) -> str:
    higher = [name.capitalize() for name, each in firsts.items() if (each.low or 0) > 0]
    lower = [name.capitalize() for name, each in firsts.items() if (each.high or 0) < 0]
    ways = [f"{way} on {listed(on)}" for way, on in (("higher", higher), ("lower", lower)) if on]
    if not ways:
        return "The two systems' first suggestions are not clearly rated apart."
    return f"Its first suggestions are rated {', and '.join(ways)}."


def _difference_table(analysis: Analysis) -> Table:
    rows: Rows = [[part.capitalize(), *its.values()] for part, its in analysis.difference.items()]
    note = "The change in the share of yes marks, paired by article and rater."
    columns = ["Suggestions", *_NAMES]
    return Table("Versus less Generated", columns, rows, note, digits=2, signed=True)


def _comments(analysis: Analysis) -> Table:
    rows = [
        [item.origin.source.capitalize(), item.origin.text, rater, shorten(rating.comment, 300)]
        for item in analysis.items
        for rater, rating in zip(analysis.raters, item.ratings, strict=True)
        if rating.comment
    ]
    note = f"{RESULTS} has all {len(rows):,}." if len(rows) > _MAX_COMMENTS else ""
    return Table(
        "Comments",
        ["Source", "Headline", "Rater", "Comment"],
        rows[:_MAX_COMMENTS],
        note,
        labels=4,
    )


def results_workbook(analysis: Analysis) -> bytes:
    """A workbook with a row for each headline and all its marks, for further analysis."""
    workbook = new_workbook()
    widths = {"Row": 8, "Article": 18, "Brand": 18, "Source": 11, "Headline": 60}
    widths |= dict.fromkeys(PREDICTORS.values(), 13)
    for rater in analysis.raters:
        widths |= {f"{rater}: {name}": 11 for name in CRITERIA} | {f"{rater}: comment": 30}
    sheet = add_table(workbook, "Results", widths)
    for line, item in enumerate(analysis.items, 2):
        values: list[str | float | None] = [item.row, item.article.id, item.article.brand]
        values += [item.origin.source, item.origin.text, *map(item.predictor, PREDICTORS)]
        for rating in item.ratings:
            values += [*rating.marks, rating.comment]
        put_row(sheet, line, values)
    return to_bytes(workbook)
