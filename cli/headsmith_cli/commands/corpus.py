"""`headsmith corpus`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, ClassVar

import typer
from typer import Option

from headsmith_cli.flags import AsJson
from headsmith_cli.headings import Heading
from headsmith_cli.reading_flags import Files, ReadingFlags
from headsmith_cli.terminal import BAD_INPUT, print_json, report
from headsmith_trainer import prepare_corpus
from headsmith_trainer.corpus.options import CorpusOptions

PretrainOnly = Annotated[
    list[str] | None,
    Option(metavar="PATH", help="A source whose titles are not headlines to learn from."),
]


@dataclass(frozen=True)
class CorpusFlags:
    """The flags that decide what a corpus holds, and where the work of preparing it is done."""

    heading: ClassVar = Heading.FILTERS

    min_characters: Annotated[int, Option(min=0, help="Drop a shorter text as a stub.")] = (
        CorpusOptions.min_characters
    )
    listing_pattern: Annotated[
        list[str] | None, Option(metavar="REGEX", help="Also drop articles whose title matches.")
    ] = None
    keep_listings: Annotated[
        bool, Option("--keep-listings", help="Turn off the built-in rules for listings.")
    ] = False
    keep_drafts: Annotated[bool, Option("--keep-drafts", help="Keep unpublished articles.")] = False
    similarity: Annotated[
        float,
        Option(help="Texts this alike are near-duplicates: 0.5 to 1. 1 drops only exact ones."),
    ] = CorpusOptions.similarity
    validation_share: Annotated[
        float,
        Option(
            help="Validate on this share of each brand, up to 0.4.", rich_help_panel=Heading.SPLITS
        ),
    ] = CorpusOptions.validation_share
    test_share: Annotated[
        float,
        Option(help="Test on this share of each brand, up to 0.4.", rich_help_panel=Heading.SPLITS),
    ] = CorpusOptions.test_share
    max_validation: Annotated[
        int,
        Option(
            min=0,
            help="Put at most this many articles in the validation set.",
            rich_help_panel=Heading.SPLITS,
        ),
    ] = CorpusOptions.max_validation
    max_test: Annotated[
        int,
        Option(
            min=0,
            help="Put at most this many articles in the test set.",
            rich_help_panel=Heading.SPLITS,
        ),
    ] = CorpusOptions.max_test
    shard_rows: Annotated[
        int,
        Option(
            min=1,
            max=2**31,
            help="Put this many articles in each Parquet file.",
            rich_help_panel=Heading.WORK,
        ),
    ] = CorpusOptions.shard_rows
    workers: Annotated[
        int | None,
        Option(
            min=1,
            max=1024,
            help="Use this many processes. Default: one for each core.",
            rich_help_panel=Heading.WORK,
        ),
    ] = None
    ray_address: Annotated[
        str | None,
        Option(
            metavar="ADDRESS",
            help="Run on Ray Data: a head's HOST:PORT, or local.",
            rich_help_panel=Heading.WORK,
        ),
    ] = None


def show(
    files: Files,
    reading: ReadingFlags,
    limit: Annotated[int | None, Option(min=1, help="Show only this many articles.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print one whole article a line.")] = False,
    pretrain_only: PretrainOnly = None,
) -> None:
    """Show what the readers make of some files, before any filter.

    Example: headsmith corpus show export.xml --limit 3
    """
    from headsmith_cli.views.articles import show_articles

    sources = reading.sources(files, pretrain_only)
    raise typer.Exit(show_articles(sources.entries(limit), as_json))


def prepare(
    files: Files,
    flags: CorpusFlags,
    reading: ReadingFlags,
    out: Annotated[Path, Option(metavar="DIR", help="The folder to create.")],
    overwrite: Annotated[bool, Option("--overwrite", help="Replace a corpus in DIR.")] = False,
    as_json: AsJson = False,
    strict: Annotated[
        bool, Option("--strict", help="Exit 2 if a record was unreadable. The corpus is kept.")
    ] = False,
    pretrain_only: PretrainOnly = None,
) -> None:
    """Turn an archive into a cleaned, de-duplicated and split corpus.

    Example: headsmith corpus prepare archive/ --pretrain-only wikipedia/ --out corpus
    """
    from headsmith_cli.views.corpus_report import show_report
    from headsmith_cli.views.training import job_view

    sources, options = reading.sources(files, pretrain_only), dict(vars(flags))
    options["listing_patterns"] = tuple(options.pop("listing_pattern") or ())
    with job_view() as view:
        result = prepare_corpus(
            sources, out, overwrite=overwrite, progress=view.show, stop=view.stop, **options
        )
    if as_json:
        print_json(result)
    else:
        show_report(result, out)
    if as_json and (warnings := result["warnings"])["count"]:
        first = warnings["examples"][0]
        report(f"{warnings['count']:,} warnings, such as {first['place']}: {first['cause']}")
    if faults := result["dropped"].get("unreadable"):
        first = faults["examples"][0]
        report(f"{faults['count']:,} unreadable, such as {first['place']}: {first['cause']}")
        raise typer.Exit(BAD_INPUT if strict else 0)
