"""`headsmith events`."""

import json
from contextlib import AbstractContextManager, closing
from pathlib import Path
from typing import Annotated, Any
from uuid import uuid4

import typer
from typer import Argument, Option

from headsmith.v1 import evaluator_pb2 as pb
from headsmith.v1.events_pb2 import AbArm, AbTest, Event
from headsmith_cli.event_flags import (
    AssignmentFlag,
    EvaluatorFlags,
    ExportFlags,
    FilterFlags,
    MetricFlag,
    PickSlot,
    design_of,
)
from headsmith_cli.flags import AsJson
from headsmith_cli.server_flags import EventFolder, KafkaFlags, Store
from headsmith_cli.settings import highest_precedence
from headsmith_cli.terminal import BAD_INPUT, printable, report
from headsmith_shared.errors import invalid_setting, needing_extra, shorten

BrandOfId = Annotated[
    str | None,
    Option(metavar="NAME", help="Its brand, or '' for none. Default: the one that has this id."),
]


def send(
    context: typer.Context,
    files: Annotated[
        list[str],
        Argument(
            metavar="FILE...", help="JSON Lines of events, or a table of A/B outcomes. - is stdin."
        ),
    ],
    store: EvaluatorFlags,
    broker: KafkaFlags,
    export: ExportFlags,
    brand: Annotated[
        str, Option(metavar="NAME", help="Give this brand to a table's rows that have none.")
    ] = "",
    as_json: AsJson = False,
) -> None:
    """Send events to Kafka, to an evaluator or into its database. Sending twice is safe.

    Example: headsmith events send outcomes.csv --kafka 127.0.0.1:9092
    """
    with needing_extra("evaluator"):
        from headsmith_cli.tasks.events import EventSender
        from headsmith_cli.views.progress import Bar
        from headsmith_shared.events.sinks import EvaluatorSink, KafkaSink
        from headsmith_workflows.evaluator_calls import open_evaluator

    sender = EventSender(export.options(brand))
    kafka = None
    if highest_precedence(context, "kafka", "evaluator", "database") == "kafka":
        kafka = broker.options()
    results: dict[str, int] = {}
    with Bar() as bar:
        if kafka:
            with closing(KafkaSink(kafka)) as to_kafka:
                sender.send(files, to_kafka, bar)
        else:
            with open_evaluator(store.target(context), bar.show, create=True) as call:
                sender.send(files, sink := EvaluatorSink(call), bar)
            results = sink.results
    figures = {"sent": sender.events, **results, "faults": sender.faults.count}
    shown = {name: count for name, count in figures.items() if count or name == "sent"}
    words = (f"{count:,} {name.replace('_', ' ')}" for name, count in shown.items())
    print(json.dumps(figures) if as_json else "Events: " + ", ".join(words))
    raise typer.Exit(BAD_INPUT if sender.faults.count else 0)


def register(
    context: typer.Context,
    test_id: Annotated[str, Argument(metavar="TEST_ID", help="The test's id, as in its outcomes.")],
    store: EvaluatorFlags,
    arm: Annotated[
        list[str] | None, Option(metavar="ID[=HEADLINE]", help="Add an arm. Repeat it for each.")
    ] = None,
    share: Annotated[
        list[str] | None, Option(metavar="ID=SHARE", help="An arm's planned share, as a=90%.")
    ] = None,
    adaptive: Annotated[bool, Option("--adaptive", help="Traffic follows the results.")] = False,
    assignment: AssignmentFlag = None,
    metric: MetricFlag = None,
    article: Annotated[str, Option(metavar="ID", help="The article that it is for.")] = "",
    brand: BrandOfId = None,
) -> None:
    """Register an A/B test, or correct the plan of one that has run. It prints the test.

    Example: headsmith events register t9 --share a=90% --share b=10%
    """
    with needing_extra("evaluator"):
        from headsmith_cli.views.ab_tests import show_test
        from headsmith_cli.views.progress import Bar
        from headsmith_evaluator.ingest import export_cells
        from headsmith_evaluator.ingest.validation import BadEvent, RawEvent, read_event
        from headsmith_workflows.evaluator_calls import open_evaluator

    test = AbTest(test_id=test_id, adaptive=adaptive)
    test.assignment, test.metric = design_of(assignment, metric)
    arms = {
        name: AbArm(arm_id=name, headline=text)
        for name, _, text in (e.partition("=") for e in arm or ())
    }
    for typed in share or ():
        name, _, value = typed.rpartition("=")
        try:
            arms.setdefault(name, AbArm(arm_id=name)).planned_share = export_cells.share(value)
        except ValueError:
            raise invalid_setting(f"--share is ID=SHARE, unlike {shorten(typed, 60)!r}") from None
    test.arms.extend(arms.values())
    event = Event(id=str(uuid4()), article_id=article, brand=brand or "", ab_test=test)
    try:  # A slip of typing should not become a dead letter.
        read_event(RawEvent(event.SerializeToString(), 0))
    except BadEvent as error:
        raise invalid_setting(f"the test cannot be registered: {error}") from None
    with open_evaluator(store.target(context), Bar().show, create=bool(arm)) as call:
        if not arm:  # A mistyped id must not make a new test, or a new arm.
            stored = call(pb.GetTestRequest(test_id=test_id, brand=brand)).test
            if unknown := arms.keys() - {each.arm_id for each in stored.arms}:
                raise invalid_setting(f"the test has no arm {min(unknown)!r}: add it with --arm")
            event.brand = brand = stored.brand
            event.article_id = article or stored.article_id
        for refusal in call(pb.RecordRequest(events=[event])).set_aside:
            raise invalid_setting(f"the registration was set aside: {refusal.cause}")
        show_test(call(pb.GetTestRequest(test_id=test_id, brand=brand)).test)


def end(
    context: typer.Context,
    test_id: Annotated[str, Argument(metavar="TEST_ID", help="The test's id, as in its outcomes.")],
    store: EvaluatorFlags,
    arm: Annotated[str, Option(metavar="ID", help="The arm to keep. Default: the leader.")] = "",
    brand: BrandOfId = None,
    as_json: AsJson = False,
) -> None:
    """Stop an A/B test and record the choice. Its weights then give that arm all the traffic.

    Example: headsmith events end t9
    """
    with _evaluator(context, store) as call:
        kept = call(pb.EndTestRequest(test_id=test_id, brand=brand, arm_id=arm))
    figures = json.dumps({"arm_id": kept.arm_id, "headline": kept.headline}, ensure_ascii=False)
    ending = f": {kept.headline}" if kept.headline else "."
    print(figures if as_json else printable(f"Ended with arm {kept.arm_id}{ending}"))


def list_(
    context: typer.Context,
    store: EvaluatorFlags,
    as_json: Annotated[
        bool, Option("--json", help="Print one event a line, with its payload.")
    ] = False,
) -> None:
    """List the events that were set aside, with their causes.

    Example: headsmith events list --json
    """
    with _evaluator(context, store) as call:
        from headsmith_shared.rpc.wire import to_json
        from headsmith_workflows.evaluator_calls import pages

        listed = 0
        for page in pages(call, pb.ListSetAsideRequest(whole_payloads=True)):
            listed += len(page.events)
            for each in page.events:
                when = f"{each.time.ToDatetime():%Y-%m-%d %H:%M}"
                line = f"{each.number:>6}  {when}  {each.source}  {each.article_id}  {each.cause}"
                print(to_json(each) if as_json else printable(line))
    if not listed:
        report("no event is set aside")


def export(
    context: typer.Context, store: EvaluatorFlags, wanted: FilterFlags, slot: PickSlot = ""
) -> None:
    """Print what a model can learn from picks and decided tests, as JSON Lines.

    Example: headsmith events export --since 2026-01-01 > feedback.jsonl
    """
    with _evaluator(context, store) as call:
        from headsmith_trainer.data.preferences import line_of
        from headsmith_workflows.evaluator_calls import all_feedback

        for each in all_feedback(call, wanted.message(slot)):
            print(line_of(each))


def replay(
    context: typer.Context,
    store: EvaluatorFlags,
    numbers: Annotated[
        list[int] | None,
        Argument(
            metavar="[NUMBER]...",
            min=1,
            max=2**63 - 1,
            help="The events' numbers, from `events list`. Default: all.",
        ),
    ] = None,
    discard: Annotated[bool, Option("--discard", help="Erase those that fail again.")] = False,
    as_json: AsJson = False,
) -> None:
    """Try set-aside events again.

    Example: headsmith events replay 17 18
    """
    with _evaluator(context, store) as call:
        done = call(pb.ReplaySetAsideRequest(numbers=numbers, discard=discard))
    fate = "discarded" if discard else "still set aside"
    figures = json.dumps({"cleared": done.cleared, "failed": done.failed})
    print(figures if as_json else f"Events: {done.cleared:,} cleared, {done.failed:,} {fate}")


def delete(
    context: typer.Context,
    article_id: Annotated[str, Argument(metavar="ARTICLE_ID", help="The CMS's id for it.")],
    source: EvaluatorFlags,
    brand: BrandOfId = None,
    store: Store = None,
    event_folder: EventFolder = None,
    as_json: AsJson = False,
) -> None:
    """Erase all that is stored of an article, and refuse its later events. There is no undoing it.

    Example: headsmith events delete story-17
    """
    with _evaluator(context, source, store, event_folder) as call:
        done = call(pb.DeleteArticleRequest(article_id=article_id, brand=brand))
    if done.note:
        report(done.note)
    figures = json.dumps({"events": done.events, "set_aside": done.set_aside})
    words = f"Events erased: {done.events:,} stored, {done.set_aside:,} set aside"
    print(figures if as_json else words)


def _evaluator(
    context: typer.Context,
    source: EvaluatorFlags,
    store: str | None = None,
    event_folder: Path | None = None,
) -> AbstractContextManager[Any]:
    with needing_extra("evaluator"):
        from headsmith_cli.views.progress import Bar
        from headsmith_workflows.evaluator_calls import open_evaluator

    return open_evaluator(
        source.target(context), Bar().show, store=store, event_folder=event_folder
    )
