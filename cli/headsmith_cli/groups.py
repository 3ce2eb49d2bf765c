"""Groups of flags, which are declared once as a dataclass and shared by several commands.

Typer reads a command's options from its signature. `flattened` gives it a signature that lists the
fields of each such dataclass, and rebuilds the dataclasses when the command is called. In --help,
a flag goes under its dataclass's `heading`, unless it names another as its `rich_help_panel`.
"""

from collections.abc import Callable
from copy import copy
from dataclasses import is_dataclass
from functools import cache, wraps
from inspect import Parameter, Signature, signature
from typing import Annotated, Any, TypeVar, get_args

from headsmith_cli.settings import Config

Options = TypeVar("Options")


def flattened(command: Callable[..., None]) -> Callable[..., None]:
    """Expand the command's dataclass parameters into flags, and add --config."""
    own = signature(command).parameters
    groups = {
        name: _flags_of(each.annotation)
        for name, each in own.items()
        if isinstance(each.annotation, type) and is_dataclass(each.annotation)
    }

    @wraps(command)
    def run(config: Config, **values: Any) -> None:
        for name, fields in groups.items():
            values[name] = own[name].annotation(**{field: values.pop(field) for field in fields})
        command(**values)

    parameters = [each for name, each in own.items() if name not in groups]
    parameters += [each for fields in groups.values() for each in fields.values()]
    parameters.append(Parameter("config", Parameter.KEYWORD_ONLY, default=None, annotation=Config))
    for each in parameters:
        for option in getattr(each.annotation, "__metadata__", ()):
            option.case_sensitive = False  # For a flag that takes one of several words.
    keywords = [each.replace(kind=Parameter.KEYWORD_ONLY) for each in parameters]
    run.__signature__ = Signature(keywords)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run


@cache
def _flags_of(group: Any) -> dict[str, Parameter]:
    flags = {}
    for name, field in signature(group).parameters.items():
        kind, option = get_args(field.annotation)
        option = copy(option)  # Other groups may have the same option, under other headings.
        option.rich_help_panel = option.rich_help_panel or group.heading
        flags[name] = field.replace(annotation=Annotated[kind, option])
    return flags


def options_from(flags: object, kind: Callable[..., Options], **others: Any) -> Options:
    """Build a service's options from the flags that have the same names, and from `others`."""
    names = signature(kind).parameters
    return kind(**{name: value for name, value in vars(flags).items() if name in names} | others)
