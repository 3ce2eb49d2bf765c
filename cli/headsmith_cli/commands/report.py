"""`headsmith report`."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Annotated, Any

import typer
from google.protobuf.message import Message
from typer import Argument, Option

from headsmith.v1 import evaluator_pb2 as pb
from headsmith_cli.event_flags import EvaluatorFlags, ExportFlags, FilterFlags, PickSlot
from headsmith_cli.flags import AsJson
from headsmith_cli.terminal import BAD_INPUT
from headsmith_shared.errors import invalid_setting, needing_extra

if TYPE_CHECKING:
    from headsmith_workflows.evaluator_calls import EvaluatorCall

Files = Annotated[
    list[str] | None,
    Argument(metavar="[FILE]...", help="Analyse these alone, as `events send` reads them."),
]


def picks(
    context: typer.Context,
    store: EvaluatorFlags,
    wanted: FilterFlags,
    files: Files = None,
    slot: PickSlot = "",
    as_json: AsJson = False,
) -> None:
    """Show what editors did with the suggestions.

    Example: headsmith report picks --since 2026-01-01
    """
    request = pb.GetPickReportRequest(filter=wanted.message(slot))
    with _first_response(context, store, files, ExportFlags(), request) as (_, response):
        from headsmith_cli.views.document import show
        from headsmith_evaluator.picks.document import picks_document
        from headsmith_shared.rpc.wire import to_json

        if as_json:
            print(to_json(response))
        else:
            show(picks_document(response))


def tests(
    context: typer.Context,
    store: EvaluatorFlags,
    wanted: FilterFlags,
    export: ExportFlags,
    files: Files = None,
    slot: Annotated[str, Option(metavar="NAME", help="Pool only this slot's lifts.")] = "",
    test: Annotated[str | None, Option(metavar="ID", help="Show only this test.")] = None,
    article: Annotated[str, Option(metavar="ID", help="List only this article's tests.")] = "",
    summary: Annotated[
        bool,
        Option(
            "--summary",
            help="Show only the totals, and how suggestions did against people's headlines.",
        ),
    ] = False,
    as_json: Annotated[bool, Option("--json", help="Print one test a line.")] = False,
) -> None:
    """Show which headlines won their A/B tests, and whether suggestions beat people's.

    Example: headsmith report tests outcomes.csv --json
    """
    if article and summary:
        raise invalid_setting("--summary covers a brand's or a period's tests, not one --article")
    request = pb.GetTestSummaryRequest(filter=wanted.message(slot))
    with _first_response(context, store, files, export, request) as (call, totals):
        from headsmith_cli.views.ab_tests import show_test
        from headsmith_cli.views.document import show
        from headsmith_evaluator.ab.document import summary_document
        from headsmith_shared.rpc.wire import to_json
        from headsmith_workflows.evaluator_calls import pages

        if test is not None:
            one = pb.GetTestRequest(test_id=test, brand=wanted.brand or None)
            reports = iter([call(one).test])
        else:
            listing = pb.ListTestsRequest(filter=request.filter, article_id=article)
            reports = (each for page in pages(call, listing) for each in page.tests)
        if not summary:
            for each in reports:
                if as_json:
                    print(to_json(each))
                else:
                    show_test(each)
        if summary and as_json:
            print(to_json(totals))
        elif not as_json and test is None and not article:
            show(summary_document(totals))


def lessons(
    context: typer.Context,
    store: EvaluatorFlags,
    wanted: FilterFlags,
    export: ExportFlags,
    files: Files = None,
    as_json: AsJson = False,
) -> None:
    """Show what all the A/B tests together say of numbers, quotes, questions, names and length.

    Example: headsmith report lessons --brand metro
    """
    request = pb.GetLessonsRequest(filter=wanted.message())
    with _first_response(context, store, files, export, request) as (_, response):
        from headsmith_cli.views.document import show
        from headsmith_evaluator.lessons.document import lessons_document
        from headsmith_shared.rpc.wire import to_json

        if as_json:
            print(to_json(response))
        else:
            show(lessons_document(response))


@contextmanager
def _first_response(
    context: typer.Context,
    store: EvaluatorFlags,
    files: list[str] | None,
    export: ExportFlags,
    request: Message,
) -> Iterator[tuple["EvaluatorCall", Any]]:
    """Open the evaluator, and yield it with its answer to `request`.

    The first request waits for the analysis, so only that one gets a progress bar.
    """
    with needing_extra("evaluator"):
        from headsmith_cli.tasks.events import EventSender
        from headsmith_cli.views.progress import Bar
        from headsmith_workflows.evaluator_calls import open_evaluator

    sender, bar = EventSender(export.options()), Bar()
    with ExitStack() as stack:
        with bar:
            if files:
                call = stack.enter_context(sender.temporary_evaluator(files, bar))
            else:
                call = stack.enter_context(open_evaluator(store.target(context), bar.show))
            response = call(request)
        if sender.faults.count and not sender.events:
            raise typer.Exit(BAD_INPUT)
        yield call, response
    if sender.faults.count:
        raise typer.Exit(BAD_INPUT)
