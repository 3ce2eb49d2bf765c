"""`headsmith serve`."""

import asyncio
import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from headsmith_cli.flags import MAX_INT32, ModelFlags
from headsmith_generator.options import Limits, ServerOptions
from headsmith_shared.errors import invalid_setting


def generator(
    local: ModelFlags,
    host: Annotated[
        str, Option(help="Address to listen on. Any but loopback needs a token.")
    ] = ServerOptions.host,
    port: Annotated[
        int, Option(min=0, max=65535, help="gRPC port. 0 picks a free one.")
    ] = ServerOptions.port,
    http_port: Annotated[
        int | None, Option(min=0, max=65535, help="Port of /v1/generate, /healthz and /metrics.")
    ] = ServerOptions.http_port,
    token: Annotated[
        list[str] | None,
        Option(help="A bearer token to accept. Prefer HEADSMITH_TOKEN: `ps` shows flags."),
    ] = None,
    token_file: Annotated[Path | None, Option(help="Bearer tokens to accept, one a line.")] = None,
    allow_unauthenticated: Annotated[
        bool, Option("--allow-unauthenticated", help="Listen beyond loopback with no token.")
    ] = False,
    tls_cert: Annotated[Path | None, Option(help="PEM certificate chain for both ports.")] = None,
    tls_key: Annotated[Path | None, Option(help="PEM private key.")] = None,
    token_budget: Annotated[
        int | None,
        Option(min=1, help="Prompt and beam tokens in the batch. Default: by device."),
    ] = None,
    max_queue: Annotated[int, Option(min=1, help="Requests that may wait.")] = Limits.max_queue,
    max_wait_seconds: Annotated[
        float, Option(min=0, help="Longest expected wait for a call with no deadline.")
    ] = Limits.max_wait_seconds,
    max_article_bytes: Annotated[
        int, Option(min=1, max=MAX_INT32, help="Largest article.")
    ] = Limits.max_article_bytes,
    max_count: Annotated[
        int, Option(min=1, max=MAX_INT32, help="Most suggestions in a response.")
    ] = Limits.max_count,
    max_beams: Annotated[
        int, Option(min=1, max=MAX_INT32, help="Most groups × beams.")
    ] = Limits.max_beams,
    max_headline_tokens: Annotated[
        int, Option(min=1, max=MAX_INT32, help="Most tokens in a headline.")
    ] = Limits.max_headline_tokens,
    grace_seconds: Annotated[
        float, Option(min=0, help="Time for calls in flight to finish after SIGTERM.")
    ] = ServerOptions.grace_seconds,
    log_level: Annotated[
        Literal["info", "warning", "error"], Option(help="info logs every call.")
    ] = "info",
) -> None:
    """Serve headlines over gRPC and HTTP.

    Example: headsmith serve generator --port 50051 --http-port 8080
    """
    limits = Limits(
        max_article_bytes=max_article_bytes,
        max_count=max_count,
        max_beams=max_beams,
        max_headline_tokens=max_headline_tokens,
        max_queue=max_queue,
        max_wait_seconds=max_wait_seconds,
    )
    options = replace(local.options(), token_budget=token_budget, limits=limits)
    server = ServerOptions(
        host=host,
        port=port,
        http_port=http_port,
        tokens=(*(token or ()), *_read_tokens(token_file)),
        allow_unauthenticated=allow_unauthenticated,
        tls_cert=tls_cert,
        tls_key=tls_key,
        grace_seconds=grace_seconds,
    )

    if not sys.stderr.isatty():  # A progress bar would break up the log's lines.
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")

    from headsmith_generator.server.lifecycle import serve
    from headsmith_shared.logs import configure_logs

    configure_logs(log_level)
    asyncio.run(serve(options, server))


def _read_tokens(path: Path | None) -> list[str]:
    if path is None:
        return []
    try:
        lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    except OSError as error:
        raise invalid_setting(f"{path}: {error.strerror}") from None
    tokens = [line for line in map(str.strip, lines) if line and not line.startswith("#")]
    if not tokens:  # An empty secret must not quietly turn authentication off.
        raise invalid_setting(f"{path}: has no token")
    return tokens
