"""`headsmith retrain`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Exit, Option

from headsmith_cli.event_flags import EvaluatorFlags
from headsmith_cli.flags import AsJson
from headsmith_cli.reading_flags import ReadingFlags
from headsmith_cli.server_flags import Store
from headsmith_cli.terminal import print_json, report
from headsmith_workflows import api
from headsmith_workflows.options import RetrainOptions


@dataclass(frozen=True)
class DataFlags:
    """The flags that decide how much data a retrain needs and uses."""

    min_new: Annotated[int, Option(min=1, help="Do nothing with fewer new articles.")] = (
        RetrainOptions.min_new
    )
    archive_ratio: Annotated[
        float, Option(min=0, max=1000, help="Older articles to mix in for each new one.")
    ] = RetrainOptions.archive_ratio
    test_articles: Annotated[
        int, Option(min=20, help="The most to hold out for the gate, of a quarter of the new.")
    ] = RetrainOptions.test_articles


@dataclass(frozen=True)
class GateFlags:
    """The flags of the gate that a retrained model must pass."""

    rouge_margin: Annotated[
        float, Option(min=0, max=100, help="Points of ROUGE-L that it may lose.")
    ] = RetrainOptions.rouge_margin
    warning_margin: Annotated[
        float, Option(min=0, max=100, help="Points by which its share with warnings may rise.")
    ] = RetrainOptions.warning_margin
    style: Annotated[Path | None, Option(metavar="FILE", help="The house style, as served.")] = None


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
    share: Annotated[
        float | None,
        Option(help="A model that passes only becomes the candidate, with this share."),
    ] = None,
    challenger: Annotated[
        str | None, Option(metavar="MODEL", help="Train nothing, and put this through the gate.")
    ] = None,
    changes: Annotated[
        list[str] | None,
        Option(
            "--set",
            metavar="KEY=VALUE",
            help="A change to both recipes, or with finetune. or preferences. before it to one.",
        ),
    ] = None,
    ray_address: Annotated[
        str | None,
        Option(metavar="ADDRESS", help="A head's HOST:PORT. Default: local, or a Ray job's own."),
    ] = None,
    work: Annotated[
        Path | None,
        Option(metavar="DIR", help="For a round's files. Default: $HEADSMITH_HOME/retrain."),
    ] = None,
    fail_if_refused: Annotated[
        bool, Option("--fail-if-refused", help="Exit 3 if the gate refuses the model.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Learn from picks and A/B tests, and promote the result if it passes the gate.

    Example: headsmith retrain corpus/ exports/this-week.xml --share 0.2
    """
    from headsmith_cli.views.training import job_view

    options = vars(source.target(context)) | vars(data) | vars(gate)
    options |= {"store": store, "work": work, "share": share, "challenger": challenger}
    options |= {"overrides": changes or (), "ray_address": ray_address}
    sources = reading.sources(archive or [])
    with job_view() as view:
        result = api.retrain(sources, progress=view.show, stop=view.stop, **options)

    if as_json:
        verdict = result.verdict.model_dump(mode="json") if result.verdict else {}
        print_json({"outcome": result.outcome} | (verdict or {"reasons": result.reasons}))
    elif result.verdict:
        from headsmith_cli.views.document import show
        from headsmith_cli.views.verdict import verdict_document

        show(verdict_document(result.verdict, result.outcome))
    else:
        print(f"Too little new data, so nothing was done: {result.reasons[0]}.")
    if result.verdict:
        report(f"wrote {result.verdict_path}")
    if fail_if_refused and result.outcome == "refused":
        raise Exit(3)
