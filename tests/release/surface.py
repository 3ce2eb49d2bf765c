"""What programs can be written against: flags, recipe keys, error reasons and Python names.

Each part is a flat table, so a later release keeps its promises if it has every row. The
recorder keeps only the rows that the release's docs show: see manual.py.
"""

import inspect
import pkgutil
import re
from importlib import import_module
from importlib.resources import files
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from typing import Literal, get_args, get_origin

from google.protobuf.message import Message
from typer.main import get_command

import headsmith_cli
from headsmith_cli.main import app
from headsmith_shared.errors import HeadsmithError, Reason
from tests.release.command import json_lines

# As docs/cms-developers.md names them. A module's `__all__` is public, as is all of `headsmith.v1`.
PUBLIC_MODULES = ("headsmith_shared.client", "headsmith_trainer", "headsmith_workflows")
GENERATED_PACKAGE = "headsmith.v1"

CHECKOUT = Path(headsmith_cli.__file__).parents[2]


def flags():
    table = {}
    for path, command in _commands():
        table[path] = "command"
        for name, parameter in _as_typed(command):
            table |= _described(f"{path} {name}", parameter)
    return table


def recipes():
    [estimate] = json_lines("train", "tiny", "--dry-run")
    names = sorted(each.stem for each in files("headsmith_trainer").glob("recipes/*.toml"))
    return {"names": dict.fromkeys(names, True), "keys": dict.fromkeys(estimate["recipe"], True)}


def errors():
    raised = [HeadsmithError(reason, "a message") for reason in Reason]
    return {str(each.reason): f"{each.code}: {each.message}" for each in raised}


def python_names():
    table = dict.fromkeys(_generated_names(), "generated")
    for name, value in _public_objects():
        table[name] = _kind_of(value)
        for position, each in enumerate(_parameters(value), 1):
            if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD):
                table[f"{name}(${position})"] = each.name
            if each.kind in (each.KEYWORD_ONLY, each.POSITIONAL_OR_KEYWORD):
                table[f"{name}({each.name}=)"] = "keyword"
            if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
                table[f"{name}({'*' if each.kind == each.VAR_POSITIONAL else '**'})"] = "any"
    return table


def required_arguments():
    """Of each command and function. Unlike the other tables, its lists may only shrink."""
    table = {
        path: [name for name, each in _as_typed(command) if each.required]
        for path, command in _commands()
    }
    for name, value in _public_objects():
        table[name] = [
            each.name
            for each in _parameters(value)
            if each.default is each.empty
            and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
        ]
    return table


def _commands(path="headsmith", command=None):
    yield path, (command := command or get_command(app))
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from _commands(f"{path} {name}", subcommand)


def _as_typed(command):
    """Its parameters under each of their flags, or as $1, $2 and so on."""
    positions = count(1)
    for each in command.params:
        if each.param_type_name == "argument":
            yield f"${next(positions)}", each
        else:
            yield from ((flag, each) for flag in (*each.opts, *each.secondary_opts))


def _described(name, parameter):
    kind, choices = parameter.type_descriptor.annotation, ()
    if get_origin(kind) is Literal:
        kind, choices = str, get_args(kind)
    text = str(kind) if get_args(kind) else kind.__name__
    text = re.sub(r"[\w.]*Path", "str", text)  # On a command line they are the same.
    row = f"{text}, {parameter.envvar}" if parameter.envvar else text
    return {name: row} | {f"{name}={each}": "choice" for each in choices}


def _generated_names():
    for found in pkgutil.iter_modules(import_module(GENERATED_PACKAGE).__path__):
        module = import_module(f"{GENERATED_PACKAGE}.{found.name}")
        for name, value in vars(module).items():
            if not (name.startswith(("_", "GRPC_")) or inspect.ismodule(value)):
                yield f"{module.__name__}.{name}"


def _public_objects():
    for module in map(import_module, filter(_is_in_checkout, PUBLIC_MODULES)):
        for name in getattr(module, "__all__", ()):
            yield (path := f"{module.__name__}.{name}"), (value := getattr(module, name))
            if inspect.isclass(value) and not issubclass(value, Message):
                yield from ((f"{path}.{each}", member) for each, member in _members(value))


def _is_in_checkout(module):
    """An older release lacks some modules, and must not borrow the installed ones."""
    spec = find_spec(module)
    return bool(spec and spec.origin) and Path(spec.origin).is_relative_to(CHECKOUT)


def _members(cls):
    """The fields, methods and properties that Headsmith's own classes give it."""
    for base in (each for each in cls.__mro__ if each.__module__.startswith("headsmith")):
        for name in (*inspect.get_annotations(base), *vars(base)):
            if not name.startswith("_") or name in ("__enter__", "__aenter__", "__iter__"):
                yield name, getattr(cls, name, None)


def _kind_of(value):
    if inspect.isclass(value):
        return "class"
    if inspect.iscoroutinefunction(value):
        return "async function"
    return "function" if inspect.isroutine(value) else "attribute"


def _parameters(value):
    if _kind_of(value) == "attribute":
        return []
    try:
        parameters = inspect.signature(value).parameters.values()
    except ValueError:  # Written in C, as a message or a plain exception is.
        return []
    return [each for each in parameters if each.name != "self"]
