"""`headsmith retrain`."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from headsmith_cli.event_flags import EvaluatorFlags
from headsmith_cli.flags import AsJson
from headsmith_cli.reading_flags import ReadingFlags
from headsmith_cli.server_flags import Store, store_or_default
from headsmith_cli.settings import home
from headsmith_cli.terminal import report
from headsmith_evaluator.options import Margins
from headsmith_generator.options import GeneratorOptions
from headsmith_shared.errors import invalid_setting, needing_extra, unreadable


@dataclass(frozen=True)
class DataFlags:
    min_new: Annotated[int, Option(min=1, help="Do nothing with fewer new articles.")] = 400
    archive_ratio: Annotated[
        float, Option(min=0, max=1000, help="Older articles to mix in for each new one.")
    ] = 1
    test_articles: Annotated[
        int, Option(min=20, help="The most to hold out for the gate, of a quarter of the new.")
    ] = 1000


@dataclass(frozen=True)
class GateFlags:
    rouge_margin: Annotated[
        float, Option(min=0, max=100, help="Points of ROUGE-L that it may lose.")
    ] = Margins.rouge_margin
    warning_margin: Annotated[
        float, Option(min=0, max=100, help="Points by which its share with warnings may rise.")
    ] = Margins.warning_margin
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
    as_json: AsJson = False,
) -> None:
    """Learn from picks and A/B tests, and promote the result if it passes the gate.

    Example: headsmith retrain corpus/ exports/this-week.xml --share 0.2
    """
    if share is not None and not 0 < share < 1:
        raise invalid_setting("--share must be over 0 and under 1")
    for path in archive or ():
        if path != "-" and not Path(path).exists():
            raise unreadable(path, "No such file or directory")
    if "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ:
        ray_address = ray_address or os.environ.get("RAY_ADDRESS")

    with needing_extra("all"):
        from headsmith_cli.views.document import show
        from headsmith_cli.views.verdict import outcome_of, verdict_document
        from headsmith_cli.workflows.retrain.gathering import Gathering, TooLittleData
        from headsmith_cli.workflows.retrain.records import VerdictLog
        from headsmith_cli.workflows.retrain.retraining import Retraining
        from headsmith_shared.model_store.store import ModelStore

    retraining = Retraining(
        log := VerdictLog(ModelStore(store_or_default(store))),
        work or home() / "retrain",
        Gathering(source.target(context), reading.sources(archive or []), **vars(data)),
        [*([f"ray_address={ray_address}"] if ray_address else []), *(changes or ())],
        GeneratorOptions(style=gate.style),
        Margins(gate.rouge_margin, gate.warning_margin),
        share,
        challenger,
    )
    try:
        verdict, is_promoted = retraining.run()
    except TooLittleData as cause:
        figures = {"outcome": "too little data", "reasons": [str(cause)]}
        print(
            json.dumps(figures)
            if as_json
            else f"Too little new data, so nothing was done: {cause}."
        )
        return
    if as_json:
        outcome = {"outcome": outcome_of(verdict, is_promoted)}
        print(json.dumps(outcome | verdict.model_dump(mode="json"), ensure_ascii=False))
    else:
        show(verdict_document(verdict, is_promoted))
    report(f"wrote {log.path_of(verdict)}")
