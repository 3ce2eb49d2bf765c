"""The entry point: the tree of commands, and how their errors reach the terminal."""

import io
import os
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from headsmith_cli.commands import corpus, serve, suggest
from headsmith_cli.settings import ConfigurableCommand
from headsmith_cli.terminal import BAD_INPUT, FAILED, exit_code, report
from headsmith_shared.blocking import any_abandoned
from headsmith_shared.errors import HeadsmithError, brief

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
serve_app = typer.Typer(help="Run a service.", epilog="Example: headsmith serve generator")
app.command(cls=ConfigurableCommand)(suggest.suggest)
serve_app.command(cls=ConfigurableCommand)(serve.generator)
app.add_typer(serve_app, name="serve")
corpus_app = typer.Typer(
    help="Read an archive.", epilog="Example: headsmith corpus show export.xml"
)
corpus_app.command(cls=ConfigurableCommand)(corpus.show)
corpus_app.command(cls=ConfigurableCommand)(corpus.prepare)
app.add_typer(corpus_app, name="corpus")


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
    if isinstance(
        sys.stdout, io.TextIOWrapper
    ):  # Headlines come in every script, and JSON is UTF-8.
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")
    try:
        status = app(prog_name="headsmith", standalone_mode=False)
    except typer.TyperException as error:
        report(f"{brief(error.format_message(), 300)} (see --help)")
        status = BAD_INPUT
    except HeadsmithError as error:
        report(error.message)
        status = exit_code(error)
    except OSError as error:
        report(f"{error.filename or 'error'}: {error.strerror or error}")
        os._exit(FAILED)  # Python's own exit would try a failed write again.
    if any_abandoned():
        sys.stdout.flush()
        os._exit(status or 0)
    sys.exit(status)
