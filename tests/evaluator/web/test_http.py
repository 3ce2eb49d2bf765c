import json
from contextlib import asynccontextmanager
from dataclasses import replace

import aiohttp
import lxml.html
import pytest

from headsmith.v1.generator_pb2 import GenerateResponse
from headsmith_evaluator.options import EvaluatorOptions
from headsmith_evaluator.service import EvaluatorService
from headsmith_generator.options import GeneratorOptions
from headsmith_generator.service import GeneratorService
from headsmith_shared.rpc.options import ServerOptions
from headsmith_shared.rpc.server import Server
from headsmith_shared.rpc.wire import to_json
from tests.support.events import Newsroom, generation, outcome, pick

PAGES = ["/", "/tests", "/test?id=t1", "/desk"]


@pytest.fixture
def site(tmp_path):
    @asynccontextmanager
    async def opened(database=None, generator=None, **options):
        database = database or str(tmp_path / "events.db")
        service = EvaluatorService(EvaluatorOptions(database), generator)
        async with Server(ServerOptions(port=0, http_port=0, **options), service) as server:
            await server.start()
            cookies = aiohttp.CookieJar(unsafe=True)  # Accept cookies from an IP address too.
            async with aiohttp.ClientSession(
                f"http://{server.http_address}", cookie_jar=cookies
            ) as http:
                yield http

    return opened


async def send(http, *events, **options):
    return await http.post("/v1/events", data="\n".join(map(to_json, events)), **options)


async def page(http, path):
    response = await http.get(path)
    assert response.status == 200
    return lxml.html.fromstring(await response.text())


async def test_events_in_every_form_reach_the_reports(site):
    one, two, three, four = (to_json(outcome("a", n, 0)) for n in (1, 2, 4, 8))
    async with site() as http:
        for body in (json.dumps(json.loads(one), indent=2), f"[{two}]", f'{{"events": [{three}]}}'):
            assert (await (await http.post("/v1/events", data=body)).json())["stored"] == 1
        answer = await (await http.post("/v1/events", data=f"{one}\n{{oops\n{four}")).json()
        assert (answer["stored"], answer["duplicates"], answer["set_aside"][0]["index"]) == (
            1,
            1,
            1,
        )
        binary = {"Content-Type": "application/x-protobuf"}
        await http.post("/v1/events", data=outcome("a", 16, 0).SerializeToString(), headers=binary)

        [test] = (await (await http.get("/v1/tests?since=2026-01-01")).json())["tests"]
        assert (test["arms"][0]["impressions"], test["winner"]) == (31, None)
        weights = await (await http.get("/v1/weights?test_id=t1&exploration=0.5")).json()
        assert weights["weights"] == {"a": 1}
        assert len((await (await http.get("/v1/set-aside")).json())["events"]) == 1
        for path, status in {
            "/v1/weights?test_id=t2": 404,
            "/v1/picks?since=soon": 400,
            "/v1/picks?x=1": 400,
            "/test?id=t2": 404,
            "/tests?page=0": 400,
        }.items():
            assert (await http.get(path)).status == status
        assert (await http.post("/v1/events", data="hello")).status == 400


async def test_everything_but_the_probes_needs_the_token(site):
    async with site(tokens=("secret",)) as http:
        for path in [*PAGES, "/v1/picks", "/v1/tests", "/v1/weights?test_id=t1", "/v1/set-aside"]:
            assert (await http.get(path)).status == 401
        assert (await send(http, outcome("a", 1, 0))).status == 401
        assert (await http.get("/healthz")).status == (await http.get("/metrics")).status == 200
        assert (
            await send(http, outcome("a", 1, 0), headers={"Authorization": "Bearer secret"})
        ).status == 200

        assert (await http.post("/sign-in", data={"token": "wrong"})).status == 401
        form = {"token": "secret", "destination": "//elsewhere.example/"}
        response = await http.post("/sign-in", data=form, allow_redirects=False)
        assert response.headers["Location"] == "/"
        assert "secret" not in response.headers["Set-Cookie"]
        assert [(await http.get(path)).status for path in PAGES] == [200] * 4


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "elsewhere.example"}, 403),
        ({"Host": "127.0.0.1.elsewhere.example"}, 403),
        ({"Host": "["}, 403),
        ({"Host": "Desk.Example:8443"}, 200),
        ({"Host": "[::1]:8081"}, 200),
        ({"Origin": "http://elsewhere.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "http://localhost:1", "Host": "localhost:2"}, 403),
        ({"Origin": "http://localhost:2", "Host": "localhost:2"}, 200),
        ({"Sec-Fetch-Site": "same-site"}, 403),
    ],
)
async def test_foreign_hosts_and_cross_site_posts_are_refused(site, headers, status):
    async with site(allowed_hosts=("desk.example",)) as http:
        assert (await send(http, outcome("a", 1, 0), headers=headers)).status == status
        assert (await (await http.get("/v1/tests/summary")).json())["tests"] == (status == 200)


async def test_empty_pages_say_what_to_do(site):
    async with site() as http:
        assert "Paste an article at the desk" in (await page(http, "/")).text_content()
        assert "events send" in (await page(http, "/tests")).text_content()
        assert "--generator" in (await page(http, "/desk")).text_content()
        assert "No article matches" in (await page(http, "/?brand=x")).text_content()


async def test_users_text_stays_text(site):
    text = '"><img src=x>&amp;/?#{{7*7}}'
    async with site() as http:
        await send(
            http,
            generation("g1", text, brand=text, model=text, headlines=[text]),
            pick("g1", "g1.1", text, text),
            outcome(text, 9000, 300, test=text, article=text, headline=text),
            outcome("b", 9000, 30, test=text),
        )
        dashboard = await page(http, "/")
        [link] = dashboard.xpath("//a[@class='headline']/@href")
        for shown in (dashboard, await page(http, link), await page(http, "/tests")):
            assert text in shown.text_content()
            assert not shown.xpath("//img")


async def test_tests_with_one_id_each_have_their_page(site):
    async with site() as http:
        for brand in ("", "Courier", "Post"):
            event = outcome("a", 9, 1, article=f"{brand}17", headline=f"Of {brand}.")
            event.brand = brand
            await send(http, event)
        links = (await page(http, "/tests")).xpath("//a[@class='headline']")
        assert len(links) == 3
        for link in links:
            shown = await page(http, link.get("href"))
            assert shown.xpath("//table//span[@class='headline']/text()") == [link.text]
            assert (
                link.text in await (await http.get(shown.xpath("//a[@download]/@href")[0])).text()
            )
        assert (await http.get("/test?id=t1")).status == 400
        assert (await (await http.get("/v1/test?test_id=t1&brand=")).json())["test"]["brand"] == ""


async def test_every_page_draws_a_newsrooms_events(site, location):
    async with site(location) as http:
        odd = [
            outcome("a", 0, 0),
            outcome("a", 9, 9, test="t2", adaptive=True),
            outcome("b", 0, 0, test="t2"),
        ]
        odd += [outcome("a", 0, 0, test="t3"), outcome("b", 5000, 0, test="t3")]
        await send(http, *Newsroom(articles_a_day=30).events(1500), *odd)
        articles = (await (await http.get("/v1/picks")).json())["overall"]["articles"]
        assert f"of {articles} articles" in (await page(http, "/")).text_content()
        links = [*(await page(http, "/tests")).xpath("//a[@class='headline']/@href")]
        links += (await page(http, "/tests?page=2")).xpath("//a[@class='headline']/@href")
        titles = {(await page(http, link)).findtext(".//h1") for link in links}
        assert titles > {"No winner yet", "Don’t trust this test"}


async def test_the_desk_sends_a_brands_latest_published_headlines_as_examples(site):
    events = []
    for at, (brand, headline) in enumerate([("Post", "Old"), ("Mail", "Other"), ("Post", "New")]):
        events += [generation(f"g{at}", f"a{at}", brand=brand)]
        events += [pick(f"g{at}", headline=headline, article=f"a{at}", time=60 + at)]
    events += [generation("g3", "a3", brand="Post", slots=["social"])]
    events += [pick("g3", headline="A whole sentence.", article="a3", time=70)]
    options = GeneratorOptions("llm", writer_url="http://127.0.0.1/v1")
    generator, asked = GeneratorService(options), []  # It is never started.

    async def note(request, _call):
        asked.append(list(request.recent_headlines))
        return GenerateResponse()

    generator.started = True
    generator.methods["Generate"] = replace(generator.methods["Generate"], run=note)
    async with site(generator=generator) as http:
        await send(http, *events)
        await http.get("/v1/picks")  # A report brings the summaries up to date.
        for brand, slot in (("POST", "web"), ("Post", "social"), ("", "web")):
            article = {"body": "Text", "brand": brand}
            await http.post("/desk/generate", json={"article": article, "slot": slot})
    assert asked == [["New", "Old"], ["A whole sentence."], []]
