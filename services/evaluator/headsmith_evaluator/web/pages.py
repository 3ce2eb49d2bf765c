"""The pages' routes, and signing in and out."""

import asyncio
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from aiohttp import web

from headsmith.v1 import evaluator_pb2 as pb
from headsmith_evaluator.access import SCOPES, call_as
from headsmith_evaluator.evaluator import Evaluator
from headsmith_evaluator.web import views
from headsmith_evaluator.web.renderer import compile_templates, render
from headsmith_evaluator.web.sessions import Sessions, owner_of
from headsmith_evaluator.web.tables import as_csv
from headsmith_shared.errors import HeadsmithError
from headsmith_shared.model_store.store import ModelStore
from headsmith_shared.rpc.grants import Grant
from headsmith_shared.rpc.http_port import HttpPort, status_of

_HEADERS = {
    # No inline script or style can run, so a slip in escaping would still be harmless.
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; "
    "img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_OWN_PATH = re.compile(r"/(tests?|lessons|models?|desk|set-aside)?(\?[!-~]*)?")

View = Callable[[views.Query, Grant], dict[str, Any]]


class Pages:
    """The HTTP handlers for the dashboard, the tests, the models, the desk and signing in."""

    def __init__(
        self,
        http: HttpPort,
        sessions: Sessions,
        evaluator: Evaluator,
        store: ModelStore,
        has_generator: bool,
    ) -> None:
        self._http, self._sessions, self._has_generator = http, sessions, has_generator
        self._evaluator, self._store = evaluator, store

    def add_routes(self) -> None:
        compile_templates()
        router = self._http.router
        pages: dict[str, tuple[str, View]] = {
            "/": ("dashboard", partial(views.dashboard, self._evaluator)),
            "/tests": ("tests", partial(views.tests, self._evaluator)),
            "/test": ("test", partial(views.test, self._evaluator)),
            "/lessons": ("lessons", partial(views.lessons, self._evaluator)),
            "/set-aside": ("set_aside", partial(views.set_aside, self._evaluator)),
            "/models": ("models", partial(views.models, self._store)),
            "/model": ("model", partial(views.model, self._evaluator, self._store)),
        }
        for path, (name, view) in pages.items():
            router.add_get(path, partial(self._page, name, view))
        desk = {"has_generator": self._has_generator}
        router.add_get("/desk", partial(self._page, "desk", lambda *_: desk))
        self._http.no_such_page = self._not_found
        router.add_post("/test", self._end_test)
        router.add_get("/sign-in", self._sign_in_page)
        router.add_post("/sign-in", self._sign_in)
        router.add_post("/sign-out", self._sign_out)
        router.add_static("/static", Path(__file__).parent / "static")

    async def _page(self, name: str, view: View, http: web.Request) -> web.Response:
        try:
            visitor = await self._visitor(http)
        except HeadsmithError:
            return _html("sign_in", 401, destination=http.raw_path, refused=False)
        grant = visitor["grant"]

        def build() -> web.Response:
            content = view(http.query, grant)
            if not (table := http.query.get("csv")):
                return _html(name, 200, **visitor, **content)
            body = as_csv(name, table, content)  # This refuses any name but a table's.
            download = {"Content-Disposition": f'attachment; filename="headsmith-{table}.csv"'}
            return web.Response(
                body=body, content_type="text/csv", charset="utf-8", headers=_HEADERS | download
            )

        try:
            grant.require(["suggest" if name == "desk" else "read"])
            return await asyncio.to_thread(build)
        except HeadsmithError as error:
            return _html("error", status_of(error), **visitor, error=error)

    async def _end_test(self, http: web.Request) -> web.Response:
        """The form posts to the test's own address, to which the visitor is then sent back."""
        try:
            visitor = await self._visitor(http)
        except HeadsmithError:
            return _html("sign_in", 401, destination=http.raw_path, refused=False)
        form, grant = await http.post(), visitor["grant"]
        names = {name: str(form.get(name, "")) for name in ("test_id", "brand", "arm_id")}
        try:
            grant.require(SCOPES["EndTest"])
            await asyncio.to_thread(call_as, grant, self._evaluator, pb.EndTestRequest(**names))
        except HeadsmithError as error:
            return _html("error", status_of(error), **visitor, error=error)
        return web.Response(status=303, headers={"Location": f"/test?{urlencode(http.query)}"})

    async def _not_found(self, http: web.Request) -> web.Response:
        try:
            return _html("not_found", 404, **await self._visitor(http))
        except HeadsmithError:
            return _html("not_found", 404)

    async def _visitor(self, http: web.Request) -> dict[str, Any]:
        """What every page knows of its visitor. It raises an error if they are not signed in."""
        tokens, token = self._http.calls.tokens, await self._http.token_of(http)
        grant = tokens.grant_for(token)
        owner = owner_of(token) if tokens.are_needed else ""
        return {"grant": grant, "owner": owner, "query": http.query}

    async def _sign_in_page(self, _: web.Request) -> web.Response:
        is_open = not self._http.calls.tokens.are_needed
        return _html("sign_in", 200, destination="/", refused=False, is_open=is_open)

    async def _sign_out(self, http: web.Request) -> web.Response:
        response = web.Response(status=303, headers={"Location": "/sign-in"})
        await self._sessions.sign_out(http, response)
        return response

    async def _sign_in(self, http: web.Request) -> web.Response:
        form = await http.post()
        destination, token = str(form.get("destination")), str(form.get("token", "")).strip()
        try:
            grant = self._http.calls.tokens.grant_for(token)
        except HeadsmithError:
            return _html("sign_in", 401, destination=destination, refused=True)
        location = destination if _OWN_PATH.fullmatch(destination) else "/"
        if location == "/" and not grant.has("read"):
            location = "/desk"
        response = web.Response(status=303, headers={"Location": location})
        if self._http.calls.tokens.are_needed:
            await self._sessions.begin(token, http, response)
        return response


def _html(name: str, status: int, **content: Any) -> web.Response:
    headers = _HEADERS | ({"WWW-Authenticate": "Bearer"} if status == 401 else {})
    page = render(name, **content)
    return web.Response(text=page, status=status, content_type="text/html", headers=headers)
