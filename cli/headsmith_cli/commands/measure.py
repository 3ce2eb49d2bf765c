"""`headsmith eval` and `headsmith tune`."""

import asyncio
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, ClassVar, Literal

import typer
from typer import Option

from headsmith_cli.flags import (
    AsJson,
    Count,
    GeneratorFlags,
    Remote,
    RuleFlags,
    SearchFlags,
    Seed,
    template_of,
)
from headsmith_cli.headings import Heading
from headsmith_cli.reading_flags import Files, Limit, ReadingFlags
from headsmith_cli.settings import ON_THE_COMMAND_LINE, source_rank
from headsmith_cli.terminal import BAD_INPUT, report
from headsmith_shared.errors import invalid_setting, needing_extra

Out = Annotated[
    Path | None,
    Option(
        metavar="DIR", help="Write predictions and reports here. Default: under $HEADSMITH_HOME."
    ),
]
Concurrency = Annotated[
    int,
    Option(min=1, max=1024, help="Make this many calls at once.", rich_help_panel=Heading.SCORING),
]


def eval_(
    context: typer.Context,
    files: Files,
    generator: GeneratorFlags,
    search: SearchFlags,
    editorial: RuleFlags,
    reading: ReadingFlags,
    articles: Annotated[
        int | None,
        Option(min=1, help="Score this many, drawn evenly from the brands. Default: all."),
    ] = None,
    limit: Limit = None,
    seed: Seed = 0,
    baseline: Annotated[
        Literal["first-sentence"] | None,
        Option(help="Score this alone, with no model.", rich_help_panel=Heading.SCORING),
    ] = None,
    predictions: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="Score headlines that were made elsewhere.",
            rich_help_panel=Heading.SCORING,
        ),
    ] = None,
    versus: Annotated[
        list[str] | None,
        Option(
            metavar="KEY=VALUE",
            help="Compare with a second system that differs in this: model, "
            "server, predictions, prompt, precision, count or a search setting.",
        ),
    ] = None,
    prompt: Annotated[
        str | None,
        Option(
            metavar="TEMPLATE",
            help="Use this text around {article} in place of the model's own prompt.",
            rich_help_panel=Heading.SCORING,
        ),
    ] = None,
    count: Count = None,
    raw: Annotated[
        bool,
        Option(
            "--raw",
            help="Score the bare search: no rules, tidying or ranking.",
            rich_help_panel=Heading.SCORING,
        ),
    ] = False,
    concurrency: Concurrency = 1,
    out: Out = None,
    as_json: AsJson = False,
) -> None:
    """Score suggestions against the published headlines. Run it again to resume.

    Example: headsmith eval archive/ --articles 300 --versus diversity=2
    """
    with needing_extra("evaluator"):
        from headsmith_cli.tasks.measurement import PublishedArticles, results_folder
        from headsmith_cli.tasks.systems import SystemSpec, predict_all
        from headsmith_cli.views.document import publish
        from headsmith_cli.views.progress import Bar
        from headsmith_evaluator.scoring.articles import sample_articles
        from headsmith_evaluator.scoring.collector import Collector
        from headsmith_evaluator.scoring.evaluation import Evaluation
        from headsmith_evaluator.scoring.report import evaluation_report

    sources = ("model", "server", "baseline", "predictions")
    if sum(source_rank(context, name) == ON_THE_COMMAND_LINE for name in sources) > 1:
        raise invalid_setting(
            "give one of --model, --server, --baseline and --predictions. "
            "To compare two, add --versus KEY=VALUE"
        )
    request = editorial.applied_to(generator.request(count, search.decoding(raw=raw)))
    template = template_of(prompt) if prompt else None
    target = generator.target(context)
    first = SystemSpec(target, request, template, predictions, bool(baseline))
    specs = [first, first.changed(versus, generator)] if versus else [first]

    published = PublishedArticles(files, reading, limit, "test")
    # Predictions without ids are matched by position, so they need all the articles.
    all_read = list(published) if any(each.predictions for each in specs) else []
    chosen = sample_articles(all_read or published, articles, seed)
    out = results_folder(out, "eval", chosen, specs)
    with Bar() as bar:
        collector = Collector(out, concurrency, bar.show)
        system, *others = asyncio.run(predict_all(specs, chosen, all_read, collector))
    if versus and others[0].name == system.name:
        others[0].name = " ".join(versus)
    evaluation = Evaluation(system, next(iter(others), None), chosen)
    publish(out, evaluation_report(evaluation), evaluation.as_json(), as_json)
    if left_out := evaluation.left_out:
        cause = f"the first because {left_out[0]['cause']}"
        report(f"left out {len(left_out):,} of {len(chosen):,} articles, {cause}")
    raise typer.Exit(BAD_INPUT if published.faults.count else 0)


@dataclass(frozen=True)
class RangeFlags:
    """The flags that bound the search space of `tune`."""

    heading: ClassVar = Heading.RANGES

    diversity_range: Annotated[
        str, Option(metavar="LOW:HIGH", help="Try values of --diversity in this range.")
    ] = "0:5"
    repeat_penalty_range: Annotated[
        str, Option(metavar="LOW:HIGH", help="Try values of --repeat-penalty in this range.")
    ] = "0:10"
    decay_range: Annotated[
        str, Option(metavar="LOW:HIGH", help="Try values of --decay in this range.")
    ] = "0.5:1"

    def ranges(self, fixed: SearchFlags) -> dict[str, tuple[float, float]]:
        bounds = {"diversity": (0, 100), "repeat_penalty": (0, 100), "decay": (0.01, 1)}
        ranges = {}
        for name, (least, most) in bounds.items():
            typed = getattr(self, f"{name}_range")
            try:
                low, high = map(float, typed.split(":"))
            except ValueError:
                low = high = least
            if not least <= low < high <= most:
                flag = f"--{name.replace('_', '-')}-range"
                raise invalid_setting(f"{flag} takes LOW:HIGH within {least}:{most}, not {typed!r}")
            if getattr(fixed, name) is None:
                ranges[name] = (low, high)
        if not ranges:
            raise invalid_setting("--diversity, --repeat-penalty and --decay leave nothing to tune")
        return ranges


def tune(
    context: typer.Context,
    files: Files,
    ranges: RangeFlags,
    generator: GeneratorFlags,
    search: SearchFlags,
    reading: ReadingFlags,
    trials: Annotated[int, Option(min=2, max=1000, help="Try this many settings.")] = 30,
    articles: Annotated[
        int, Option(min=1, help="Tune on this many, drawn evenly from the brands.")
    ] = 100,
    confirm: Annotated[
        int | None,
        Option(
            min=1,
            help="Test the winner on this many other articles. Default: as many as --articles.",
            rich_help_panel=Heading.SCORING,
        ),
    ] = None,
    objective: Annotated[
        list[str] | None,
        Option(
            metavar="SCORE",
            help="A score of eval's, such as best_rougeL. Several are averaged. "
            "Default: mean_bleu2.",
            rich_help_panel=Heading.SCORING,
        ),
    ] = None,
    prompt: Annotated[
        list[str] | None,
        Option(
            metavar="TEMPLATE",
            help="A prompt to try beside the model's own.",
            rich_help_panel=Heading.RANGES,
        ),
    ] = None,
    save: Annotated[
        Path | None,
        Option(
            metavar="DIR",
            help="Make the winner the defaults of the model's own folder, "
            "or of a copy in a new one.",
        ),
    ] = None,
    force: Annotated[
        bool, Option("--force", help="Save a winner that was no better on other articles.")
    ] = False,
    count: Annotated[
        int,
        Option(
            min=1,
            max=1024,
            help="How many headlines to suggest for each article.",
            rich_help_panel=Heading.SCORING,
        ),
    ] = 4,
    limit: Limit = None,
    seed: Seed = 0,
    concurrency: Concurrency = 8,
    out: Out = None,
    as_json: AsJson = False,
) -> None:
    """Search for the diversity, repeat penalty and decay that score best. Run it again to resume.

    A search setting that is given is held fixed.

    Example: headsmith tune archive/ --trials 20 --articles 50 --save models/tuned
    """
    with needing_extra("evaluator"):
        from headsmith_cli.tasks import tune as steps
        from headsmith_cli.tasks.connect import connect
        from headsmith_cli.tasks.measurement import PublishedArticles, results_folder
        from headsmith_cli.views.document import publish
        from headsmith_cli.views.progress import Bar
        from headsmith_evaluator.scoring.collector import Collector
        from headsmith_evaluator.tuning import run
        from headsmith_evaluator.tuning.report import tuning_report

    target = generator.target(context)
    if search.preset:
        raise invalid_setting(
            "tuning starts from the model's own settings, so it takes no --preset"
        )
    if isinstance(target, Remote) and (save or prompt):
        raise invalid_setting("--save and --prompt need the model itself: use --model")
    prompts = list(dict.fromkeys(map(template_of, prompt or ())))
    request = generator.request(count, search.decoding())
    plan = run.Plan(
        request, ranges.ranges(search), prompts, objective or ["mean_bleu2"], trials, seed
    )
    defaults = steps.DefaultsWriter(generator.model, save, force) if save else None

    published = PublishedArticles(files, reading, limit, "validation")
    tuned_on, unseen = steps.divide(published, articles, confirm or articles, seed)
    out = results_folder(out, "tune", tuned_on, target)
    with Bar() as bar:
        collector = Collector(out, concurrency, bar.show)
        tuning = asyncio.run(run.tune(plan, partial(connect, target), collector, tuned_on, unseen))
    publish(out, tuning_report(tuning), tuning.as_json(), as_json)
    if defaults:
        defaults.save(tuning)
    raise typer.Exit(BAD_INPUT if published.faults.count else 0)
