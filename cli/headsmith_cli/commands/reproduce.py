"""`headsmith reproduce`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Option

from headsmith_cli.flags import AsJson
from headsmith_cli.reading_flags import Files


def reproduce(
    files: Files,
    out: Annotated[
        Path, Option(metavar="DIR", help="Write the corpus, the models and the scores here.")
    ],
    small: Annotated[
        bool, Option("--small", help="Train small models briefly, as suits a CPU.")
    ] = False,
    unseen: Annotated[
        list[str] | None, Option(metavar="FILE", help="Also score on this other publisher.")
    ] = None,
    articles: Annotated[
        int | None,
        Option(min=1, help="Score this many of each set. Default: all, or 300 if small."),
    ] = None,
    changes: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="A change to every recipe, as in `train`."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Train and score the four models of Sokolov (2019). Run it again to resume.

    Example: headsmith reproduce ria.json.gz --out ria
    """
    from headsmith_cli.tasks.reproduce import Reproduction, show_table

    plan = Reproduction(out, small, changes or [], articles or (300 if small else None))
    table = plan.run(files, unseen or [])
    if as_json:
        print(json.dumps(table))
    else:
        show_table(table)
