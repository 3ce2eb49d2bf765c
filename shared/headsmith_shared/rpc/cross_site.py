"""Keeping other sites' pages from using a visitor's browser to reach this server."""

import ipaddress
import re
from collections.abc import Collection
from contextlib import suppress
from urllib.parse import urlsplit

from aiohttp import web

from headsmith_shared.errors import HeadsmithError, Reason, invalid_setting, shorten


def require_known_host(http: web.Request, names: Collection[str]) -> None:
    """Refuse an unknown Host, which guards against DNS rebinding. Any IP address is allowed."""
    host = http.headers.get("Host", "localhost")
    with suppress(ValueError):
        name = (urlsplit(f"//{host}").hostname or "").rstrip(".")
        if name == "localhost" or name in names or ipaddress.ip_address(name):
            return
    message = f"this server is not known as {shorten(host, 80)!r}: name it with --allowed-host"
    raise HeadsmithError(Reason.FOREIGN_REQUEST, message)


def is_same_site(http: web.Request) -> bool:
    """False for a request from another site's page. Other programs send neither header.

    Browsers send Sec-Fetch-Site only to HTTPS and to loopback, so Origin is checked too.
    """
    if site := http.headers.get("Sec-Fetch-Site"):
        return site in ("same-origin", "none")
    return (origin := http.headers.get("Origin")) is None or origin.partition("://")[2] == http.host


def require_same_site(http: web.Request) -> None:
    """Refuse a browser's cross-site post (CSRF)."""
    if http.method in ("GET", "HEAD") or is_same_site(http):
        return
    message = "a page of another site may not post here: name the site with --allowed-origin"
    raise HeadsmithError(Reason.FOREIGN_REQUEST, message)


def origin_of(site: str) -> str:
    """A site's address as a browser sends it in `Origin`."""
    if not (found := re.fullmatch(r"(https?)://([a-z0-9_.:\[\]-]+)/?", site.lower())):
        example = "a scheme and a host, as in https://cms.example.org"
        raise invalid_setting(f"--allowed-origin is {example}, not {shorten(site, 80)!r}")
    return f"{found[1]}://{found[2].removesuffix(':443' if found[1] == 'https' else ':80')}"


def cors_headers(origin: str) -> dict[str, str]:
    return {
        "Access-Control-Allow-Origin": origin,
        "Access-Control-Allow-Methods": "GET, POST",
        "Access-Control-Allow-Headers": "Authorization, Content-Type",
        "Access-Control-Max-Age": "600",
    }
