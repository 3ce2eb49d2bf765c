"""How to reach Kafka, for producers and consumers alike."""

import logging
import re
import ssl
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from kafka.net.compat import KafkaNetClient

from headsmith_shared.errors import invalid_setting, shorten

MAX_EVENT_BYTES = 900 * 1024  # Under the 1 MiB that a broker accepts by default.
_MAX_CAUSES = 2

Client = TypeVar("Client")


class _BootstrapErrors(logging.Handler):
    """A log handler that collects the reasons why kafka-python could not connect.

    The library raises only "unable to bootstrap", and logs the real cause many times a second.
    """

    def __init__(self) -> None:
        super().__init__()
        self.causes: dict[str, None] = {}  # Used as an ordered set.

    def listen(self) -> None:
        logger = logging.getLogger("kafka.net")
        logger.addHandler(self)
        logger.propagate = False

    def emit(self, record: logging.LogRecord) -> None:
        if cause := re.match(r"Bootstrap connection .* failed: (.*) \(", record.getMessage()):
            self.causes.setdefault(cause[1].rpartition("Error: ")[2])
            if len(self.causes) > _MAX_CAUSES:
                self.causes.popitem()


_BOOTSTRAP_ERRORS = _BootstrapErrors()


def connect(kind: Callable[..., Client], *topics: str, **settings: Any) -> Client:
    """Make a producer or a consumer.

    If it cannot reach a broker, kafka-python 3.0 raises an error from the constructor, and leaves
    its thread and sockets open. They are closed here.
    """
    networks = []

    def network(**configs: Any) -> KafkaNetClient:
        networks.append(KafkaNetClient(**configs))
        return networks[-1]

    try:
        return kind(*topics, **settings, kafka_client=network)
    except BaseException:
        for each in networks:
            each.close()
        raise


def explain(error: Exception) -> str:
    """A one-line message for a Kafka error, with any causes that the library only logged."""
    causes, _BOOTSTRAP_ERRORS.causes = list(_BOOTSTRAP_ERRORS.causes), {}
    if not (causes and "bootstrap" in str(error)):
        return shorten(error)
    # A broker hangs up on a wrong password, often before its reason has been read.
    hint = ". Check the TLS settings, and the username and password"
    return shorten("; ".join(causes)) + (hint if "disconnected" in str(causes) else "")


@dataclass(frozen=True)
class KafkaOptions:
    """The brokers, topic and credentials with which to connect to Kafka."""

    brokers: str  # HOST:PORT, with commas between.
    topic: str = "headsmith.events"
    tls: bool = False
    tls_ca: Path | None = None
    tls_cert: Path | None = None
    tls_key: Path | None = None
    sasl: str | None = None
    username: str | None = None
    password: str | None = field(default=None, repr=False)

    def client_settings(self) -> dict[str, Any]:
        """Keyword arguments for a kafka-python client. An invalid option raises an error."""
        brokers = [each.strip() for each in self.brokers.split(",")]
        if not all(re.fullmatch(r"([\w.-]+|\[[\w:.%]+\])(:\d{1,5})?", each) for each in brokers):
            raise invalid_setting(f"--kafka is HOST:PORT, unlike {shorten(self.brokers, 80)!r}")
        if not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", self.topic):
            raise invalid_setting("--kafka-topic has only letters, digits, '.', '_' and '-'")
        if len({bool(self.sasl), bool(self.username), bool(self.password)}) > 1:
            raise invalid_setting("SASL needs --kafka-sasl, --kafka-username and --kafka-password")
        context = self._tls_context()
        _BOOTSTRAP_ERRORS.listen()
        protocol = "SSL" if context else "PLAINTEXT"
        return {
            "bootstrap_servers": brokers,
            "client_id": "headsmith",
            "security_protocol": f"SASL_{protocol}" if self.sasl else protocol,
            "ssl_context": context,
            "sasl_mechanism": self.sasl,
            "sasl_plain_username": self.username,
            "sasl_plain_password": self.password,
            "bootstrap_timeout_ms": 10_000,
            "reconnect_backoff_max_ms": 2000,
            "metrics_enabled": False,
        }

    def _tls_context(self) -> ssl.SSLContext | None:
        files = [each for each in (self.tls_ca, self.tls_cert, self.tls_key) if each]
        if not (self.tls or files):
            return None
        if self.tls_key and not self.tls_cert:
            raise invalid_setting("--kafka-key needs --kafka-cert")
        try:
            context = ssl.create_default_context(cafile=self.tls_ca)
            if self.tls_cert:
                context.load_cert_chain(self.tls_cert, self.tls_key, password="")
        except OSError as error:
            names = ", ".join(map(str, files))
            raise invalid_setting(
                f"{names}: not usable for TLS: {shorten(error.strerror)}"
            ) from None
        return context
