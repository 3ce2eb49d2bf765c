"""`headsmith suggest`."""

import asyncio
from dataclasses import replace
from functools import partial
from typing import Annotated, Literal

import typer
from typer import Option

from headsmith.v1 import generator_pb2 as pb
from headsmith_cli.flags import MAX_INT32, Count, GeneratorFlags, RuleFlags, SearchFlags
from headsmith_cli.headings import Heading
from headsmith_cli.reading_flags import Files, Limit, ReadingFlags


def suggest(
    context: typer.Context,
    files: Files,
    generator: GeneratorFlags,
    search: SearchFlags,
    editorial: RuleFlags,
    reading: ReadingFlags,
    headline: Annotated[
        str, Option(metavar="TEXT", help="Check your own headline, and suggest versions of it.")
    ] = "",
    instructions: Annotated[
        str, Option(metavar="TEXT", help='Say what you want, such as "lead on the detour".')
    ] = "",
    count: Count = None,
    limit: Limit = None,
    as_json: Annotated[bool, Option("--json", help="Print one GenerateResponse a line.")] = False,
    evidence: Annotated[
        bool,
        Option("--evidence", help="Show each headline's support, and the sentences behind it."),
    ] = False,
    raw: Annotated[
        bool,
        Option(
            "--raw",
            help="Run the bare search, which gives one untidied result for each group.",
            rich_help_panel=Heading.SEARCH,
        ),
    ] = False,
    sample: Annotated[
        bool,
        Option(
            "--sample",
            help="Draw headlines at random. The other options here imply it.",
            rich_help_panel=Heading.SAMPLING,
        ),
    ] = False,
    temperature: Annotated[
        float | None,
        Option(
            help="A higher value draws less likely words more often. Default: 1.",
            rich_help_panel=Heading.SAMPLING,
        ),
    ] = None,
    top_k: Annotated[
        int | None,
        Option(
            min=0,
            max=MAX_INT32,
            help="Draw from only this many of the likeliest tokens. Default: 0, for all.",
            rich_help_panel=Heading.SAMPLING,
        ),
    ] = None,
    top_p: Annotated[
        float | None,
        Option(
            help="Draw from the likeliest tokens that hold this share of the probability. "
            "Default: 1.",
            rich_help_panel=Heading.SAMPLING,
        ),
    ] = None,
    seed: Annotated[
        int | None,
        Option(
            min=0,
            max=2**32 - 1,
            help="The same seed draws the same headlines. Default: random.",
            rich_help_panel=Heading.SAMPLING,
        ),
    ] = None,
    purpose: Annotated[
        Literal["editorial", "evaluation"],
        Option(
            help="With --server, only editorial requests count in the reports on picks.",
            rich_help_panel=Heading.GENERATOR,
        ),
    ] = "editorial",
    slots: Annotated[
        str,
        Option(
            metavar="NAME,NAME", help="Fill several slots at once, such as web,social,standfirst."
        ),
    ] = "",
    recent_headline: Annotated[
        list[str] | None,
        Option(
            metavar="HEADLINE",
            help="With --writer-url, an example of the brand's style.",
            rich_help_panel=Heading.WRITER,
        ),
    ] = None,
) -> None:
    """Suggest headlines for each article in the files.

    Example: headsmith suggest article.txt --instructions "lead on the detour"
    """
    from headsmith_cli.tasks.answers import answer_each
    from headsmith_cli.tasks.connect import connect
    from headsmith_cli.views.headlines import suggested_lines

    connection = connect(generator.target(context))
    decoding = search.decoding(raw=raw)
    sampling = pb.Sampling(temperature=temperature, top_k=top_k, top_p=top_p, seed=seed)
    if sample or sampling.ListFields():
        decoding.sampling.CopyFrom(sampling)
    request = editorial.applied_to(generator.request(count, decoding))
    request = replace(request, purpose=purpose, recent_headlines=tuple(recent_headline or ()))
    request = replace(request, slots=tuple(slots.replace(",", " ").split()))
    request = replace(request, headline=headline, instructions=instructions)
    entries = reading.sources(files).entries(limit)
    lines = partial(suggested_lines, headline=headline, with_evidence=evidence)
    answering = answer_each(
        entries, connection, request.generate, lines, "Writing headlines", as_json
    )
    raise typer.Exit(asyncio.run(answering))
