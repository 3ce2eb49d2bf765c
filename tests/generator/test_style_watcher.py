"""Reloading the house style, one look at a time and then in a server with a worker."""

import json
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from urllib.request import Request, urlopen

import pytest
from prometheus_client import CollectorRegistry

from headsmith_generator.options import Limits
from headsmith_generator.pipeline import Pipeline
from headsmith_generator.style.house import read_house_style
from headsmith_generator.style_watcher import StyleWatcher
from headsmith_shared.client import Client
from tests.support.llm_stub import llm_stub
from tests.support.places import ARTICLE
from tests.support.processes import metric, server_process, until

FIRST = '[default]\ncase = "sentence"\nbanned = ["slams"]\n'
SECOND = '[default]\ncase = "sentence"\nbanned = ["blasts"]\n'


class Watched:
    def __init__(self, path):
        self.path, self.registry = path, CollectorRegistry()
        self.pipeline = Pipeline(read_house_style(path), Limits())
        self.watcher = StyleWatcher(path, self.pipeline, self.registry)

    async def banned_after(self, looks):
        for _ in range(looks):
            await self.watcher.look()
        return self.pipeline.house.default.banned

    @property
    def behind(self):
        return self.registry.get_sample_value("headsmith_style_behind")


@pytest.fixture
def watched(tmp_path):
    """The file is laid out as Kubernetes mounts a ConfigMap."""
    (tmp_path / "..first").mkdir()
    (tmp_path / "..first/style.toml").write_text(FIRST)
    (tmp_path / "..data").symlink_to("..first")
    (tmp_path / "style.toml").symlink_to("..data/style.toml")
    return Watched(tmp_path / "style.toml")


@pytest.fixture
def logged(monkeypatch):
    lines = []

    def note(event, **fields):
        lines.append((event, fields))

    recorder = SimpleNamespace(info=note, error=note)
    monkeypatch.setattr("headsmith_generator.style_watcher.log", recorder)
    return lines


def in_place(path, text):
    path.write_text(text)


def by_renaming(path, text):
    path.with_suffix(".new").write_text(text)
    path.with_suffix(".new").replace(path)


def by_swapping_a_link(path, text):
    path.with_name("..second").mkdir()
    (path.with_name("..second") / path.name).write_text(text)
    path.with_name("..data_tmp").symlink_to("..second")
    path.with_name("..data_tmp").replace(path.with_name("..data"))


@pytest.mark.parametrize("save", [in_place, by_renaming, by_swapping_a_link])
async def test_a_saved_style_is_served(watched, logged, save):
    assert (await watched.banned_after(3), logged) == (["slams"], [])
    save(watched.path, SECOND)
    assert await watched.banned_after(4) == ["blasts"]
    version = read_house_style(watched.path).version
    assert logged == [("reloaded the house style", {"style_version": version})]


async def test_no_part_of_a_file_that_is_being_written_is_served(watched):
    for part in ("", SECOND[:14], SECOND[: SECOND.index("banned")], SECOND[:-3]):
        watched.path.write_text(part)
        assert (await watched.banned_after(1), watched.behind) == (["slams"], 0)
    watched.path.write_text(SECOND)
    assert await watched.banned_after(2) == ["blasts"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        ("", "it sets nothing"),
        ("# Our style.\nformat_version = 1\n[default]\n", "it sets nothing"),
        (SECOND[:-3], "not valid TOML"),
        ("[default]\nbaned = []", "default.baned: Extra inputs"),
        ('[default]\nbanned = ["a\\u0000b"]', "default.banned.0: it has a control character"),
        pytest.param("a = " + "[" * 5000, "recursion", id="nested"),
    ],
)
async def test_a_bad_file_keeps_the_style_and_says_why_once(watched, logged, content, cause):
    for _ in range(2):  # The same fault is news again once it has been mended.
        logged.clear()
        watched.path.unlink()
        if content is not None:
            watched.path.write_text(content)
        assert (await watched.banned_after(5), watched.behind) == (["slams"], 1)
        assert cause in watched.watcher.fault
        assert logged == [("kept the earlier house style", {"cause": watched.watcher.fault})]
        watched.path.write_text(FIRST)
        await watched.banned_after(2)
        assert (watched.watcher.fault, watched.behind) == ("", 0)


async def test_a_file_that_was_always_empty_is_no_fault(tmp_path):
    (tmp_path / "style.toml").touch()
    watched = Watched(tmp_path / "style.toml")
    assert (await watched.banned_after(3), watched.behind) == ([], 0)


def test_a_server_and_its_worker_follow_the_file_and_a_call_keeps_one_style(tmp_path):
    style, tokens = tmp_path / "style.toml", tmp_path / "tokens"
    style.write_text(FIRST)
    tokens.write_text("all\ncourier suggest brands=Courier\n")
    flags = ("--style", style, "--follow-seconds=0.02", "--workers=1", "--token-file", tokens)
    with (
        ThreadPoolExecutor(1) as caller,
        llm_stub() as llm,
        server_process(*flags, *llm.flags, "--verifier=none", drain_log=True) as server,
        Client(server.grpc, token="all") as client,
    ):
        llm.headlines = ["Council votes to close the bridge"]

        def offered():
            response = client.generate(ARTICLE, slots=["web", "push"], count=2)
            return [each.text for each in response.suggestions]

        first = client.get_model().style_version
        llm.gate.clear()
        under_way = caller.submit(offered)
        until(lambda: llm.asked)
        by_renaming(style, '[default]\ncase = "title"\nslots.teaser = { sentence = true }')
        until(lambda: client.get_model().style_version != first)
        llm.gate.set()
        assert under_way.result() == ["Council votes to close the bridge"] * 2
        assert offered() == ["Council Votes to Close the Bridge"] * 2

        good = client.get_model()
        assert (good.sentence_slots[-1], good.style_error) == ("teaser", "")
        by_renaming(style, "[brands.Secret]\ncase = 1")
        assert "brands.Secret.case" in until(lambda: client.get_model().style_error)
        assert client.get_model().style_version == good.style_version
        assert offered() == ["Council Votes to Close the Bridge"] * 2
        assert metric(server, "headsmith_style_behind") == 1
        asked = Request(f"http://{server.http}/v1/model", None, {"Authorization": "Bearer courier"})
        with urlopen(asked) as answer:
            told = json.load(answer)["style_error"]
        assert told == "the style file cannot be used: the server's log says why"
