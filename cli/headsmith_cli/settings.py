"""Every option comes from its flag, else from HEADSMITH_<NAME>, else from a TOML file.

In the file, a top-level key serves every command that has that option, and a table such as
[serve.generator] serves one.
"""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperOption

from headsmith_cli.headings import CommandWithHeadings
from headsmith_shared.errors import invalid_setting
from headsmith_shared.storage.files import read_toml
from headsmith_shared.storage.home import home

ON_THE_COMMAND_LINE = 3
_RANKS = {"COMMANDLINE": ON_THE_COMMAND_LINE, "ENVIRONMENT": 2, "DEFAULT_MAP": 1}


class ConfigurableCommand(CommandWithHeadings):
    """A command each of whose options can also be set by a HEADSMITH_* variable."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for key, option in _options(self).items():
            option.envvar = f"HEADSMITH_{key.upper()}"
            option.show_envvar = False


def _read_config(context: typer.Context, given: Path | None) -> None:
    path = given or home() / "config.toml"
    if given is None and not path.exists():
        return
    table = read_toml(path)
    _check_keys(path, table, context.find_root().command, prefix="")

    tables = [table]
    for name in context.command_path.split()[1:]:
        tables.append(tables[-1].get(name, {}))
    values = {key.replace("-", "_"): value for each in tables for key, value in each.items()}
    context.default_map = {
        str(option.name): _as_typed(values[key], option)
        for key, option in _options(context.command).items()
        if key in values
    }


# Eager, so that the file is read before any other option looks for its default.
Config = Annotated[
    Path | None,
    typer.Option(
        is_eager=True,
        callback=_read_config,
        metavar="FILE",
        help="TOML file of options. Default: $HEADSMITH_HOME/config.toml. Any option can also be "
        "set as a variable, such as HEADSMITH_MODEL.",
    ),
]


def source_rank(context: typer.Context, name: str) -> int:
    """Return an option's precedence: 3 from a flag, 2 from a variable, 1 from the file, else 0."""
    source = context.get_parameter_source(name)
    return _RANKS.get(source.name, 0) if source else 0


def highest_precedence(context: typer.Context, *names: str) -> str | None:
    """Return which of these alternative options is set with the highest precedence, if any.

    Of equals, the first wins. A config file may hold all of them, for different commands, but two
    on one command line are an error.
    """
    typed = [name for name in names if source_rank(context, name) == ON_THE_COMMAND_LINE]
    if len(typed) > 1:
        raise invalid_setting(f"give --{typed[0]} or --{typed[1]}, not both")
    name = max(names, key=lambda each: source_rank(context, each))
    return name if source_rank(context, name) else None


def _as_typed(value: object, option: TyperOption) -> object:
    """Convert a TOML value to what would be typed as a flag, so that it is checked the same way."""
    if option.multiple:
        return [str(each) for each in (value if isinstance(value, list) else [value])]
    return value if option.is_flag else str(value)


def _options(command: Any) -> dict[str, TyperOption]:
    """Return a command's options by their long names, with underscores for hyphens."""
    options = [each for each in command.params if isinstance(each, TyperOption)]
    return {max(each.opts, key=len).lstrip("-").replace("-", "_"): each for each in options}


def _keys(command: Any) -> set[str]:
    return set(_options(command)).union(*map(_keys, getattr(command, "commands", {}).values()))


def _check_keys(path: Path, table: dict[str, Any], command: Any, prefix: str) -> None:
    subcommands = getattr(command, "commands", {})
    for key, value in table.items():
        if isinstance(value, dict) and key in subcommands:
            _check_keys(path, value, subcommands[key], f"{prefix}{key}.")
        elif isinstance(value, dict) or key.replace("-", "_") not in _keys(command):
            raise invalid_setting(f"{path}: {prefix}{key} is not a command or an option")
