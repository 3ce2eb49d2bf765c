"""Reaching an evaluator, whether running or only a database, and sending it files of events."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from google.protobuf.message import Message

from headsmith.v1 import evaluator_pb2 as pb
from headsmith_cli.flags import Remote
from headsmith_cli.terminal import report
from headsmith_cli.views.progress import Bar
from headsmith_evaluator.evaluator import Evaluator
from headsmith_evaluator.ingest.exports import ExportOptions
from headsmith_evaluator.ingest.files import read_events
from headsmith_evaluator.options import EvaluatorOptions
from headsmith_shared.errors import HeadsmithError, unreadable
from headsmith_shared.events.sinks import EvaluatorSink, SerialisedEvent, Sink, batches
from headsmith_shared.rpc.evaluator_client import EvaluatorClient

_FAULTS_SHOWN = 20
_TIMEOUT_SECONDS = 600  # A report waits for the backlog of events.

EvaluatorCall = Callable[[Message], Any]


@contextmanager
def open_evaluator(
    target: Remote | str, bar: Bar, *, create: bool = False
) -> Iterator[EvaluatorCall]:
    if isinstance(target, Remote):
        connection = target.connection("an evaluator", _TIMEOUT_SECONDS)
        with closing(EvaluatorClient(connection)) as client:
            yield client.call
        return
    if not (create or "://" in target or Path(target).expanduser().exists()):
        advice = "`headsmith up` and `headsmith events send` make one; --database names another"
        raise unreadable(target, f"there is no such database. {advice}")
    with closing(Evaluator(EvaluatorOptions(target))) as evaluator:
        evaluator.on_progress = lambda done, total: bar.show("Analysing events", done, total)
        yield evaluator.call


@dataclass
class EventSender:
    options: ExportOptions
    events: int = 0
    faults: int = 0

    def send(self, paths: Sequence[str], sink: Sink, bar: Bar) -> None:
        for batch in batches(self._serialised_events(paths)):
            sink.send(batch)
            self.events += len(batch)
            bar.show("Sending events", self.events)
        if self.faults > _FAULTS_SHOWN:
            report(f"and {self.faults - _FAULTS_SHOWN:,} more faults")

    @contextmanager
    def alone(self, paths: Sequence[str], bar: Bar) -> Iterator[EvaluatorCall]:
        """An evaluator that has these files' events and no others."""
        with (
            tempfile.TemporaryDirectory() as scratch,
            open_evaluator(f"{scratch}/events.db", bar, create=True) as call,
        ):
            self.send(paths, EvaluatorSink(call), bar)
            yield call

    def _serialised_events(self, paths: Sequence[str]) -> Iterator[SerialisedEvent]:
        for path in paths:
            try:
                for place, event, fault in read_events(path, self.options, report):
                    if fault:
                        self._fault(f"{place}: {fault}")
                    if event:
                        yield event
            except HeadsmithError as error:
                self._fault(error.message)

    def _fault(self, message: str) -> None:
        self.faults += 1
        if self.faults <= _FAULTS_SHOWN:
            report(message)


def pages(call: EvaluatorCall, request: Any) -> Iterator[Any]:
    while True:
        yield (response := call(request))
        if not response.next_page_token:
            return
        request.page_token = response.next_page_token


def all_feedback(call: EvaluatorCall, wanted: pb.Filter) -> Iterator[pb.Feedback]:
    for page in pages(call, pb.ExportFeedbackRequest(filter=wanted)):
        yield from page.feedback
