"""From a suggestion to a retrained model and back, on real processes. The editors are simulated."""

import json
import os
import random
import re
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import count, groupby

import pytest

from headsmith.v1.events_pb2 import EditorPick, Event
from headsmith_shared.client import Article, Client
from headsmith_shared.events.kafka import KafkaOptions
from headsmith_shared.events.sinks import KafkaSink
from headsmith_shared.model_store.locate import locate_model
from headsmith_shared.model_store.store import ModelStore
from tests.support.events import serialised
from tests.support.monitoring import alerts, panel_queries, prometheus
from tests.support.newsroom import HOUSE_HEADLINES, bridge_story
from tests.support.places import ROOT
from tests.support.processes import (
    HEADSMITH,
    evaluator_process,
    headsmith,
    metric,
    server_process,
    until,
)

STORIES = 120
QUICKLY = [
    "finetune.learning_rate=0.02",
    "finetune.max_steps=100",
    "preferences.max_steps=3",
    "micro_batch_size=16",
]


@contextmanager
def under_load(address):
    """Yields, for each caller, the versions that have answered. A failed call raises at the end."""
    answered, stop = [[] for _ in range(4)], threading.Event()

    def call(versions):
        with Client(address) as client:
            for number in count():
                versions.append(
                    client.generate(bridge_story(number), purpose="evaluation").model_version
                )
                if stop.is_set():
                    return

    with ThreadPoolExecutor() as pool:
        callers = [pool.submit(call, each) for each in answered]
        try:
            until(lambda: all(answered))
            yield answered
        finally:
            stop.set()
        for each in callers:
            each.result()


def edit_the_news(generator, sink):
    draw, picks = random.Random(0), []
    with Client(generator.grpc) as client:
        for number in range(STORIES):
            article = Article(
                id=f"a-{number}", brand=("Post", "Courier")[number % 2], body=bridge_story(number)
            )
            answer = client.generate(article)
            pick = EditorPick(
                generation_id=answer.generation_id, published_headline=draw.choice(HOUSE_HEADLINES)
            )
            if number % 20 == 0:
                pick.suggestion_id = answer.suggestions[0].id
            picks.append(Event(id=f"pick-{number}", article_id=article.id, editor_pick=pick))
    sink.send(list(serialised(picks)))


@pytest.mark.system
@pytest.mark.timeout(1200)
def test_generate_pick_test_retrain_promote_and_roll_back(tiny_models, kafka, postgres, tmp_path):
    topic, store = kafka.new_topic(), ModelStore(str(tmp_path / "store"))
    first = store.add(locate_model(str(tiny_models["writer"])), "first").id
    store.change(lambda now: now.promoted(first))
    at_store = ("--store", tmp_path / "store")
    (tmp_path / "style.toml").write_text("[default.slots.ticker]\nmax_chars = 30\n")
    with (
        server_process(
            *at_store,
            "--follow-seconds=0.1",
            f"--style={tmp_path / 'style.toml'}",
            "--publish-text",
            "--threads=1",
            *kafka.flags(topic),
            drain_log=True,
        ) as generator,
        evaluator_process("--database", postgres.new_database(), *kafka.flags(topic)) as evaluator,
        prometheus(tmp_path, generator=generator.http, evaluator=evaluator.http) as query,
        closing(KafkaSink(KafkaOptions(kafka.address, topic))) as sink,
    ):
        retrain = ["retrain", *at_store, "--evaluator", evaluator.grpc, "--work", tmp_path / "work"]
        retrain += ["--min-new=100", "--json", *(f"--set={each}" for each in QUICKLY)]

        edit_the_news(generator, sink)
        arms = (f"{HOUSE_HEADLINES[0]}=0.04", "A dull one=0.01")
        subprocess.run(
            [sys.executable, ROOT / "examples/ab_system.py", "a-3", *arms, *kafka.flags(topic)],
            check=True,
        )
        until(lambda: metric(evaluator, "headsmith_events_total") == 2 * STORIES + 20)

        # Stopped as a supervisor would, once the workers are training, and then run again.
        with subprocess.Popen([*HEADSMITH, *retrain], stderr=subprocess.PIPE, text=True) as stopped:
            said = []
            assert any(
                said.append(line) or "starting at step 0" in line for line in stopped.stderr
            ), said
            assert "another retrain is still running" in headsmith(*retrain).stderr
            stopped.send_signal(signal.SIGTERM)
            stopped.stderr.read()
        assert (stopped.returncode, store.pointers().current) == (130, first)

        with subprocess.Popen(
            [*HEADSMITH, *retrain], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        ) as resumed:
            until(
                lambda: any(tmp_path.glob("work/*/*/predictions")) or resumed.poll() is not None,
                300,
            )
            with under_load(generator.grpc) as answered:
                output, log = resumed.communicate()
                assert resumed.returncode == 0, log
                [verdict] = json.loads(output)["rounds"]
                assert verdict["outcome"] == "promoted", log + output
                second = verdict["challenger"]
                until(lambda: all(each[-2:] == [second] * 2 for each in answered))
                with Client(generator.grpc) as client:
                    assert (
                        "bridge" in client.generate(bridge_story(999)).suggestions[0].text.lower()
                    )
                until(lambda: query(f'headsmith_model_share{{version="{second}"}}'))
                assert headsmith("models", "rollback", *at_store).returncode == 0
                until(lambda: all(each[-2:] == [first] * 2 for each in answered))
        assert "resuming retrain" in log
        assert "training an adapter: the preferences stage" in log
        assert log.count("Starting Ray") <= 1
        assert verdict["counts"]["pairs"] > 200
        assert {each["brand"] for each in verdict["checks"]} == {None, "post", "courier"}
        for each in answered:
            assert [version for version, _ in groupby(each)] == [first, second, first]
        assert not [each for each in os.scandir(tmp_path / "work") if each.is_dir()]

        # The same data must not bring back a model that was rolled back.
        [again] = json.loads(headsmith(*retrain).stdout)["rounds"]
        assert again["outcome"] == "too little data"
        assert store.pointers().current == first

        autoscaling = (ROOT / "deploy/kubernetes/generator.yaml").read_text()
        queries = [*panel_queries(), *(each["expr"] for each in alerts())]
        for name in set(
            re.findall(r"\b(?:headsmith|process)_\w+", " ".join([*queries, autoscaling]))
        ):
            assert query(name), name
        for each in panel_queries():
            assert query(each), each
        assert not query('ALERTS{alertname!~"Headsmith(Slow|.*torDown)"}')
