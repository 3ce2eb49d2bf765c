import asyncio
import gc
import shutil
import weakref
from contextlib import asynccontextmanager
from dataclasses import replace
from itertools import count

import pytest

from headsmith.v1.events_pb2 import Event
from headsmith_generator.delivery.destination import Destination
from headsmith_generator.options import GeneratorOptions, PublishOptions
from headsmith_generator.service import GeneratorService
from headsmith_shared.client import Article, AsyncClient
from headsmith_shared.errors import HeadsmithError
from headsmith_shared.model_store.locate import locate_model
from headsmith_shared.model_store.pointers import Pointers
from headsmith_shared.model_store.store import ModelStore
from headsmith_shared.model_store.taste import Taste
from headsmith_shared.rpc.options import ServerOptions
from headsmith_shared.rpc.server import Server
from tests.support.adapters import T5_DECODER, save_adapter
from tests.support.instructed import save_graded
from tests.support.places import ARTICLE
from tests.support.serving import eventually


class Newsroom:
    def __init__(self, model, folder):
        self.folder, self.events = folder, []
        self.store = ModelStore(str(folder))
        self.a, self.b = (self.store.add(locate_model(str(model)), name).id for name in "ab")
        self.options = GeneratorOptions(str(model), "cpu", store=str(folder), follow_seconds=0.02)

    def promote(self, version):
        self.store.change(lambda now: now.promoted(version))

    def damage(self, version):
        (self.folder / "versions" / version / "model.safetensors").write_bytes(b"half")

    def send(self, events):
        self.events += [Event.FromString(each.payload) for each in events]
        return []

    def close(self):
        pass

    @asynccontextmanager
    async def serving(self, **options):
        events = Destination(self, PublishOptions(folder=self.folder / "outbox"))
        service = GeneratorService(self.options, events)
        async with Server(ServerOptions(port=0, http_port=None, **options), service) as self.server:
            await self.server.start()
            self.router = service.router
            async with AsyncClient(self.server.address) as client:
                yield client

    def metric(self, name, **labels):
        return self.server.registry.get_sample_value(f"headsmith_{name}", labels)


@pytest.fixture
def newsroom(tiny_models, tmp_path):
    return Newsroom(tiny_models["writer"], tmp_path)


async def test_no_call_fails_through_switches_and_reconnections_and_the_old_model_is_freed(
    newsroom,
):
    answered = []

    async def call_for_ever(client):
        for number in count():
            response = await client.generate(Article(id=str(number), body=ARTICLE))
            answered.append(response.model_version)

    async with newsroom.serving(connection_seconds=0.2) as client:
        first, network = (
            newsroom.router.current.version,
            weakref.ref(newsroom.router.current.running.model.network),
        )
        callers = [asyncio.create_task(call_for_ever(client)) for _ in range(6)]
        await eventually(lambda: answered)
        for version in (newsroom.a, newsroom.b):
            newsroom.promote(version)
            await eventually(lambda version=version: answered[-6:] == [version] * 6)
        newsroom.store.change(Pointers.rolled_back)
        await eventually(lambda: answered[-6:] == [newsroom.a] * 6)
        assert all(each.cancel() for each in callers)
        await eventually(lambda: gc.collect() is not None and network() is None)
        await eventually(
            lambda: newsroom.metric("running_requests") == newsroom.metric("waiting_requests") == 0
        )
    assert list(dict.fromkeys(answered)) == [first, newsroom.a, newsroom.b]


async def test_a_refused_call_does_not_keep_a_retired_model(newsroom):
    async with newsroom.serving() as client:
        network = weakref.ref(newsroom.router.current.running.model.network)
        with pytest.raises(HeadsmithError, match="count"):
            await client.generate(ARTICLE, count=999)
        newsroom.promote(newsroom.a)
        await eventually(lambda: gc.collect() is not None and network() is None)


async def test_a_share_goes_to_the_canary_and_its_events_say_so(newsroom):
    newsroom.promote(newsroom.a)
    newsroom.store.change(lambda now: now.on_trial(newsroom.b, 0.5))
    async with newsroom.serving() as client:

        async def versions(body, **fields):
            calls = (client.generate(Article(id=f"s{n}", body=body), **fields) for n in range(24))
            return [each.model_version for each in await asyncio.gather(*calls)]

        chosen = await versions(ARTICLE[:300])
        assert set(chosen) == {newsroom.a, newsroom.b}
        assert await versions(ARTICLE[:200]) == chosen
        assert set(await versions(ARTICLE[:200], purpose="evaluation")) == {newsroom.a}
        about = await client.get_model()
        assert (about.model_version, about.candidate_version, about.candidate_share) == (
            newsroom.a,
            newsroom.b,
            0.5,
        )
        assert newsroom.metric("model_share", brand="", role="candidate", version=newsroom.b) == 0.5

        newsroom.store.change(Pointers.rolled_back)
        await eventually(lambda: not newsroom.router.route_of("").canary)
        assert set(await versions(ARTICLE[:200])) == {newsroom.a}
    trials = [
        (each.generation.trial.current, each.generation.trial.candidate) for each in newsroom.events
    ]
    assert trials == [(newsroom.a, newsroom.b)] * 48 + [("", "")] * 48


@pytest.mark.parametrize("fault", ["version", "entry", "history"])
async def test_the_old_model_stays_through_damage(newsroom, fault):
    newsroom.promote(newsroom.a)
    async with newsroom.serving() as client:
        assert newsroom.metric("model_behind") == 0
        if fault == "version":
            newsroom.damage(newsroom.b)
            newsroom.promote(newsroom.b)
        elif fault == "entry":
            (newsroom.folder / "history/00000002-0.json").write_text("{")
        else:
            shutil.rmtree(newsroom.folder / "history")
        await eventually(lambda: newsroom.metric("model_behind") == 1)
        assert (await client.generate(ARTICLE)).model_version == newsroom.a

        (newsroom.folder / "history/00000002-0.json").unlink(missing_ok=True)
        newsroom.promote(newsroom.a)
        await eventually(lambda: newsroom.metric("model_behind") == 0)


async def test_a_server_starts_on_the_version_before_a_damaged_one(newsroom):
    newsroom.promote(newsroom.a)
    newsroom.promote(newsroom.b)
    newsroom.damage(newsroom.b)
    async with newsroom.serving() as client:
        assert (await client.get_model()).model_version == newsroom.a
        assert newsroom.metric("model_behind") == 1
    newsroom.damage(newsroom.a)
    with pytest.raises(HeadsmithError, match=r"no promoted version loads: .*not as it was stored"):
        async with newsroom.serving():
            pass


async def test_brands_get_their_adapters_on_one_engine(newsroom, tmp_path):
    model = locate_model(newsroom.options.model)
    newsroom.promote(newsroom.store.add(model).id)
    made = (save_adapter(model.path, tmp_path / f"brand{n}", n, T5_DECODER) for n in range(2))
    one, other = (newsroom.store.add(locate_model(str(each))).id for each in made)
    post = newsroom.store.for_brand("Post")
    async with newsroom.serving() as client:

        async def answer(brand):
            given = await client.generate(Article(body=ARTICLE, brand=brand))
            scores = [(each.text, each.log_probability) for each in given.suggestions]
            return given.model_version, scores

        before = await answer("Courier")
        post.change(lambda now: now.promoted(one).on_trial(other, 1e-9))
        await eventually(lambda: newsroom.router.route_of("post").canary)
        own, unchanged = await asyncio.gather(answer(" POST"), answer("Courier"))
        assert (unchanged, own[0]) == (before, one)
        assert own[1] != before[1]
        assert (await client.get_model()).brand_versions == {"post": one}
        current, canary, _ = newsroom.router.route_of("post")
        assert current.running is canary.running is newsroom.router.current.running

        post.change(lambda now: now.rolled_back().rolled_back())
        await eventually(lambda: not newsroom.router.routes.get("post"))
        assert await answer("Post") == before


async def test_one_brands_damage_leaves_it_a_model_and_holds_back_no_other(newsroom):
    post = newsroom.store.for_brand("Post")
    broken = newsroom.store.add(locate_model(newsroom.options.model), "broken").id
    newsroom.promote(newsroom.a)
    post.change(lambda now: now.promoted(newsroom.b).promoted(broken))
    newsroom.damage(broken)
    async with newsroom.serving():
        assert newsroom.router.route_of("post").current.version == newsroom.b
        next(newsroom.folder.glob("brands/*/*.json")).write_text("{")
        newsroom.promote(newsroom.b)
        await eventually(lambda: newsroom.router.current.version == newsroom.b)
        assert ("post" in newsroom.router.routes, newsroom.metric("model_behind")) == (True, 1)


async def deep_check(client):
    checked = await client.check(ARTICLE, "Bridge to close", deep_check=True)
    return checked.model_version, checked.verifier_version


async def test_a_stored_copy_grades_in_the_defaults_place_and_outlives_a_retrain(
    newsroom, tiny_models, tmp_path
):
    default = save_graded(tiny_models["smollm3"], tmp_path)
    stored = newsroom.store.add(locate_model(str(shutil.copytree(default, tmp_path / "copy")))).id
    newsroom.promote(stored)
    newsroom.options = replace(newsroom.options, default_verifier=str(default))
    async with newsroom.serving() as client:
        assert await deep_check(client) == (stored, stored)
        first_writer = weakref.ref(newsroom.router.current)
        newsroom.promote(newsroom.a)
        await eventually(lambda: gc.collect() is not None and first_writer() is None)
        assert await deep_check(client) == (newsroom.a, stored)
    async with newsroom.serving() as client:
        assert await deep_check(client) == (newsroom.a, locate_model(str(default)).version())
        assert (await client.generate(ARTICLE)).legal_checked


@pytest.mark.parametrize(
    ("option", "kind"), [("verifier", "t5-1.1"), ("verifier", "nli"), ("default_verifier", "nli")]
)
async def test_any_other_verifier_says_that_no_legal_check_ran(newsroom, tiny_models, option, kind):
    other = locate_model(str(tiny_models[kind]))
    newsroom.options = replace(newsroom.options, **{option: str(other.path)})
    async with newsroom.serving() as client:
        for answer in (await client.check(ARTICLE, "Bridge"), await client.generate(ARTICLE)):
            assert (answer.verifier_version, answer.legal_checked) == (other.version(), False)
        assert (await client.get_model()).judge_version == other.version()


async def test_another_language_gets_the_multilingual_verifier(newsroom, tiny_models, tmp_path):
    english = locate_model(str(tiny_models["nli"]))
    other = locate_model(str(shutil.copytree(english.path, tmp_path / "other")))
    folders = {"default_verifier": str(english.path), "multilingual_verifier": str(other.path)}
    newsroom.options = replace(newsroom.options, **folders)
    finnish = "Kaupunginvaltuusto päätti tiistaina sulkea sillan autoilta kahdeksi vuodeksi."
    async with newsroom.serving() as client:
        for body, verifier in ((finnish, other), (ARTICLE, english)):
            assert (await client.check(body, "Silta")).verifier_version == verifier.version()


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("verifier", "absent: not a folder"),
        ("default_verifier", "not a folder. --verifier .*DeBERTa"),
    ],
)
async def test_a_server_does_not_start_without_its_verifier(newsroom, option, cause):
    newsroom.options = replace(newsroom.options, **{option: "./absent"})
    with pytest.raises(HeadsmithError, match=cause):
        async with newsroom.serving():
            pass


async def test_only_the_multilingual_verifier_is_done_without(newsroom):
    newsroom.options = replace(newsroom.options, multilingual_verifier="./absent")
    async with newsroom.serving() as client:
        response = await client.generate(ARTICLE, allow_any_language=True)
        assert response.suggestions
        assert response.unverified == "the verifier ./absent could not be loaded"


async def test_none_turns_off_the_default(newsroom):
    newsroom.options = replace(newsroom.options, verifier="none", default_verifier="./absent")
    async with newsroom.serving() as client:
        response = await client.generate(ARTICLE)
        assert (response.verifier_version, response.unverified) == ("", "")


async def test_a_client_spreads_its_calls_over_a_names_addresses(newsroom, monkeypatch):
    monkeypatch.setenv("no_grpc_proxy", "127.0.0.1")
    async with newsroom.serving():
        one = newsroom.server
        async with (
            newsroom.serving(),
            AsyncClient(f"ipv4:{one.address},{newsroom.server.address}") as client,
        ):
            for _ in range(20):
                await client.get_model()
            assert 5 <= newsroom.metric("requests_total", method="GetModel", code="OK") <= 15


async def test_a_brands_taste_runs_on_the_same_engine_and_changes_no_other_brand(
    newsroom, tmp_path
):
    newsroom.promote(newsroom.a)
    writer = str(newsroom.store.fetch(newsroom.a, tmp_path))
    Taste(model=writer, grader_version="", case="title", weights={}).write(tmp_path / "taste")
    taste = newsroom.store.add(locate_model(str(tmp_path / "taste"))).id
    async with newsroom.serving() as client:

        async def texts(brand):
            answer = await client.generate(Article(body=ARTICLE, brand=brand))
            return answer.model_version, [each.text for each in answer.suggestions]

        before = await texts("Courier")
        newsroom.store.for_brand("Post").change(lambda now: now.promoted(taste))
        await eventually(lambda: "post" in newsroom.router.routes)
        assert await texts("Courier") == before
        version, own = await texts("Post")
        assert (version, own != before[1]) == (taste, True)
        assert newsroom.router.route_of("Post").current.running is newsroom.router.current.running
        await eventually(lambda: len(newsroom.events) == 3)
    assert [len(each.generation.pools) for each in newsroom.events] == [1, 1, 1]
