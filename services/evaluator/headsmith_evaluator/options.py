"""What an operator can set. Importing this needs no extra, so the command line can show it."""

from dataclasses import dataclass, field

from headsmith_shared.events.kafka import MAX_EVENT_BYTES, KafkaOptions


@dataclass(frozen=True)
class EvaluatorOptions:
    database: str = field(repr=False)  # A file, or a URL that may hold a password.
    kafka: KafkaOptions | None = None
    group: str = "headsmith-evaluator"
    text_retention_days: float = 90
    max_event_bytes: int = MAX_EVENT_BYTES


@dataclass(frozen=True)
class Margins:
    """How much worse a retrained model may be, in points."""

    rouge_margin: float = 2
    warning_margin: float = 5
