"""Events on a real disk, between publishers and sinks in this process."""

import asyncio
import os
import re
import subprocess
import threading
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
from prometheus_client import CollectorRegistry

from headsmith.v1 import evaluator_pb2 as pb_evaluator
from headsmith.v1 import generator_pb2 as pb
from headsmith.v1.events_pb2 import Event
from headsmith_cli.tasks import servers
from headsmith_evaluator.evaluator import Evaluator
from headsmith_evaluator.options import EvaluatorOptions
from headsmith_generator.delivery import backlog, sender
from headsmith_generator.delivery.destination import Destination
from headsmith_generator.options import PublishOptions
from headsmith_generator.pipeline import Generation
from headsmith_generator.publisher import Publisher
from headsmith_shared.errors import HeadsmithError, Reason
from headsmith_shared.events.labels import Label
from headsmith_shared.events.outbox import Outbox, SinkIdentity, erase_article
from headsmith_shared.rpc.channel import Connection
from tests.support.events import generation, record
from tests.support.places import missing
from tests.support.serving import eventually

BLOCK = 4096


class Sink:
    """Like an evaluator, it fails a whole call because of one event."""

    def __init__(self, is_up=True, refusal=Reason.NOT_ALLOWED):
        self.ids, self.is_up, self.refused_brands, self._refusal = [], is_up, set(), refusal

    def send(self, serialised):
        events = [Event.FromString(each.payload) for each in serialised]
        if not self.is_up:
            raise HeadsmithError(Reason.NOT_SERVING, "unreachable")
        if any(each.brand in self.refused_brands for each in events):
            raise HeadsmithError(self._refusal, "not that one")
        assert all(each.generation.article_text == f"Words of {each.id}." for each in events)
        self.ids += [each.id for each in events]
        return []

    def close(self):
        pass


class Generator:
    def __init__(self, root, sink, room=2**30, **identity):
        self._registry = CollectorRegistry()
        options = PublishOptions(text=True, buffer_bytes=room, folder=root)
        destination = Destination(sink, options, SinkIdentity(**identity))
        self._publisher = Publisher(destination, self._registry)
        self.close = self._publisher.close

    async def answer(self, *generation_ids, **article):
        for each in generation_ids:
            request = pb.GenerateRequest(article=pb.Article(body=each, **article))
            response = pb.GenerateResponse(generation_id=each)
            await self._publisher.publish(
                request, Generation(response, f"Words of {each}."), None, ()
            )

    def metric(self, name, **labels):
        return self._registry.get_sample_value(f"headsmith_{name}", labels)


@pytest.fixture
def root(tmp_path):
    return tmp_path / "outbox"


@pytest.fixture
def start(root, monkeypatch):
    monkeypatch.setattr(sender, "_FLUSH_SECONDS", 0)
    with ExitStack() as stack:

        def start(sink, root=root, **options):
            return stack.enter_context(closing(Generator(root, sink, **options)))

        yield start


def files(root):
    return sorted(root.glob("*/*"))


def on_disk(root):
    return {Event.FromString(each.read_bytes()[4:]).id for each in files(root)}


async def test_an_event_is_private_on_disk_from_its_answer_until_it_is_acknowledged(start, root):
    generator = start(sink := Sink(is_up=False))
    await generator.answer("g1")
    [file] = files(root)
    assert b"Words of g1." in file.read_bytes()
    assert [each.stat().st_mode & 0o777 for each in (root, file.parent, file)] == [
        0o700,
        0o700,
        0o600,
    ]
    assert generator.metric("oldest_event_seconds", sink="own") > 0
    sink.is_up = True
    await eventually(lambda: generator.metric("events_buffered") == 0)
    assert (sink.ids, files(root)) == (["g1"], [])
    assert generator.metric("oldest_event_seconds", sink="own") == 0


async def test_events_are_synced_in_the_background_even_while_the_sink_hangs(
    start, root, monkeypatch
):
    synced, sink, hang = {}, Sink(), threading.Event()
    sink.send = lambda _: hang.wait() and []

    def fsync(descriptor):
        synced[os.fstat(descriptor).st_ino] = threading.current_thread().name

    monkeypatch.setattr(os, "fsync", fsync)
    await start(sink).answer("g1")
    [file] = files(root)
    await eventually(lambda: {file.stat().st_ino, file.parent.stat().st_ino} <= synced.keys())
    assert set(synced.values()) == {"outbox-tender"}
    hang.set()


async def test_damaged_and_unfinished_files_cost_no_other_event(start, root):
    first = start(Sink(is_up=False))
    await first.answer("cut", "emptied", "changed", "unfinished", "whole")
    first.close()
    cut, emptied, changed, unfinished, _ = files(root)
    cut.write_bytes(cut.read_bytes()[:-3])
    emptied.write_bytes(b"")
    changed.write_bytes(changed.read_bytes().replace(b"Words", b"Wards"))
    long_ago = Label.parse(unfinished.name)._replace(nanoseconds=1)
    unfinished.rename(unfinished.with_name(f"{long_ago.name}.partial"))
    (later_format := cut.with_suffix(".v2")).write_bytes(b"?")
    second = start(sink := Sink())
    await eventually(lambda: second.metric("events_buffered") == 0)
    assert (sink.ids, files(root)) == (["whole"], [later_format])
    assert second.metric("events_dropped_total") == 3  # The unfinished one had no answer.


async def test_generators_share_out_what_one_left_and_send_nothing_to_another_sink(start, root):
    sink, staging = Sink(is_up=False), Sink()
    staying, gone = [start(sink) for _ in range(2)], start(Sink(is_up=False))
    other = start(staging, address="staging")
    left = [f"g{number:03}" for number in range(250)]
    await gone.answer(*left)
    gone.close()
    await eventually(lambda: all(each.metric("events_buffered") == 250 for each in staying))
    await eventually(lambda: other.metric("oldest_event_seconds", sink="other") > 0)
    sink.is_up = True
    await eventually(lambda: not files(root))
    assert (sorted(sink.ids), staging.ids) == (left, [])


async def test_an_old_address_s_events_are_sent_once_their_files_are_moved(start, root):
    misspelt = start(Sink(is_up=False), address="misspelt")
    await misspelt.answer("g1")
    misspelt.close()
    mended = start(sink := Sink(), address="right")
    assert mended.metric("oldest_event_seconds", sink="other") > 0
    [file], [folder] = files(root), root.glob("right-*")
    file.rename(folder / file.name)
    await eventually(lambda: sink.ids == ["g1"])


async def test_an_event_with_no_brand_is_never_sent_with_another_site_s_token(start, root):
    courier = start(Sink(is_up=False), token="courier", place="one:1")
    await courier.answer("nameless")
    await courier.answer("named", brand="Courier")
    courier.close()
    post = start(sink := Sink(), token="post", place="two:1")
    await eventually(lambda: post.metric("events_buffered") == 0)
    assert (sink.ids, on_disk(root)) == (["named"], {"nameless"})
    start(sink, token="courier's new one", place="one:1")
    await eventually(lambda: sink.ids == ["named", "nameless"])


def test_generators_on_any_free_port_are_not_taken_for_one():
    peer = Connection("evaluator", "127.0.0.1:1", None, False, None, timeout=1)

    def places(port):
        return {servers.to_evaluator(peer, PublishOptions(), port).identity.place for _ in "ab"}

    assert (len(places(0)), len(places(50051))) == (2, 1)


@pytest.mark.parametrize("refusal", [Reason.NOT_ALLOWED, Reason.INTERNAL, Reason.NOT_SERVING])
async def test_a_refused_event_holds_up_no_other_and_arrives_whole_once_mended(
    start, root, refusal
):
    generator = start(sink := Sink(is_up=False, refusal=refusal))
    sink.refused_brands = {"Post"}
    await generator.answer("refused", brand="Post")
    await generator.answer("g1", "g2")
    sink.is_up = True
    await eventually(lambda: generator.metric("events_buffered") == 1)
    assert (sorted(sink.ids), on_disk(root)) == (["g1", "g2"], {"refused"})
    sink.refused_brands = set()
    await eventually(lambda: not files(root))
    assert sorted(sink.ids) == ["g1", "g2", "refused"]
    assert generator.metric("events_dropped_total") == 0


async def test_refused_events_that_fill_the_outbox_make_way(start, root):
    generator = start(sink := Sink(), room=3 * BLOCK)
    sink.refused_brands = {"Post"}
    await generator.answer("r1", "r2", brand="Post")
    for each in ("g1", "g2"):  # The second shows that the sender is done with the first batch.
        await generator.answer(each)
        await eventually(lambda: generator.metric("events_buffered") == 2)
    await generator.answer("r3", brand="Post")
    await generator.answer("g3")
    await eventually(lambda: sink.ids == ["g1", "g2", "g3"])
    assert generator.metric("events_dropped_total") == 1


async def test_the_bound_counts_what_an_earlier_process_left(start, root):
    for ids in (("g1", "g2"), ("g3", "g4")):
        generator = start(Sink(is_up=False), room=3 * BLOCK)
        await generator.answer(*ids)
        generator.close()
    assert on_disk(root) == {"g1", "g2", "g3"}
    assert generator.metric("events_dropped_total") == 1


@pytest.fixture
def small_disk(tmp_path):
    """A file system of 64 KiB, and a function that remounts it. Only its holder has it mounted."""
    command = ["unshare", "--user", "--map-root-user", "--mount", "sh"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as holder:

        def mount(options):
            print(f"mount {options} {tmp_path}; echo $?", file=holder.stdin, flush=True)
            return holder.stdout.readline() == "0\n"

        if not mount("-t tmpfs -o size=64k small"):
            missing("a user namespace that may mount")
        yield Path(f"/proc/{holder.pid}/root{tmp_path}"), mount


async def test_a_full_disk_fails_no_answer_and_gets_the_events_when_it_has_room(
    start, small_disk, monkeypatch
):
    monkeypatch.setattr(backlog, "MEMORY_BYTES", 2 * BLOCK)
    disk, _ = small_disk
    generator = start(sink := Sink(), root=(root := disk / "outbox"))
    (disk / "filler").write_bytes(bytes(64 * 1024))
    await generator.answer("g1")
    await eventually(lambda: generator.metric("events_buffered") == 0)
    sink.is_up = False
    await generator.answer("g2", "g3", "lost")
    assert generator.metric("outbox_errors_total") >= 3
    assert generator.metric("events_dropped_total") == 1
    (disk / "filler").unlink()
    generator.close()
    assert (sink.ids, on_disk(root)) == (["g1"], {"g2", "g3"})


async def test_a_read_only_disk_s_events_are_sent_once_and_removed_later(start, small_disk):
    disk, mount = small_disk
    first = start(Sink(is_up=False), root=(root := disk / "outbox"))
    await first.answer("g1")
    first.close()
    await eventually(lambda: mount("-o remount,ro -t tmpfs small"))
    second = start(sink := Sink(), root=root)
    await second.answer("g2")
    await asyncio.sleep(2.5)  # For the folder to be listed again.
    assert second.metric("outbox_errors_total") > 0
    with pytest.raises(HeadsmithError, match=r"cannot erase.*Read-only"):
        erase_article(root, "a1", None, ["g1"])
    assert mount("-o remount,rw -t tmpfs small")
    await eventually(lambda: not files(root))
    assert sorted(sink.ids) == ["g1", "g2"]


async def test_a_stuck_disk_stops_neither_answers_nor_their_events(start, root, monkeypatch):
    unstuck, write = threading.Event(), Outbox.write
    monkeypatch.setattr(Outbox, "write", lambda *arguments: unstuck.wait() and write(*arguments))
    generator = start(sink := Sink())
    await generator.answer("g1", "g2")
    await eventually(lambda: sink.ids == ["g1", "g2"])
    assert generator.metric("outbox_errors_total") == 2
    unstuck.set()
    generator.close()
    assert not files(root)


@pytest.mark.parametrize(
    ("brand", "erased"),
    [
        ("straße".casefold(), {"its", "its draft", "other sink"}),
        ("", {"no brand"}),
        (None, {"its", "its draft", "other sink", "no brand", "other brand"}),
    ],
)
async def test_an_article_is_erased_beside_running_generators(start, root, brand, erased):
    generator = start(sink := Sink(is_up=False))
    await generator.answer("earlier story's draft", brand="Straße", draft_id="d")
    await generator.answer("earlier story", brand="Straße", id="16", draft_id="d")
    await generator.answer("its draft", brand="Straße", draft_id="d")
    await generator.answer("other brand's draft", brand="Post", draft_id="d")
    await generator.answer("its", brand="STRASSE", id="17", draft_id="d")
    await generator.answer("later story's draft", brand="Straße", draft_id="d")
    await generator.answer("other brand", brand="Post", id="17")
    await generator.answer("no brand", id="17")
    await generator.answer("picked draft", "unrelated draft")
    await start(sink, address="other").answer("other sink", brand="Straße", id="17")
    erased, everything = {*erased, "picked draft"}, on_disk(root)
    assert {each.id for each in erase_article(root, "17", brand, ["picked draft"])} == erased
    assert on_disk(root) == everything - erased
    await asyncio.sleep(0.5)  # For an attempt that had read its event already.
    sink.is_up = True
    await eventually(lambda: not files(root) and generator.metric("events_buffered") == 0)
    assert set(sink.ids) == everything - erased
    assert generator.metric("events_dropped_total") == 0


async def test_damaged_and_unfinished_files_are_erased_too(start, root):
    assert erase_article(root, "17", None) == []  # There is no folder yet.
    generator = start(Sink(is_up=False))
    await generator.answer("g1", "g2", id="17")
    generator.close()
    damaged, unfinished = files(root)
    damaged.write_bytes(damaged.read_bytes()[1:])
    unfinished.rename(f"{unfinished}.partial")
    erase_article(root, "17", None)
    assert not files(root)


async def test_deleting_an_article_erases_its_waiting_events_and_its_stored_draft(
    start, root, tmp_path
):
    generator = start(Sink(is_up=False))
    await generator.answer("ours", id="17", brand="Courier", draft_id="d")
    await generator.answer("theirs", id="17", brand="Post")
    options = EvaluatorOptions(str(tmp_path / "events.db"), event_folder=root)
    with closing(Evaluator(options)) as evaluator:
        record(
            evaluator,
            generation("g", "", brand="Courier", draft_id="d", article_text="Words of g."),
        )
        evaluator.call(pb_evaluator.DeleteArticleRequest(article_id="17", brand="Courier"))
    left = b"".join(each.read_bytes() for each in tmp_path.rglob("*") if each.is_file())
    assert re.findall(rb"Words of \w+", left) == [b"Words of theirs"]
