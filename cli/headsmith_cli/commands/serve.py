"""`headsmith serve` and `headsmith up`."""

from pathlib import Path
from typing import Annotated

from typer import Context, Option

from headsmith_cli.flags import ModelFlags
from headsmith_cli.headings import Heading
from headsmith_cli.server_flags import (
    CapacityFlags,
    DatabaseFlags,
    EventFolder,
    HttpPort,
    KafkaFlags,
    ListenFlags,
    Port,
    PublishFlags,
    Store,
    StoreWatchFlags,
)
from headsmith_shared.errors import invalid_setting, needing_extra

PeerToken = Annotated[
    str | None,
    Option(
        help="The other service's bearer token. Default: this server's first bare one.",
        rich_help_panel=Heading.NETWORK,
    ),
]
PeerAuthorities = Annotated[
    Path | None,
    Option(
        help="Reach the other service over TLS, and trust the authorities in this PEM file.",
        rich_help_panel=Heading.NETWORK,
    ),
]


def generator(
    context: Context,
    local: ModelFlags,
    watch: StoreWatchFlags,
    listen: ListenFlags,
    capacity: CapacityFlags,
    publish: PublishFlags,
    broker: KafkaFlags,
    port: Port = 50051,
    http_port: HttpPort = 8080,
    evaluator: Annotated[
        str | None,
        Option(metavar="HOST:PORT", help="Without Kafka, send events to this evaluator."),
    ] = None,
    evaluator_token: PeerToken = None,
    evaluator_ca: PeerAuthorities = None,
) -> None:
    """Serve headlines over gRPC and HTTP.

    Example: headsmith serve generator --port 50051 --http-port 8080
    """
    server, kafka = listen.options(port, http_port), broker.options()
    if publish.publish_text and not (kafka or evaluator):
        raise invalid_setting("--publish-text needs --kafka or --evaluator")

    from headsmith_cli.tasks import servers

    peer = servers.peer("an evaluator", evaluator, evaluator_token, evaluator_ca, server)
    events = None
    if kafka:
        events = servers.to_kafka(kafka, publish.options())
    elif peer:
        events = servers.to_evaluator(peer, publish.options(), port)
    options = watch.applied_to(capacity.applied_to(local.options()), context)
    service = servers.generator(options, events)
    servers.run(server, listen.log_level, service)


def evaluator(
    listen: ListenFlags,
    database: DatabaseFlags,
    broker: KafkaFlags,
    port: Port = 50052,
    http_port: HttpPort = 8081,
    generator: Annotated[
        str | None, Option(metavar="HOST:PORT", help="The generator that the desk asks.")
    ] = None,
    generator_token: PeerToken = None,
    generator_ca: PeerAuthorities = None,
    store: Store = None,
    event_folder: EventFolder = None,
) -> None:
    """Store picks and A/B outcomes, and serve the reports and the pages.

    Example: headsmith serve evaluator --kafka 127.0.0.1:9092 --generator 127.0.0.1:50051
    """
    server = listen.options(port, http_port)
    options = database.options(broker.options(), store, event_folder)
    with needing_extra("evaluator"):
        from headsmith_cli.tasks import servers
        from headsmith_evaluator.service import EvaluatorService

    peer = servers.peer("a generator", generator, generator_token, generator_ca, server)
    servers.run(server, listen.log_level, EvaluatorService(options, peer))


def up(
    context: Context,
    local: ModelFlags,
    watch: StoreWatchFlags,
    listen: ListenFlags,
    capacity: CapacityFlags,
    publish: PublishFlags,
    database: DatabaseFlags,
    broker: KafkaFlags,
    port: Port = 50051,
    http_port: HttpPort = 8080,
) -> None:
    """Run the generator, the evaluator and the pages, on one pair of ports.

    Example: headsmith up --http-port 8080
    """
    server, kafka = listen.options(port, http_port), broker.options()
    with needing_extra("evaluator"):
        from headsmith_cli.tasks import servers
        from headsmith_evaluator.service import EvaluatorService
        from headsmith_shared.events.sinks import EvaluatorSink

    evaluator_service = EvaluatorService(database.options(kafka, watch.store, publish.event_folder))
    if kafka:
        events = servers.to_kafka(kafka, publish.options())
    else:
        own = evaluator_service.evaluator
        events = servers.to_own_evaluator(
            EvaluatorSink(own.call), own.database.name, publish.options()
        )
    options = watch.applied_to(capacity.applied_to(local.options()), context)
    generator_service = servers.generator(options, events)
    evaluator_service.generator = generator_service
    servers.run(server, listen.log_level, evaluator_service, generator_service)
