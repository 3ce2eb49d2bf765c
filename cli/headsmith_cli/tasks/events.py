"""Sends files of events to Kafka or to an evaluator."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from headsmith_cli.terminal import report
from headsmith_cli.views.progress import Bar
from headsmith_evaluator.ingest.exports import ExportOptions
from headsmith_evaluator.ingest.files import read_events
from headsmith_evaluator.ingest.validation import ids_in
from headsmith_shared.errors import HeadsmithError
from headsmith_shared.events.sinks import EvaluatorSink, SerialisedEvent, Sink, batches
from headsmith_trainer.corpus.sources import FaultLog
from headsmith_workflows.evaluator_calls import EvaluatorCall, open_evaluator
from headsmith_workflows.options import EvaluatorAddress


class EventSender:
    """Reads files of events and sends them to a sink, counting the events and the faults."""

    def __init__(self, options: ExportOptions) -> None:
        self._options, self.events = options, 0
        self.faults = FaultLog(report, 20, "and {:,} more faults")

    def send(self, paths: Sequence[str], sink: Sink, bar: Bar) -> None:
        for batch in batches(self._read(paths)):
            refused = sink.send(batch)
            for event, cause in refused:
                self.faults.add(f"the event {ids_in(event.payload).event!r}: {cause}")
            self.events += len(batch) - len(refused)
            bar.show("Sending events", self.events)
        self.faults.summarise()

    @contextmanager
    def temporary_evaluator(self, paths: Sequence[str], bar: Bar) -> Iterator[EvaluatorCall]:
        """Yield an evaluator that holds these files' events and no others."""
        with (
            tempfile.TemporaryDirectory() as scratch,
            open_evaluator(EvaluatorAddress(f"{scratch}/events.db"), bar.show, create=True) as call,
        ):
            self.send(paths, EvaluatorSink(call), bar)
            yield call

    def _read(self, paths: Sequence[str]) -> Iterator[SerialisedEvent]:
        for path in paths:
            try:
                for place, event, fault in read_events(path, self._options, report):
                    if fault:
                        self.faults.add(f"{place}: {fault}")
                    if event:
                        yield event
            except HeadsmithError as error:
                self.faults.add(error.message)
