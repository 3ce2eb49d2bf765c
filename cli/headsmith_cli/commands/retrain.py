"""`headsmith retrain`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, ClassVar, Literal

from typer import Argument, Context, Exit, Option

from headsmith_cli.event_flags import EvaluatorFlags
from headsmith_cli.flags import AsJson
from headsmith_cli.headings import Heading
from headsmith_cli.reading_flags import ReadingFlags
from headsmith_cli.server_flags import Store
from headsmith_workflows import api
from headsmith_workflows.options import RetrainOptions


@dataclass(frozen=True)
class DataFlags:
    """The flags that decide how much data a retrain needs and uses."""

    heading: ClassVar = Heading.DATA

    min_new: Annotated[
        int | None,
        Option(min=1, help="Do nothing with fewer new articles. Default: 100, or 400 to write."),
    ] = None
    max_new: Annotated[
        int, Option(min=80, help="Use the latest so many of a round's new articles.")
    ] = RetrainOptions.max_new
    back_catalogue: Annotated[
        bool, Option("--back-catalogue", help="Do not take an article as seen because of its date.")
    ] = False
    only: Annotated[
        list[str] | None,
        Option(
            metavar="BRAND", help="Retrain this brand and no others.", rich_help_panel=Heading.MAIN
        ),
    ] = None
    together: Annotated[
        bool, Option("--together", help="Train the default model on all brands at once.")
    ] = False
    learn_slot: Annotated[
        str | None,
        Option(metavar="NAME", help="Learn from this slot's picks. Default: web, or the busiest."),
    ] = None
    archive_ratio: Annotated[
        float, Option(min=0, max=1000, help="Mix in this many older articles for each new one.")
    ] = RetrainOptions.archive_ratio
    test_articles: Annotated[
        int,
        Option(
            min=20,
            help="The most new articles for the gate to test on.",
            rich_help_panel=Heading.GATE,
        ),
    ] = RetrainOptions.test_articles


@dataclass(frozen=True)
class GateFlags:
    """The flags of the gate that a retrained model must pass."""

    heading: ClassVar = Heading.GATE

    rouge_margin: Annotated[
        float, Option(min=0, max=100, help="The new model may lose this many points of ROUGE-L.")
    ] = RetrainOptions.rouge_margin
    warning_margin: Annotated[
        float,
        Option(
            min=0, max=100, help="The gate must rule out a rise in warnings of this many points."
        ),
    ] = RetrainOptions.warning_margin
    style: Annotated[Path | None, Option(metavar="FILE", help="The house style, as served.")] = None
    verifier: Annotated[
        str | None, Option(metavar="NAME", help="The verifier, as served, or none.")
    ] = None


def retrain(
    context: Context,
    source: EvaluatorFlags,
    data: DataFlags,
    gate: GateFlags,
    reading: ReadingFlags,
    archive: Annotated[
        list[str] | None,
        Argument(metavar="[ARCHIVE...]", help="A corpus, and any exports of the archive."),
    ] = None,
    store: Store = None,
    learn: Annotated[
        Literal["choose", "write"] | None,
        Option(help="Learn which true headline to put first, or how to write. Default: choose."),
    ] = None,
    share: Annotated[
        float | None,
        Option(help="A model that passes only becomes the candidate, with this share."),
    ] = None,
    challenger: Annotated[
        str | None,
        Option(
            metavar="MODEL",
            help="Train nothing, and put this through the gate.",
            rich_help_panel=Heading.GATE,
        ),
    ] = None,
    full: Annotated[
        bool,
        Option(
            "--full",
            help="Fine-tune all the weights, and not an adapter.",
            rich_help_panel=Heading.TRAINING,
        ),
    ] = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Only say what each round would use, and for how long.")
    ] = False,
    changes: Annotated[
        list[str] | None,
        Option(
            "--set",
            metavar="KEY=VALUE",
            help="A change to both recipes, or with finetune. or preferences. before it to one.",
            rich_help_panel=Heading.TRAINING,
        ),
    ] = None,
    ray_address: Annotated[
        str | None,
        Option(
            metavar="ADDRESS",
            help="Train on the Ray cluster at this HOST:PORT. Default: local, or a Ray job's own.",
            rich_help_panel=Heading.WORK,
        ),
    ] = None,
    work: Annotated[
        Path | None,
        Option(
            metavar="DIR",
            help="Keep a round's files here. Default: $HEADSMITH_HOME/retrain.",
            rich_help_panel=Heading.WORK,
        ),
    ] = None,
    fail_if_refused: Annotated[
        bool,
        Option(
            "--fail-if-refused",
            help="Exit 3 if the gate refuses the model.",
            rich_help_panel=Heading.GATE,
        ),
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Learn from picks and A/B tests, brand by brand, and promote what passes the gate.

    Example: headsmith retrain exports/ --share 0.2
    """
    from headsmith_cli.views.retrain import show_retrain
    from headsmith_cli.views.training import job_view

    options = vars(source.target(context)) | vars(data) | vars(gate)
    options |= {"store": store, "work": work, "share": share, "challenger": challenger}
    options |= {"overrides": changes or (), "ray_address": ray_address}
    options |= {"only": data.only or (), "learn": learn, "full": full, "dry_run": dry_run}
    sources = reading.sources(archive or [])
    with job_view() as view:
        result = api.retrain(sources, progress=view.show, stop=view.stop, **options)

    show_retrain(result, store, as_json)
    if fail_if_refused and any(each.outcome == "refused" for each in result.rounds):
        raise Exit(3)
