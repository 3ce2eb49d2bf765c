"""What a CMS relies on, against a generator and an evaluator in separate processes."""

import json
import subprocess
import sys
from datetime import UTC, datetime
from types import SimpleNamespace
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest

from headsmith_shared.client import Article, AsyncClient, Client, HeadsmithError
from headsmith_shared.rpc.cross_site import origin_of
from headsmith_shared.rpc.grants import Grant, parse_token_line
from tests.support.browser import browser_page
from tests.support.llm_stub import HEADLINES, llm_stub
from tests.support.places import ARTICLE, ROOT, missing, program
from tests.support.processes import evaluator_process, free_port, server_process, until

TOKENS = """cms suggest,record
all
analyst read
courier suggest,record,read,admin brands=Courier
"""
GENERATED_CLIENTS_CALLS = (
    """
import sys, openapi_client as api
def client(address):
    return api.ApiClient(api.Configuration(f"http://{address}", access_token="all"))
generator = api.GeneratorApi(client(sys.argv[1]))
article = api.Article(id="generated", body=sys.stdin.read())
answer = generator.generate(api.GenerateRequest(article=article, slots=["web", "push"], count=4))
assert answer.suggestions[3].warnings[0].kind == api.WarningKind.WARNING_KIND_NUMBER
assert generator.get_model().limits.max_count == 16
assert generator.check(api.CheckRequest(article=article, headline="Bridge to close")).evidence
try:
    generator.generate(api.GenerateRequest())
except api.ApiException as error:
    print(api.Status.from_json(error.body).details[0].reason, answer.suggestions[0].id)
""",
    """
import sys, datetime, openapi_client as api
evaluator = api.EvaluatorApi(
    api.ApiClient(api.Configuration(f"http://{sys.argv[1]}", access_token="all"))
)
pick = api.EditorPick(suggestion_id=sys.stdin.read(), slot="web")
now = datetime.datetime.now(datetime.UTC).replace(microsecond=0)
outcome = api.AbOutcome(test_id="generated", arm_id="a", impressions=10**10, period_end=now)
events = [api.Event(id="p", article_id="generated", editor_pick=pick)]
events += [api.Event(id="o", ab_outcome=outcome)]
assert evaluator.record(api.RecordRequest(events=events, payloads=[])).stored == 2
assert evaluator.get_weights("generated", exploration=0.5).weights == {"a": 1}
test = evaluator.get_test("generated").test
assert (test.winner, test.arms[0].impressions, test.update_time) == (None, 10**10, now)
assert evaluator.list_tests(page_size=1).tests and evaluator.get_test_summary().tests
assert evaluator.get_pick_report(slot="web").overall.as_offered.count
assert evaluator.list_set_aside().next_page_token == ""
assert evaluator.replay_set_aside(api.ReplaySetAsideRequest()).cleared == 0
print(*(e.headline for e in evaluator.export_feedback().feedback if e.article_id == "generated"))
assert evaluator.delete_article(api.DeleteArticleRequest(article_id="generated")).events == 2
""",
)


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("servers"), free_port()
    (folder / "tokens").write_text(TOKENS)
    tokens = f"--token-file={folder / 'tokens'}"
    own = (f"--database={folder / 'db'}", f"--generator=127.0.0.1:{port}")
    with llm_stub() as llm, evaluator_process(tokens, *own) as evaluator:
        own = (f"--port={port}", f"--evaluator={evaluator.grpc}")
        origin = f"--allowed-origin=http://{evaluator.http}/"
        with server_process(tokens, *own, origin, *llm.flags, drain_log=True) as generator:
            yield SimpleNamespace(generator=generator, evaluator=evaluator, llm=llm)


def call(server, token, path, body=None):
    """The answer, or the status of an error."""
    data = None if body is None else json.dumps(body).encode()
    request = Request(f"http://{server.http}{path}", data, {"Authorization": f"Bearer {token}"})
    try:
        with urlopen(request) as response:
            return json.load(response) if "json" in response.headers["Content-Type"] else 200
    except HTTPError as error:
        return error.code


def client_of(servers, token, kind=Client):
    return kind(servers.generator.grpc, token=token, evaluator=servers.evaluator.grpc)


def test_a_cms_token_suggests_and_records_and_can_do_nothing_else(servers):
    evaluator = servers.evaluator
    with client_of(servers, "cms") as client:
        answer = client.generate(Article(id="17", body=ARTICLE), slots=["web", "push"], count=1)
        for each in answer.suggestions:
            assert client.record_pick(answer.generation_id, suggestion_id=each.id).stored == 1
    reads = ["/v1/feedback", "/v1/picks", "/v1/tests", "/v1/tests/summary", "/v1/set-aside"]
    for path in [*reads, "/", "/tests", "/models"]:
        assert call(evaluator, "cms", path) == 403
        assert call(evaluator, "analyst", path) not in (401, 403)
    for token in ("cms", "analyst"):
        assert call(evaluator, token, "/v1/articles/delete", {"article_id": 17}) == 403
        assert call(evaluator, token, "/v1/set-aside/replay", []) == 403
    assert call(evaluator, "analyst", "/v1/events", []) == 403
    assert call(evaluator, "analyst", "/desk/generate", {"article": {"body": ARTICLE}}) == 403
    with client_of(servers, "analyst") as client, pytest.raises(HeadsmithError) as refused:
        client.generate(ARTICLE)
    assert (refused.value.code, refused.value.reason) == ("PERMISSION_DENIED", "NOT_ALLOWED")

    def slots():
        feedback = call(evaluator, "analyst", "/v1/feedback")["feedback"]
        return [each["slot"] for each in feedback if each["article_id"] == "17"]

    assert until(slots) == ["push", "web"]
    assert call(evaluator, "all", "/v1/articles/delete", {"article_id": 17})["events"] == 3


def test_a_brands_token_reaches_no_other_brands_articles_or_tests(servers):
    evaluator, pick = servers.evaluator, {"published_headline": "Ours"}
    with client_of(servers, "all") as client:
        client.record_pick(article_id="theirs", brand="Mail", published_headline="Theirs")
        client.record_outcome("their-test", "a", impressions=9, clicks=1, brand="Mail")
        client.record_pick(article_id="nobody's", published_headline="Theirs")
    ours = {"id": 1, "article_id": 2, "editor_pick": pick}
    assert call(evaluator, "courier", "/v1/events", ours)["stored"] == 1
    [found] = call(evaluator, "courier", "/v1/feedback")["feedback"]
    assert (found["article_id"], found["brand"]) == ("2", "courier")
    assert call(servers.generator, "courier", "/v1/model")["brands"] == ["Courier"]

    theirs = {"article": {"body": ARTICLE, "brand": "Mail"}}
    assert call(servers.generator, "courier", "/v1/generate", theirs) == 403
    for path, body in [
        ("/desk/generate", theirs),
        ("/desk/check", theirs | {"headline": "Any"}),
        ("/v1/events", ours | {"id": 3, "brand": "Mail"}),
        ("/v1/articles/delete", {"article_id": "theirs", "brand": "Mail"}),
        *((each, None) for each in ("/v1/feedback?brand=mail", "/?brand=mail", "/v1/set-aside")),
        *((f"/v1/{each}?test_id=their-test&brand=mail", None) for each in ("test", "weights")),
        *((each, None) for each in ("/test?id=their-test&of=mail", "/models")),
    ]:
        assert call(evaluator, "courier", path, body) == 403, path
    for path in ("/v1/test?test_id=", "/v1/weights?test_id=", "/test?id="):
        assert call(evaluator, "courier", f"{path}their-test") == 404

    for number, article in enumerate(["theirs", "nobody's"], 4):  # Its own may have their ids.
        event = ours | {"id": number, "article_id": article}
        assert call(evaluator, "courier", "/v1/events", event)["stored"] == 1
    assert (
        call(evaluator, "courier", "/v1/articles/delete", {"article_id": "theirs"})["events"] == 1
    )
    [kept] = call(evaluator, "all", "/v1/feedback?brand=mail")["feedback"]
    assert kept["headline"] == "Theirs"
    assert call(evaluator, "courier", "/v1/articles/delete", {"article_id": 2})["events"] == 1


@pytest.mark.parametrize(
    ("line", "grant"),
    [
        ("a,b=c", Grant()),
        ("t\tread, record", Grant(("read", "record"))),
        ("t read brands=Daily Post, Mail", Grant(("read",), ("Daily Post", "Mail"))),
        ("t brands=Mail", Grant(brands=("Mail",))),
        *((each, None) for each in ("t raed", "t read Mail", "t read,", "t read brands=")),
    ],
)
def test_a_token_line_is_read_or_refused(line, grant):
    if grant:
        assert parse_token_line(line) == (line.split()[0], grant)
    else:
        with pytest.raises(HeadsmithError, match="scopes and brands"):
            parse_token_line(line)


def test_asking_three_times_about_a_draft_without_an_id_counts_one_article(servers):
    with client_of(servers, "cms") as client:
        for body in (ARTICLE, ARTICLE, f" {ARTICLE}\n"):
            answer = client.generate(Article(body=body, brand="Thrice"))
        client.record_pick(answer.generation_id, published_headline=HEADLINES[0], brand="Thrice")

    def overall():
        found = call(servers.evaluator, "analyst", "/v1/picks?brand=thrice")["overall"]
        return found["as_offered"]["count"] and found

    assert until(overall)["articles"] == 1


async def test_the_client_reports_outcomes_and_gets_weights(servers):
    async with client_of(servers, "cms", AsyncClient) as client:
        for arm, clicks in (("a", 10), ("b", 200), ("b", 200)):
            counts = {"impressions": 1000, "clicks": clicks, "period_end": datetime.now(UTC)}
            answer = await client.record_outcome("t", arm, **counts, event_id=arm, adaptive=True)
        assert answer.duplicates == 1
        assert (await client.get_weights("t", exploration=0)).weights["b"] > 0.99
        with pytest.raises(HeadsmithError, match="set aside: it has more clicks"):
            await client.record_outcome("t", "a", impressions=1, clicks=2)
        with pytest.raises(HeadsmithError, match=r"ab_outcome\.clicks is unknown or has a wrong"):
            await client.record_outcome("t", "a", impressions=1, clicks="many")


def test_only_an_allowed_origins_page_can_call_from_a_browser(servers):
    calling = """([url, token]) => fetch(url, {
        method: "POST",
        headers: {Authorization: `Bearer ${token}`, "Content-Type": "application/json"},
        body: JSON.stringify({article: {body: "The bridge will close."}, headline: "Bridge"}),
    }).then((response) => response.status, () => "blocked")"""
    url = f"http://{servers.generator.http}/v1/check"
    with browser_page(servers.evaluator.http) as page:
        page.goto("/healthz")
        assert [page.evaluate(calling, [url, each]) for each in ("cms", "wrong")] == [200, 401]
        page.goto(f"http://127.0.0.1:{servers.llm.server_port}/")
        assert page.evaluate(calling, [url, "cms"]) == "blocked"


def test_an_origin_is_written_as_browsers_send_it():
    assert origin_of("https://CMS.example.org:443/") == "https://cms.example.org"
    for wrong in ("*", "cms.example.org", "https://cms.example.org/admin"):
        with pytest.raises(HeadsmithError, match="a scheme and a host"):
            origin_of(wrong)


@pytest.mark.system
def test_a_client_from_openapi_generator_makes_every_call(servers, tmp_path):
    jar = next(ROOT.glob(".tools/openapi-generator-cli-*.jar"), None) or missing("The generator")

    def run(server, calls, given):
        (folder := tmp_path / server.http.replace(":", "-")).mkdir()
        (folder / "openapi.json").write_text(json.dumps(call(server, "", "/openapi.json")))
        generate = [program("java"), "-jar", jar, "generate", "-g", "python", "-i", "openapi.json"]
        subprocess.run(generate, cwd=folder, check=True, capture_output=True)
        command = [sys.executable, "-c", calls, server.http]
        return subprocess.check_output(command, cwd=folder, input=given, text=True)

    reason, suggestion = run(servers.generator, GENERATED_CLIENTS_CALLS[0], ARTICLE).split()
    assert reason == "EMPTY_ARTICLE"
    assert run(servers.evaluator, GENERATED_CLIENTS_CALLS[1], suggestion).strip() in HEADLINES
