"""A tuning run's results, as a document."""

from functools import partial

import numpy as np

from headsmith_evaluator.reports import plots
from headsmith_evaluator.reports.document import Document, Plot, Rows, Table, p_text
from headsmith_evaluator.scoring.measures import label
from headsmith_evaluator.tuning.run import OBJECTIVE, Tuning

_ALSO_CONFIRMED = ("rougeL", "best_rougeL", "mean_bleu2", "suggestions", "diversity", "words")


def tuning_report(tuning: Tuning) -> Document:
    optimiser, (tuned_on, confirmed_on) = tuning.optimiser, tuning.articles
    objective = " and ".join(tuning.plan.objectives)
    flags = " ".join(
        f"--{name.replace('_', '-')} {value:g}" for name, value in tuning.winner.items()
    )
    gain = tuning.confirmation[OBJECTIVE].difference.estimate.text(signed=True)
    summary = [
        f"{len(optimiser.values)} trials on {tuned_on:,} articles, for {objective}.",
        f"Winner: {flags}" + (f", with the prompt {tuning.prompt!r}" if tuning.prompt else ""),
        f"Against the model's current settings, on {confirmed_on:,} other articles: {gain}, "
        f"{tuning.verdict}.",
    ]
    if tuning.left_out:
        summary.append(
            f"{len(tuning.left_out):,} left out, the first because {tuning.left_out[0]['cause']}."
        )

    confirmation: Rows = [
        [
            name.capitalize() if name == OBJECTIVE else label(name),
            each.current,
            each.winner,
            each.difference.estimate,
            p_text(each.difference.p_value),
        ]
        for name, each in tuning.confirmation.items()
        if name in (OBJECTIVE, *_ALSO_CONFIRMED)
    ]
    prompts = [
        [repr(each) if each else "the model's own", f"{value:.2f}"]
        for each, value in tuning.prompts.items()
    ]
    trials = [
        [
            str(number),
            *(f"{each:g}" for each in settings.values()),
            f"{value:.2f} ★" if settings is tuning.winner else f"{value:.2f}",
        ]
        for number, (settings, value) in enumerate(
            zip(optimiser.tried, optimiser.values, strict=True), 1
        )
    ]
    return Document(
        f"Tuning of {tuning.model_version}",
        summary,
        [
            Table(
                "On articles that it did not tune on",
                ["Measure", "Current", "Winner", "Difference", "p"],
                confirmation,
                note="Brackets hold 95% intervals. Differences are paired by article.",
            ),
            Plot("Each setting against the objective", partial(_plot, tuning, objective)),
            Table("Prompts", ["Prompt", "Objective"], prompts if len(prompts) > 1 else []),
            Table(
                "Trials",
                ["Trial", *optimiser.names, "Objective"],
                trials,
                note="Trial 1 is the model's own settings, brought within the ranges.",
            ),
        ],
    )


def _plot(tuning: Tuning, objective: str) -> str:
    optimiser = tuning.optimiser
    settings = {
        name: np.array([each[name] for each in optimiser.tried]) for name in optimiser.names
    }
    return plots.responses(settings, np.array(optimiser.values), optimiser.curves(), objective)
