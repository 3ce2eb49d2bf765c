"""`headsmith check`."""

import asyncio
from contextlib import nullcontext
from typing import Annotated

import typer
from typer import Option

from headsmith.v1 import generator_pb2 as pb
from headsmith_cli.flags import GeneratorFlags, Remote, RuleFlags
from headsmith_cli.reading_flags import Files, Limit, ReadingFlags
from headsmith_cli.settings import ON_THE_COMMAND_LINE, source_rank


def check(
    context: typer.Context,
    files: Files,
    generator: GeneratorFlags,
    editorial: RuleFlags,
    reading: ReadingFlags,
    headline: Annotated[
        str | None, Option(metavar="TEXT", help="Default: each article's own title.")
    ] = None,
    scores: Annotated[
        bool, Option("--scores", help="Add the model's log-probabilities. --model implies it.")
    ] = False,
    limit: Limit = None,
    as_json: Annotated[bool, Option("--json", help="Print one CheckResponse a line.")] = False,
) -> None:
    """Warn of numbers, names and quotes that the article lacks, and of breaches of style.

    Example: headsmith check article.txt --headline "Bridge to close for two years"
    """
    from headsmith_cli.tasks.check import PipelineClient, check_articles
    from headsmith_cli.tasks.connect import connect

    target = editorial.with_verifier(generator.target(context))
    scores = scores or source_rank(context, "model") == ON_THE_COMMAND_LINE
    needs_model = isinstance(target, Remote) or scores or editorial.deep
    connection = connect(target) if needs_model else nullcontext(PipelineClient(generator.style))
    request = editorial.applied_to(generator.request(None, pb.Decoding()))
    entries = reading.sources(files).entries(limit)
    raise typer.Exit(
        asyncio.run(check_articles(entries, connection, request, headline, scores, as_json))
    )
