"""The headings of --help, and the pages that list options and commands under them.

Typer draws a `rich_help_panel` only with Rich, which is slow to import. These pages are plain text.
"""

from enum import StrEnum
from typing import Any

from typer.core import TyperCommand, TyperGroup

_WHOLE_SENTENCE = 200  # Characters. Typer would cut a command's summary at the end of the line.


class Heading(StrEnum):
    """The sections of a help page, in the order in which they are shown."""

    ARGUMENTS = "Arguments"
    COMMANDS = "Commands"
    MEASURING = "Measuring quality"
    LEARNING = "Learning from your archive and editors"
    OPERATING = "Running the services"
    MAIN = "Options"  # What most people need.
    RULES = "Rules for a headline"
    SCORING = "What is scored, and how"
    RANGES = "What is tuned"
    FILTERS = "Which articles are kept"
    SPLITS = "Validation and test sets"
    DATA = "What is learnt from"
    TRAINING = "Training"
    GATE = "The gate"
    WORK = "Where the work is done"
    PERIOD = "Brand and dates"
    TABLES = "Reading a table of A/B outcomes"
    NETWORK = "Network and security"
    MODELS = "Models and hardware"
    WRITER = "Having another server write"
    GENERATOR = "Asking a running generator"
    EVALUATOR = "Reaching a running evaluator"
    EVENTS = "Events"
    KAFKA = "Kafka"
    LIMITS = "Capacity and limits"
    SEARCH = "Beam search"
    SAMPLING = "Sampling"
    READING = "Reading files"


Sections = dict[Heading, list[tuple[str, str]]]


class CommandWithHeadings(TyperCommand):
    """A command whose help lists its options under their headings."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        _write(_parameters(self, ctx), formatter)


class GroupWithHeadings(TyperGroup):
    """A group whose help lists its commands under their headings."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections = _parameters(self, ctx)
        for name, command in self.commands.items():
            row = (name, command.get_short_help_str(_WHOLE_SENTENCE))
            sections.setdefault(_heading_of(command, Heading.COMMANDS), []).append(row)
        _write(sections, formatter)


def _parameters(command: TyperCommand | TyperGroup, context: Any) -> Sections:
    sections: Sections = {}
    for each in command.get_params(context):
        usual = Heading.ARGUMENTS if each.param_type_name == "argument" else Heading.MAIN
        if row := each.get_help_record(context):
            sections.setdefault(_heading_of(each, usual), []).append(row)
    return sections


def _heading_of(entry: object, usual: Heading) -> Heading:
    panel = getattr(entry, "rich_help_panel", None)
    return panel if isinstance(panel, Heading) else usual


def _write(sections: Sections, formatter: Any) -> None:
    for heading in Heading:
        if heading in sections:
            with formatter.section(heading):
                formatter.write_dl(sections[heading])
