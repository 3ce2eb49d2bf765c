"""Keeping other sites' pages from using a visitor's browser to reach this server."""

import ipaddress
from collections.abc import Collection
from contextlib import suppress
from urllib.parse import urlsplit

from aiohttp import web

from headsmith_shared.errors import HeadsmithError, Reason, shorten


def require_known_host(http: web.Request, names: Collection[str]) -> None:
    """Refuse an unknown Host, which guards against DNS rebinding. Any IP address is allowed."""
    host = http.headers.get("Host", "localhost")
    with suppress(ValueError):
        name = (urlsplit(f"//{host}").hostname or "").rstrip(".")
        if name == "localhost" or name in names or ipaddress.ip_address(name):
            return
    message = f"this server is not known as {shorten(host, 80)!r}: name it with --allowed-host"
    raise HeadsmithError(Reason.FOREIGN_REQUEST, message)


def require_same_site(http: web.Request) -> None:
    """Refuse a browser's cross-site post (CSRF). Other programs send neither header.

    Browsers send Sec-Fetch-Site only to HTTPS and to loopback, so Origin is checked too.
    """
    if http.method in ("GET", "HEAD"):
        return
    if site := http.headers.get("Sec-Fetch-Site"):
        if site in ("same-origin", "none"):
            return
    elif (origin := http.headers.get("Origin")) is None or origin.partition("://")[2] == http.host:
        return
    raise HeadsmithError(Reason.FOREIGN_REQUEST, "a page of another site may not post here")
