"""The evaluator's settings. This imports no optional dependency, so that --help can show them."""

from dataclasses import dataclass, field
from pathlib import Path

from headsmith_shared.events.kafka import MAX_EVENT_BYTES, KafkaOptions


@dataclass(frozen=True)
class EvaluatorOptions:
    """Where the evaluator stores events, where it consumes them from, and its limits."""

    database: str = field(repr=False)  # A file, or a URL that may hold a password.
    kafka: KafkaOptions | None = None
    group: str = "headsmith-evaluator"
    text_retention_days: float = 90
    max_event_bytes: int = MAX_EVENT_BYTES
    store: str | None = field(default=None, repr=False)  # The model store.
    event_folder: Path | None = None  # The generators' outbox, from which a deletion erases.


@dataclass(frozen=True)
class Margins:
    """The losses, in points, that the gate must rule out before a retrained model passes."""

    rouge_margin: float = 2
    warning_margin: float = 5
