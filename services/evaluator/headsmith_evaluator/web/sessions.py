"""A browser's session, which lasts from signing in until it signs out or expires."""

import asyncio
import hmac
import re
import secrets
from typing import NamedTuple

from aiohttp import web

from headsmith_evaluator.store.sign_outs import SignOuts
from headsmith_evaluator.times import DAY, now
from headsmith_shared.rpc.auth import BearerTokens

_COOKIE = "headsmith_pass"
_VALUE = re.compile(r"([0-9a-f]{32})\.([0-9]{1,18})\.[0-9a-f]{64}")
_DAYS = 30


class Session(NamedTuple):
    """One signing in. Its cookie is signed with the token, so removing the token ends it too."""

    token: str
    id: str
    expires: int  # In microseconds since 1970.

    @property
    def cookie(self) -> str:
        claim = f"{self.id}.{self.expires}"
        return f"{claim}.{_signed(self.token, claim)}"


class Sessions:
    """Begins and ends sessions, and finds the one that a request belongs to."""

    def __init__(self, tokens: BearerTokens, sign_outs: SignOuts) -> None:
        self._tokens, self._sign_outs = tokens, sign_outs

    async def begin(self, token: str, http: web.Request, response: web.Response) -> None:
        await self._end(http)  # Nobody could sign out of it once its cookie is replaced.
        response.set_cookie(
            _COOKIE,
            Session(token, secrets.token_hex(16), now() + _DAYS * DAY).cookie,
            max_age=_DAYS * 86_400,
            httponly=True,
            samesite="Lax",
            secure=http.secure or http.headers.get("Origin", "").startswith("https:"),
        )

    async def sign_out(self, http: web.Request, response: web.Response) -> None:
        await self._end(http)
        response.del_cookie(_COOKIE)

    async def token_of(self, http: web.Request) -> str:
        """The token that the browser signed in with. Empty if it has no open session."""
        session = self._session_of(http)
        if not session or await asyncio.to_thread(self._sign_outs.has, session.id):
            return ""
        return session.token

    async def _end(self, http: web.Request) -> None:
        if session := self._session_of(http):
            await asyncio.to_thread(self._sign_outs.add, session.id, session.expires)

    def _session_of(self, http: web.Request) -> Session | None:
        found = _VALUE.fullmatch(http.cookies.get(_COOKIE, ""))
        if not found or int(found[2]) <= now():
            return None
        for token in self._tokens:
            session = Session(token, found[1], int(found[2]))
            if hmac.compare_digest(session.cookie, found[0]):
                return session
        return None


def owner_of(token: str) -> str:
    """The name under which a browser keeps the drafts of a token's holder. It opens nothing."""
    return _signed(token, "drafts")[:16]


def _signed(token: str, claim: str) -> str:
    return hmac.new(token.encode(), claim.encode(), "sha256").hexdigest()
