"""A browser's session ends on the server: in every evaluator, and for good."""

from contextlib import asynccontextmanager, closing, contextmanager

import aiohttp
from alembic import command
from alembic.config import Config
from sqlalchemy import select

from headsmith_evaluator.options import EvaluatorOptions
from headsmith_evaluator.service import EvaluatorService
from headsmith_evaluator.store import schema
from headsmith_evaluator.store.database import Database
from headsmith_evaluator.store.sign_outs import SignOuts
from headsmith_evaluator.times import DAY, now
from headsmith_evaluator.web import sessions
from headsmith_shared.errors import HeadsmithError, Reason
from headsmith_shared.rpc.options import ServerOptions
from headsmith_shared.rpc.server import Server


@asynccontextmanager
async def evaluator_at(location, tokens=("secret", "another")):
    service = EvaluatorService(EvaluatorOptions(location))
    async with Server(ServerOptions(port=0, http_port=0, tokens=tokens), service) as server:
        await server.start()
        address, no_jar = f"http://{server.http_address}", aiohttp.DummyCookieJar()
        async with aiohttp.ClientSession(address, cookie_jar=no_jar) as http:
            yield http


def showing(cookie):
    return {"headers": {"Cookie": f"headsmith_pass={cookie}"}, "allow_redirects": False}


async def sign_in(http, token="secret", cookie=""):
    response = await http.post("/sign-in", data={"token": token}, **showing(cookie))
    return response.cookies["headsmith_pass"].value


async def works(http, cookie):
    """A page and the API must agree."""
    [status] = {(await http.get(path, **showing(cookie))).status for path in ("/desk", "/v1/picks")}
    return {200: True, 401: False}[status]


async def test_a_sign_out_holds_in_every_evaluator_and_after_a_restart(location):
    async with evaluator_at(location) as one, evaluator_at(location) as other:
        ended, colleagues = await sign_in(one), await sign_in(one)
        assert await works(other, ended)
        await one.post("/sign-out", **showing(ended))
        assert not await works(other, ended)
        assert not await works(one, ended)
    async with evaluator_at(location) as restarted:
        assert not await works(restarted, ended)
        assert await works(restarted, colleagues)


async def test_a_session_ends_when_it_is_replaced_or_old_or_its_token_goes(tmp_path, monkeypatch):
    location = str(tmp_path / "events.db")
    async with evaluator_at(location) as http:
        replaced, kept = await sign_in(http), await sign_in(http)
        anothers = await sign_in(http, "another", replaced)
        assert not await works(http, replaced)
        assert await works(http, anothers)
    async with evaluator_at(location, tokens=("secret",)) as http:
        assert not await works(http, anothers)
        session_id, expires, signature = kept.split(".")
        for garbled in (f"{session_id}.{int(expires) + 1}.{signature}", signature, "é"):
            assert not await works(http, garbled)
        for days, is_open in ((29, True), (30, False)):
            monkeypatch.setattr(sessions, "now", lambda days=days: now() + days * DAY)
            assert await works(http, kept) == is_open


@contextmanager
def outage(database, monkeypatch):
    def refuse():
        raise HeadsmithError(Reason.DATABASE_UNAVAILABLE, "the database is unavailable")

    with monkeypatch.context() as patch:
        patch.setattr(database, "_connection", refuse)
        yield


def test_an_outage_neither_ends_a_session_nor_loses_a_sign_out(tmp_path, monkeypatch):
    with closing(Database(str(tmp_path / "events.db"))) as database:
        one, other = SignOuts(database), SignOuts(database)
        one.add("before", now() + DAY)
        other.synchronise()
        with outage(database, monkeypatch):
            other.add("during", now() + DAY)
            other.synchronise()
            assert [other.has(each) for each in ("before", "during", "open")] == [True, True, False]
        assert not one.has("during")
        other.synchronise()
        assert one.has("during")


def test_an_upgraded_database_keeps_sign_outs_until_they_would_have_expired(location):
    with closing(Database(location)) as database, database.writing() as connection:
        schema.metadata.drop_all(connection)
        connection.exec_driver_sql("DROP TABLE alembic_version")
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", "headsmith_evaluator.store:migrations")
        command.upgrade(config, "0005")
    with closing(Database(location)) as database:
        for session_id, expires in (("old", now() - 1), ("a", now() + DAY), ("b", now() + DAY)):
            SignOuts(database).add(session_id, expires)
        with database.reading() as connection:
            assert set(connection.scalars(select(schema.sign_outs.c.session_id))) == {"a", "b"}
