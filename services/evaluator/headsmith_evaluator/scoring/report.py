"""An evaluation's results, as a document."""

from functools import partial

import numpy as np

from headsmith_evaluator.reports import plots
from headsmith_evaluator.reports.document import (
    Document,
    Example,
    Examples,
    Plot,
    Rows,
    Table,
    p_text,
)
from headsmith_evaluator.scoring.articles import key_of
from headsmith_evaluator.scoring.evaluation import Comparison, Evaluation, SystemScores
from headsmith_evaluator.scoring.measures import SCORES, TRAITS, VIEWS, label
from headsmith_evaluator.scoring.overlap import METRICS, rouge_l
from headsmith_shared.errors import shorten
from headsmith_shared.text.words import words_of

_EXAMPLES = 5
_ALL = "All brands"
_ROUGE_L = ("rougeL", "best_rougeL")


def evaluation_report(evaluation: Evaluation) -> Document:
    main = evaluation.scored[0]
    summary = [
        f"{len(evaluation.articles):,} articles. Scores run from 0 to 100 and measure overlap with "
        "the published headline, not truth. Brackets hold 95% intervals.",
        *filter(None, map(_settings, evaluation.scored)),
        *(note for each in evaluation.scored for note in each.system.notes),
    ]
    order = np.argsort(-main.column("rougeL"), kind="stable").tolist()
    shown = min(_EXAMPLES, (len(order) + 1) // 2)
    return Document(
        f"Scores of {main.system.name}",
        summary,
        [
            _scores(evaluation),
            Plot("ROUGE-L by brand", partial(_brand_plot, evaluation)),
            _brands(evaluation),
            *(_comparison(each, evaluation) for each in evaluation.comparisons),
            _traits(evaluation),
            Plot("How the articles spread", partial(_spread_plot, evaluation)),
            _examples("Best first suggestions", evaluation, order[:shown]),
            _examples("Worst first suggestions", evaluation, order[shown:][::-1][:shown]),
            Table(
                "Left out",
                ["Article", "Cause"],
                [[shorten(each["title"], 60), each["cause"]] for each in evaluation.left_out[:20]],
                note=f"{len(evaluation.left_out):,} in all, for every system alike.",
                labels=2,
            ),
        ],
    )


def _settings(scored: SystemScores) -> str:
    about = scored.system.about
    if not about.get("device"):  # Saved predictions, a baseline or an LLM server.
        return ""
    settings = ", ".join(f"{name} {value}" for name, value in about["decoding"].items())
    prompt = f", prompt {about['prompt']!r}" if about["prompt"] else ""
    return f"{scored.system.name}: {settings}{prompt}; {about['precision']} on {about['device']}."


def _has_sets(scored: SystemScores) -> bool:
    return bool((scored.column("suggestions") > 1).any())


def _scores(evaluation: Evaluation) -> Table:
    rows: Rows = []
    for scored in evaluation.scored:
        for prefix, view in list(VIEWS.items())[: 3 if _has_sets(scored) else 1]:
            name = "" if prefix else scored.system.name
            rows.append([name, view, *(scored.overall[prefix + each] for each in METRICS)])
    note = "Of the first suggestion, the best of the set, and the set's mean."
    return Table("Scores", ["System", "Of", *METRICS.values()], rows, note, labels=2)


def _brands(evaluation: Evaluation) -> Table:
    shown = [
        (scored, name) for scored in evaluation.scored for name in _ROUGE_L[: 1 + _has_sets(scored)]
    ]
    columns = [s.system.name if name == "rougeL" else "best of its set" for s, name in shown]
    rows: Rows = [
        [brand, f"{len(positions):,}", *(scored.brands[brand][name] for scored, name in shown)]
        for brand, positions in evaluation.brands.items()
    ]
    rows.append([_ALL, f"{len(evaluation.articles):,}", *(s.overall[name] for s, name in shown)])
    return Table("ROUGE-L by brand", ["Brand", "Articles", *columns], rows)


def _comparison(comparison: Comparison, evaluation: Evaluation) -> Table:
    is_baseline = comparison.second is evaluation.baseline
    names = METRICS if is_baseline else [*SCORES, *TRAITS]
    differences = [(label(name), comparison.overall[name]) for name in names]
    if len(comparison.brands) > 1:
        differences += [
            (f"{label('rougeL')}: {b}", each["rougeL"]) for b, each in comparison.brands.items()
        ]
    return Table(
        f"{comparison.first.system.name} minus {comparison.second.system.name}",
        ["Measure", "Difference", "p"],
        [
            [name, each.estimate, p_text(each.p_value)]
            for name, each in differences
            if each.estimate.value is not None
        ],
        note="Paired by article. Among many rows, expect one in twenty under 0.05 by chance.",
        digits=2,
        signed=True,
    )


def _traits(evaluation: Evaluation) -> Table:
    rows: Rows = []
    for scored in evaluation.scored:
        traits = [scored.overall[name] for name in TRAITS if name != "seconds"]
        seconds = ["" if each is None else f"{each:.2f}" for each in scored.latency.values()]
        rows.append([scored.system.name, *("" if t.value is None else t for t in traits), *seconds])
    published = {name: f"{value:.1f}" for name, value in evaluation.published.items()}
    rows.append(["published", *(published.get(name, "") for name in TRAITS), ""])
    return Table(
        "Sets, length and latency",
        ["System", *list(TRAITS.values())[:-1], "p50", "p95"],
        rows,
        note="Diversity is 100 less the mean ROUGE-1 between two suggestions of a set. "
        "p50 and p95 are seconds a call.",
    )


def _brand_plot(evaluation: Evaluation) -> str:
    series = {
        scored.system.name: [each["rougeL"] for each in (*scored.brands.values(), scored.overall)]
        for scored in evaluation.scored
    }
    return plots.intervals([*evaluation.brands, _ALL], series, "ROUGE-L of the first suggestion")


def _spread_plot(evaluation: Evaluation) -> str:
    panels = {
        label(name): {scored.system.name: scored.column(name) for scored in evaluation.scored}
        for name in ("rougeL", "words", "seconds")
    }
    return plots.histograms(panels)


def _examples(title: str, evaluation: Evaluation, positions: list[int]) -> Examples:
    examples = []
    for article in (evaluation.articles[at] for at in positions):
        texts = evaluation.scored[0].system.predictions[key_of(article)].texts
        scores = [rouge_l(words_of(text), words_of(article.title)) for text in texts]
        suggestions = [(text, f"{score:.0f}") for text, score in zip(texts, scores, strict=True)]
        opening = shorten(article.text, 320)
        examples.append(Example(article.brand, article.title, opening, suggestions))
    return Examples(title, examples)
