"""Where a generator's events go. An install without the generator's libraries can import this."""

from dataclasses import dataclass, field

from headsmith_generator.options import PublishOptions
from headsmith_shared.events.outbox import SinkIdentity
from headsmith_shared.events.sinks import Sink


@dataclass(frozen=True)
class Destination:
    """Where a generator sends its events, and what they hold."""

    sink: Sink
    options: PublishOptions
    identity: SinkIdentity = field(default_factory=SinkIdentity)
