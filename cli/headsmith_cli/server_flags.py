"""Options of the servers, and of the commands that reach an evaluator or Kafka."""

from dataclasses import astuple, dataclass, replace
from pathlib import Path
from typing import Annotated, ClassVar, Literal

from typer import Context, Option

from headsmith_cli.flags import MAX_INT32, TrustedAuthorities
from headsmith_cli.groups import options_from
from headsmith_cli.headings import Heading
from headsmith_cli.settings import highest_precedence
from headsmith_evaluator.options import EvaluatorOptions
from headsmith_generator.options import GeneratorOptions, Limits, PublishOptions
from headsmith_shared.errors import HeadsmithError, invalid_setting
from headsmith_shared.events.kafka import KafkaOptions
from headsmith_shared.rpc.grants import parse_token_line
from headsmith_shared.rpc.options import ServerOptions
from headsmith_shared.storage.files import read_bytes
from headsmith_workflows.options import database_or_default, store_or_default

Port = Annotated[int, Option(min=0, max=65535, help="Serve gRPC on this port. 0 picks a free one.")]
HttpPort = Annotated[
    int, Option(min=0, max=65535, help="Serve HTTP on this port. 0 picks a free one.")
]


@dataclass(frozen=True)
class ListenFlags:
    """The flags for a server's address, authentication, TLS and logging."""

    heading: ClassVar = Heading.NETWORK

    host: Annotated[
        str,
        Option(
            help="Listen on this address. Any but loopback needs a token.",
            rich_help_panel=Heading.MAIN,
        ),
    ] = ServerOptions.host
    token: Annotated[
        list[str] | None,
        Option(help="A bearer token to accept. Prefer HEADSMITH_TOKEN: `ps` shows flags."),
    ] = None
    token_file: Annotated[
        Path | None,
        Option(
            help="Accept the tokens in this file, one a line: TOKEN [SCOPE,…] [brands=NAME,…].",
            rich_help_panel=Heading.MAIN,
        ),
    ] = None
    allow_unauthenticated: Annotated[
        bool, Option("--allow-unauthenticated", help="Listen beyond loopback with no token.")
    ] = False
    allowed_host: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="A name by which HTTP clients know this server."),
    ] = None
    allowed_origin: Annotated[
        list[str] | None,
        Option(metavar="URL", help="A site whose pages may call the HTTP API from a browser."),
    ] = None
    tls_cert: Annotated[
        Path | None, Option(help="Use TLS on both ports, with this PEM certificate chain.")
    ] = None
    tls_key: Annotated[Path | None, Option(help="The PEM private key for --tls-cert.")] = None
    grace_seconds: Annotated[
        float, Option(min=0, help="After SIGTERM, give running calls this long to finish.")
    ] = ServerOptions.grace_seconds
    connection_seconds: Annotated[
        float | None,
        Option(
            min=0.1,
            max=86400,
            help="Have gRPC clients reconnect this often, so that they find new replicas.",
        ),
    ] = None
    log_level: Annotated[
        Literal["info", "warning", "error"],
        Option(
            help="Say how much to log. At info, every call is logged.", rich_help_panel=Heading.MAIN
        ),
    ] = "info"

    def options(self, port: int, http_port: int) -> ServerOptions:
        tokens = (*(self.token or ()), *_read_tokens(self.token_file))
        return options_from(
            self,
            ServerOptions,
            port=port,
            http_port=http_port,
            tokens=tokens,
            allowed_hosts=tuple(self.allowed_host or ()),
            allowed_origins=tuple(self.allowed_origin or ()),
        )


@dataclass(frozen=True)
class CapacityFlags:
    """The flags that limit a generator's batch, queue and request sizes."""

    heading: ClassVar = Heading.LIMITS

    workers: Annotated[
        int | None,
        Option(
            min=0,
            max=64,
            help="Start this many processes for text work. Default: up to 4 with a GPU, else 0.",
        ),
    ] = None
    token_budget: Annotated[
        int | None,
        Option(
            min=1, help="Allow this many prompt and beam tokens in the batch. Default: by device."
        ),
    ] = None
    max_queue: Annotated[int, Option(min=1, help="Let at most this many requests wait.")] = (
        Limits.max_queue
    )
    max_wait_seconds: Annotated[
        float, Option(min=0, help="Admit a call with no deadline as if it had this one.")
    ] = Limits.max_wait_seconds
    max_article_bytes: Annotated[
        int, Option(min=1, max=MAX_INT32, help="Refuse an article that is larger than this.")
    ] = Limits.max_article_bytes
    max_count: Annotated[
        int, Option(min=1, max=MAX_INT32, help="Refuse a request for more suggestions than this.")
    ] = Limits.max_count
    max_beams: Annotated[
        int,
        Option(min=1, max=MAX_INT32, help="Refuse a search with more groups × beams than this."),
    ] = Limits.max_beams
    max_headline_tokens: Annotated[
        int,
        Option(
            min=1, max=MAX_INT32, help="Refuse a request for headlines of more tokens than this."
        ),
    ] = Limits.max_headline_tokens

    def applied_to(self, options: GeneratorOptions) -> GeneratorOptions:
        return replace(
            options,
            workers=self.workers,
            token_budget=self.token_budget,
            limits=options_from(self, Limits),
        )


Store = Annotated[
    str | None,
    Option(metavar="DIR|URI", help="The model store. Default: $HEADSMITH_HOME/store."),
]


@dataclass(frozen=True)
class StoreWatchFlags:
    """The flags that say which model store a generator watches, and how often."""

    heading: ClassVar = Heading.MODELS

    store: Store = None
    follow_seconds: Annotated[
        float, Option(min=0.01, help="How often to look at the store and the --style file.")
    ] = GeneratorOptions.follow_seconds

    def applied_to(self, options: GeneratorOptions, context: Context) -> GeneratorOptions:
        """Watch the store, unless --model pins a model with a higher precedence than --store."""
        options = replace(options, follow_seconds=self.follow_seconds)
        if highest_precedence(context, "store", "model") == "model":
            return options
        return replace(options, store=store_or_default(self.store))


EventFolder = Annotated[
    Path | None,
    Option(metavar="DIR", help="Where events wait to be sent. Default: $HEADSMITH_HOME/outbox."),
]


@dataclass(frozen=True)
class PublishFlags:
    """The flags that control the events which a generator publishes."""

    heading: ClassVar = Heading.EVENTS

    publish_text: Annotated[
        bool, Option("--publish-text", help="Put each article's text in its event, for retraining.")
    ] = PublishOptions.text
    event_buffer_bytes: Annotated[
        int, Option(min=1, help="Give waiting events this much disk space, and drop any more.")
    ] = PublishOptions.buffer_bytes
    event_folder: EventFolder = None

    def options(self) -> PublishOptions:
        return PublishOptions(self.publish_text, self.event_buffer_bytes, self.event_folder)


@dataclass(frozen=True)
class KafkaFlags:
    """The flags for connecting to Kafka, in the same order as the fields of `KafkaOptions`."""

    heading: ClassVar = Heading.KAFKA

    kafka: Annotated[
        str | None, Option(metavar="HOST:PORT", help="Kafka's brokers, with commas between.")
    ] = None
    kafka_topic: Annotated[str, Option(metavar="NAME", help="The events' topic.")] = (
        KafkaOptions.topic
    )
    kafka_tls: Annotated[bool, Option("--kafka-tls", help="Reach the brokers over TLS.")] = False
    kafka_ca: TrustedAuthorities = None
    kafka_cert: Annotated[
        Path | None, Option(help="Show the brokers this PEM client certificate.")
    ] = None
    kafka_key: Annotated[Path | None, Option(help="The PEM private key for --kafka-cert.")] = None
    kafka_sasl: Annotated[
        Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] | None,
        Option(help="Sign in with this SASL mechanism."),
    ] = None
    kafka_username: Annotated[
        str | None, Option(metavar="NAME", help="The user name for SASL.")
    ] = None
    kafka_password: Annotated[
        str | None, Option(help="The password for SASL. Prefer HEADSMITH_KAFKA_PASSWORD.")
    ] = None

    def options(self) -> KafkaOptions | None:
        if not self.kafka:
            return None
        options = KafkaOptions(*astuple(self))
        options.client_settings()  # Raises for a bad setting, before anything has started.
        return options


Database = Annotated[
    str | None,
    Option(
        metavar="FILE|URL",
        help="An SQLite file or a postgresql:// URL. Default: $HEADSMITH_HOME/evaluator.db.",
        rich_help_panel=Heading.MAIN,
    ),
]


@dataclass(frozen=True)
class DatabaseFlags:
    """The flags for the evaluator's database and for what it accepts and keeps."""

    heading: ClassVar = Heading.EVENTS

    database: Database = None
    kafka_group: Annotated[
        str,
        Option(
            metavar="NAME",
            help="The consumer group. Each database needs its own.",
            rich_help_panel=Heading.KAFKA,
        ),
    ] = EvaluatorOptions.group
    text_retention_days: Annotated[
        float, Option(min=0, max=36500, help="Keep articles' text for this many days.")
    ] = EvaluatorOptions.text_retention_days
    max_event_bytes: Annotated[int, Option(min=1, help="Larger events are set aside.")] = (
        EvaluatorOptions.max_event_bytes
    )

    def options(
        self, kafka: KafkaOptions | None, store: str | None, event_folder: Path | None
    ) -> EvaluatorOptions:
        database, group = database_or_default(self.database), self.kafka_group
        return options_from(
            self,
            EvaluatorOptions,
            database=database,
            kafka=kafka,
            group=group,
            store=store_or_default(store),
            event_folder=event_folder,
        )


def _read_tokens(path: Path | None) -> list[str]:
    if path is None:
        return []
    lines = read_bytes(path).decode("utf-8-sig", errors="replace").splitlines()
    tokens = []
    for number, line in enumerate(map(str.strip, lines), 1):
        if line and not line.startswith("#"):
            try:
                parse_token_line(line)
            except HeadsmithError as error:
                raise invalid_setting(f"{path}:{number}: {error}") from None
            tokens.append(line)
    if not tokens:  # An empty secret must not quietly turn authentication off.
        raise invalid_setting(f"{path}: has no token")
    return tokens
