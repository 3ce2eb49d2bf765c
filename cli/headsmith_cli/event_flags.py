"""Options of the commands that send events and report on them."""

from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, ClassVar

from typer import Context, Option

from headsmith.v1 import events_pb2
from headsmith.v1.evaluator_pb2 import Filter
from headsmith_cli.flags import TrustedAuthorities, first_token
from headsmith_cli.headings import Heading
from headsmith_cli.reading_flags import DateOrder
from headsmith_cli.server_flags import Database
from headsmith_cli.settings import highest_precedence
from headsmith_shared.errors import invalid_setting, shorten
from headsmith_workflows.options import EvaluatorAddress

if TYPE_CHECKING:
    from headsmith_evaluator.ingest.exports import ExportOptions


@dataclass(frozen=True)
class EvaluatorFlags:
    """The flags that name an evaluator: a running service, or its database."""

    heading: ClassVar = Heading.EVALUATOR

    database: Database = None
    evaluator: Annotated[
        str | None,
        Option(
            metavar="HOST:PORT",
            help="Ask this running evaluator, and open no database.",
            rich_help_panel=Heading.MAIN,
        ),
    ] = None
    token: Annotated[
        str | None, Option(help="The evaluator's bearer token. Prefer HEADSMITH_TOKEN.")
    ] = None
    tls: Annotated[bool, Option("--tls", help="Reach the evaluator over TLS.")] = False
    tls_ca: TrustedAuthorities = None

    def target(self, context: Context) -> EvaluatorAddress:
        if not self.evaluator or highest_precedence(context, "evaluator", "database") == "database":
            return EvaluatorAddress(self.database)
        token = first_token(self.token)
        return EvaluatorAddress(None, self.evaluator, token, self.tls, self.tls_ca)


class Assigned(StrEnum):
    """What an A/B system assigns to an arm."""

    IMPRESSION = "impression"
    READER = "reader"


class Decider(StrEnum):
    """What a test is decided on."""

    CLICKS = "clicks"
    ENGAGED_CLICKS = "engaged-clicks"


AssignmentFlag = Annotated[
    Assigned | None,
    Option(
        case_sensitive=False,
        help="What is assigned to an arm at random. A test that never says is taken to assign "
        "readers, which needs more traffic.",
    ),
]
MetricFlag = Annotated[
    Decider | None, Option(case_sensitive=False, help="What a test is decided on.")
]


def design_of(
    assignment: Assigned | None, metric: Decider | None
) -> tuple[events_pb2.Assignment.ValueType, events_pb2.Metric.ValueType]:
    return (
        events_pb2.Assignment.Value(
            f"ASSIGNMENT_{assignment.name if assignment else 'UNSPECIFIED'}"
        ),
        events_pb2.Metric.Value(f"METRIC_{metric.name if metric else 'UNSPECIFIED'}"),
    )


@dataclass(frozen=True)
class ExportFlags:
    """The flags that say how to read a table of A/B outcomes."""

    heading: ClassVar = Heading.TABLES

    column: Annotated[
        list[str] | None,
        Option(metavar="FIELD=NAME", help="A table's name for a field, as in clicks=Taps."),
    ] = None
    running_totals: Annotated[
        bool, Option("--running-totals", help="A table's dated rows are cumulative.")
    ] = False
    adaptive: Annotated[
        bool, Option("--adaptive", help="A table's tests moved traffic by their results.")
    ] = False
    date_order: DateOrder = None
    where: Annotated[
        list[str] | None,
        Option(
            metavar="COLUMN=VALUE",
            help="Read only the rows that have this value. Repeat a column to allow several.",
        ),
    ] = None
    test_id: Annotated[
        str, Option(metavar="ID", help="Name the test, if the table has no column for it.")
    ] = ""
    assignment: AssignmentFlag = None
    metric: MetricFlag = None

    def options(self, brand: str = "") -> "ExportOptions":
        from headsmith_evaluator.ingest.export_cells import FIELDS
        from headsmith_evaluator.ingest.exports import ExportOptions

        columns = {}
        for typed in self.column or ():
            field, _, columns[field] = typed.partition("=")
            if field not in FIELDS or not columns[field]:
                raise invalid_setting(
                    f"--column is FIELD=NAME, unlike {shorten(typed, 60)!r}. "
                    f"The fields are {', '.join(FIELDS)}"
                )
        where, spellings = dict[str, list[str]](), dict[str, str]()
        for typed in self.where or ():
            name, _, value = typed.partition("=")
            if not (name and value):
                raise invalid_setting(f"--where is COLUMN=VALUE, unlike {shorten(typed, 60)!r}")
            where.setdefault(spellings.setdefault(name.casefold(), name), []).append(value)
        reading = (columns, self.running_totals, self.adaptive, brand, self.date_order, where)
        return ExportOptions(*reading, self.test_id, *design_of(self.assignment, self.metric))


@dataclass(frozen=True)
class FilterFlags:
    """The flags that limit a report or an export to a brand and a range of days."""

    heading: ClassVar = Heading.PERIOD

    brand: Annotated[str, Option(metavar="NAME", help="Cover only this brand.")] = ""
    since: Annotated[str, Option(metavar="YYYY-MM-DD", help="Start on this day, in UTC.")] = ""
    until: Annotated[str, Option(metavar="YYYY-MM-DD", help="End with this day, in UTC.")] = ""

    def message(self, slot: str = "") -> Filter:
        return Filter(brand=self.brand, since=self.since, until=self.until, slot=slot)


PickSlot = Annotated[str, Option(metavar="NAME", help="Cover only the picks for this slot.")]
