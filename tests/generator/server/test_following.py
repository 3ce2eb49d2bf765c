import asyncio
import gc
import shutil
import weakref
from contextlib import asynccontextmanager
from itertools import count

import pytest

from headsmith.v1.events_pb2 import Event
from headsmith_generator.options import GeneratorOptions, PublishOptions
from headsmith_generator.publishing import Destination
from headsmith_generator.service import GeneratorService
from headsmith_shared.client import Article, AsyncClient
from headsmith_shared.errors import HeadsmithError
from headsmith_shared.model_store.locate import locate_model
from headsmith_shared.model_store.pointers import Pointers
from headsmith_shared.model_store.store import ModelStore
from headsmith_shared.rpc.options import ServerOptions
from headsmith_shared.rpc.server import Server
from tests.support.places import ARTICLE
from tests.support.serving import eventually


class Desk:
    def __init__(self, model, folder):
        self.folder, self.events = folder, []
        self.store = ModelStore(str(folder))
        self.a, self.b = (self.store.add(locate_model(str(model)), name).id for name in "ab")
        self.options = GeneratorOptions(str(model), "cpu", store=str(folder), follow_seconds=0.02)

    def promote(self, version):
        self.store.change(lambda now: now.promoted(version))

    def damage(self, version):
        (self.folder / "versions" / version / "model.safetensors").write_bytes(b"half")

    def send(self, parcels):
        self.events += [Event.FromString(each.payload) for each in parcels]

    def close(self):
        pass

    @asynccontextmanager
    async def serving(self, **options):
        service = GeneratorService(self.options, Destination(self, PublishOptions()))
        async with Server(ServerOptions(port=0, http_port=None, **options), service) as self.server:
            await self.server.start()
            self.lineup = service.lineup
            async with AsyncClient(self.server.address) as client:
                yield client

    def metric(self, name, **labels):
        return self.server.registry.get_sample_value(f"headsmith_{name}", labels)


@pytest.fixture
def desk(tiny_models, tmp_path):
    return Desk(tiny_models["writer"], tmp_path)


async def test_no_call_fails_through_switches_and_reconnections_and_the_old_model_is_freed(desk):
    answered = []

    async def call_for_ever(client):
        for number in count():
            response = await client.generate(Article(id=str(number), body=ARTICLE))
            answered.append(response.model_version)

    async with desk.serving(connection_seconds=0.2) as client:
        first, network = (
            desk.lineup.current.version,
            weakref.ref(desk.lineup.current.writer.model.network),
        )
        callers = [asyncio.create_task(call_for_ever(client)) for _ in range(6)]
        await eventually(lambda: answered)
        for version in (desk.a, desk.b):
            desk.promote(version)
            await eventually(lambda version=version: answered[-6:] == [version] * 6)
        desk.store.change(Pointers.rolled_back)
        await eventually(lambda: answered[-6:] == [desk.a] * 6)
        assert all(each.cancel() for each in callers)
        await eventually(lambda: gc.collect() is not None and network() is None)
        await eventually(
            lambda: desk.metric("running_requests") == desk.metric("waiting_requests") == 0
        )
    assert list(dict.fromkeys(answered)) == [first, desk.a, desk.b]


async def test_a_refused_call_does_not_keep_a_retired_model(desk):
    async with desk.serving() as client:
        network = weakref.ref(desk.lineup.current.writer.model.network)
        with pytest.raises(HeadsmithError, match="count"):
            await client.generate(ARTICLE, count=999)
        desk.promote(desk.a)
        await eventually(lambda: gc.collect() is not None and network() is None)


async def test_a_share_goes_to_the_candidate_and_its_events_say_so(desk):
    desk.promote(desk.a)
    desk.store.change(lambda now: now.on_trial(desk.b, 0.5))
    async with desk.serving() as client:

        async def versions(body, **fields):
            calls = (client.generate(Article(id=f"s{n}", body=body), **fields) for n in range(24))
            return [each.model_version for each in await asyncio.gather(*calls)]

        chosen = await versions(ARTICLE[:300])
        assert set(chosen) == {desk.a, desk.b}
        assert await versions(ARTICLE[:200]) == chosen
        assert set(await versions(ARTICLE[:200], purpose="evaluation")) == {desk.a}
        about = await client.get_model()
        assert (about.model_version, about.candidate_version, about.candidate_share) == (
            desk.a,
            desk.b,
            0.5,
        )
        assert desk.metric("model_share", role="candidate", version=desk.b) == 0.5

        desk.store.change(Pointers.rolled_back)
        await eventually(lambda: not desk.lineup.candidate)
        assert set(await versions(ARTICLE[:200])) == {desk.a}
    trials = [
        (each.generation.trial.current, each.generation.trial.candidate) for each in desk.events
    ]
    assert trials == [(desk.a, desk.b)] * 48 + [("", "")] * 48


@pytest.mark.parametrize("fault", ["version", "entry", "history"])
async def test_the_old_model_stays_through_damage(desk, fault):
    desk.promote(desk.a)
    async with desk.serving() as client:
        assert desk.metric("model_behind") == 0
        if fault == "version":
            desk.damage(desk.b)
            desk.promote(desk.b)
        elif fault == "entry":
            (desk.folder / "history/00000002-0.json").write_text("{")
        else:
            shutil.rmtree(desk.folder / "history")
        await eventually(lambda: desk.metric("model_behind") == 1)
        assert (await client.generate(ARTICLE)).model_version == desk.a

        (desk.folder / "history/00000002-0.json").unlink(missing_ok=True)
        desk.promote(desk.a)
        await eventually(lambda: desk.metric("model_behind") == 0)


async def test_a_server_starts_on_the_version_before_a_damaged_one(desk):
    desk.promote(desk.a)
    desk.promote(desk.b)
    desk.damage(desk.b)
    async with desk.serving() as client:
        assert (await client.get_model()).model_version == desk.a
        assert desk.metric("model_behind") == 1
    desk.damage(desk.a)
    with pytest.raises(HeadsmithError, match=r"no promoted version loads: .*not as it was stored"):
        async with desk.serving():
            pass


async def test_a_client_spreads_its_calls_over_a_names_addresses(desk, monkeypatch):
    monkeypatch.setenv("no_grpc_proxy", "127.0.0.1")
    async with desk.serving():
        one = desk.server
        async with (
            desk.serving(),
            AsyncClient(f"ipv4:{one.address},{desk.server.address}") as client,
        ):
            for _ in range(20):
                await client.get_model()
            assert 5 <= desk.metric("requests_total", method="GetModel", code="OK") <= 15
