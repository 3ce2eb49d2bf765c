"""The entry point: the tree of commands, and how their errors reach the terminal."""

import io
import os
import sys
from collections.abc import Callable
from importlib.metadata import version
from typing import Annotated

import typer

from headsmith_cli.commands import (
    check,
    corpus,
    events,
    measure,
    models,
    reproduce,
    retrain,
    serve,
    study,
    suggest,
    train,
)
from headsmith_cli.commands import report as reports
from headsmith_cli.groups import flattened
from headsmith_cli.headings import GroupWithHeadings, Heading
from headsmith_cli.settings import ConfigurableCommand
from headsmith_cli.terminal import BAD_INPUT, FAILED, exit_code, report
from headsmith_shared.errors import HeadsmithError, shorten
from headsmith_shared.threads import exit_quickly

app = typer.Typer(
    cls=GroupWithHeadings,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _add(
    group: typer.Typer, *commands: Callable[..., None], heading: Heading = Heading.COMMANDS
) -> None:
    for command in commands:
        name = command.__name__.rstrip("_")  # As in import_ and eval_.
        group.command(name, cls=ConfigurableCommand, rich_help_panel=heading)(flattened(command))


def _group(name: str, heading: Heading, meaning: str, example: str) -> typer.Typer:
    epilog = f"Example: headsmith {name} {example}"
    group = typer.Typer(cls=GroupWithHeadings, help=meaning, epilog=epilog)
    app.add_typer(group, name=name, rich_help_panel=heading)
    return group


_add(app, suggest.suggest, check.check, serve.up)

_add(app, measure.eval_, measure.tune, reproduce.reproduce, heading=Heading.MEASURING)
_report = _group("report", Heading.MEASURING, "Analyse picks and A/B tests.", "tests")
_add(_report, reports.picks, reports.tests, reports.lessons)
_study = _group(
    "study", Heading.MEASURING, "Run a blind editor study.", "create archive/ --out study"
)
_add(_study, study.create, study.import_, study.report_)

_add(app, retrain.retrain, train.train, heading=Heading.LEARNING)
_corpus = _group("corpus", Heading.LEARNING, "Read an archive.", "show export.xml")
_add(_corpus, corpus.show, corpus.prepare)

_serve = _group("serve", Heading.OPERATING, "Run one service on its own.", "generator")
_add(_serve, serve.generator, serve.evaluator)
_models = _group(
    "models", Heading.OPERATING, "Keep model versions, and say which are served.", "list"
)
_add(_models, models.add, models.list_, models.show, models.promote, models.rollback)
_add(_models, models.path, models.remove, models.prune)
_events = _group(
    "events",
    Heading.OPERATING,
    "Send picks and A/B outcomes, and tend those stored.",
    "send outcomes.csv",
)
_add(_events, events.send, events.register, events.end, events.export)
_add(_events, events.list_, events.replay, events.delete)


@app.callback(invoke_without_command=True, epilog="Example: headsmith suggest article.txt")
def headsmith(
    context: typer.Context,
    show_version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Headline suggestions for newsrooms, on their own machines."""
    if show_version or context.invoked_subcommand is None:
        print(f"headsmith {version('headsmith')}" if show_version else context.get_help())
        raise typer.Exit


def main() -> None:
    # gRPC's core would otherwise write lines of its own format to stderr.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    # Headlines come in every script, and JSON is UTF-8.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")
    try:
        status = app(prog_name="headsmith", standalone_mode=False)
    except typer.TyperException as error:
        report(f"{shorten(error.format_message(), 300)} (see --help)")
        status = BAD_INPUT
    except HeadsmithError as error:
        report(error.message)
        status = exit_code(error)
    except OSError as error:
        report(f"{error.filename or 'error'}: {error.strerror or error}")
        os._exit(FAILED)  # A normal exit would retry the failed write to stdout.
    exit_quickly(status or 0)
