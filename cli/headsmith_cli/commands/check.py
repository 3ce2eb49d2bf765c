"""`headsmith check`."""

import asyncio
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
        str | None,
        Option(metavar="TEXT", help="Check this headline. Default: each article's own title."),
    ] = None,
    scores: Annotated[
        bool, Option("--scores", help="Add the model's log-probabilities. --model implies it.")
    ] = False,
    limit: Limit = None,
    as_json: Annotated[bool, Option("--json", help="Print one CheckResponse a line.")] = False,
) -> None:
    """Warn of what the article does not say, and of breaches of style.

    Example: headsmith check article.txt --headline "Bridge to close for two years"
    """
    from headsmith_cli.tasks.check import check_articles, without_writer
    from headsmith_cli.tasks.connect import connect

    target = generator.target(context)
    scores = scores or source_rank(context, "model") == ON_THE_COMMAND_LINE
    connection = connect(target) if isinstance(target, Remote) or scores else without_writer(target)
    request = editorial.applied_to(generator.request(None, pb.Decoding()))
    entries = reading.sources(files).entries(limit)
    raise typer.Exit(
        asyncio.run(check_articles(entries, connection, request, headline, scores, as_json))
    )
