"""What --help shows first, and how it groups the rest."""

import re
import shlex

import pytest
import typer
from typer.testing import CliRunner

from headsmith_cli.main import app
from headsmith_shared.model_store.locate import DEFAULT_MODEL
from headsmith_trainer.recipes.loader import load_recipe

MOST_IN_A_SECTION = 14


def commands_under(command, path=""):
    found = {path: command}
    for name, each in getattr(command, "commands", {}).items():
        found |= commands_under(each, f"{path} {name}".strip())
    return found


COMMANDS = commands_under(typer.main.get_command(app))


def help_of(path):
    result = CliRunner().invoke(app, [*path.split(), "--help"])
    assert result.exit_code == 0, result.output
    return result.output


def sections_of(path):
    """The first word of each entry, by heading."""
    sections = re.findall(r"^(\w.*):\n((?:  .*\n)+)", help_of(path), re.MULTILINE)
    return {heading: re.findall(r"^  (\S+)", rows, re.MULTILINE) for heading, rows in sections}


@pytest.mark.parametrize("path", COMMANDS)
def test_every_option_and_command_is_listed_once_in_a_short_section(path):
    command, sections = COMMANDS[path], sections_of(path)
    sections.pop("Arguments", None)
    options = [each.opts[0] for each in command.params if each.param_type_name == "option"]
    expected = [*options, "--help", *getattr(command, "commands", {})]
    assert sorted(name for names in sections.values() for name in names) == sorted(expected)
    for heading, names in sections.items():
        assert len(names) <= MOST_IN_A_SECTION, f"Move some of {heading!r} under another Heading"


def test_what_most_people_need_comes_first():
    assert next(iter(sections_of("").values())) == ["suggest", "check", "up"]
    _, first, *_ = sections_of("suggest").values()
    assert {"--instructions", "--count", "--max-chars", "--slot", "--style"} <= set(first)


@pytest.mark.parametrize("path", COMMANDS)
def test_every_option_says_what_it_does(path):
    for each in COMMANDS[path].params:
        assert each.help.endswith("."), each.name
        assert not each.help.startswith("Default"), each.name


@pytest.mark.parametrize("path", COMMANDS)
def test_no_help_puts_a_weaker_model_in_the_defaults_place(path):
    assert not re.search(r"flan|gpt2|SmolLM2", help_of(path))


def test_the_example_of_training_starts_from_the_default_model():
    recipe, *changes = shlex.split(COMMANDS["train"].help.partition("headsmith train")[2])
    assert load_recipe(recipe, changes).model == DEFAULT_MODEL
