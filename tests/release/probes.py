"""Each probe uses what a release stored, as a user would, and returns what it saw.

A probe runs in a scratch copy of the release's files. The recorder keeps the release's own
answers, and the tests ask the same of this checkout. So a probe that has been recorded must go on
asking the same: to ask more, add another.
"""

import json
import os
import socket
import sys
from pathlib import Path
from urllib.request import urlopen

import grpc
import openpyxl
import psycopg
from prometheus_client.parser import text_string_to_metric_families

from headsmith.v1.evaluator_pb2 import RecordRequest
from headsmith.v1.evaluator_pb2_grpc import EvaluatorServiceStub
from headsmith_shared.client import Client, Decoding
from tests.release import brand_probes, surface
from tests.release.command import json_lines, output, train
from tests.support.processes import server_process

FLOAT32 = ("--device=cpu", "--threads=1", "--precision=float32")  # int8 differs between CPUs.
FINETUNE = ("finetune", "model=models/t5-base", "corpus=corpus", "out=models/t5")
FINETUNE += ("learning_rate=0.02", "schedule=constant", "warmup_steps=2", "batch_size=8")
FINETUNE += ("article_tokens=24", "micro_batch_size=8")
STEPS = 60
_READS = ("picks", "tests", "tests/summary", "test?test_id=t0", "weights?test_id=t0", "feedback")


def corpus():
    [scores] = json_lines("eval", "corpus", "--baseline=first-sentence", "--out=scores")
    return {
        "articles": json_lines("corpus", "show", "corpus"),
        "test split": [scores["articles_by_brand"], scores["chrf"]],
    }


def models():
    folders = [each.parent for each in sorted(Path("models").rglob("headsmith.json"))]
    return {each.as_posix(): _headlines(each) for each in folders}


def stored_adapter():
    """It finds its base within the store."""
    folder = output("models", "path", "current", brand_probes.AT, "--brand=Post").strip()
    return _headlines(folder)


def model_store():
    """Without its last change, the store is as if the retrain had died just before promoting.

    The next retrain then finishes that one, and prints the stored verdict.
    """
    [listing] = json_lines("models", "list", "--store=store")
    folders = {  # `path` verifies the checksums.
        each["id"]: output("models", "path", each["id"], "--store=store").strip()
        for each in listing["versions"]
    }
    headlines = _headlines(folders[listing["candidate"]])
    max(Path("store/history").glob("*.json")).unlink()
    [result] = json_lines("retrain", "--store=store", "--database=evaluator.db", "--work=work")
    verdict = result["rounds"][0]
    verdict["verdict_path"] = os.path.relpath(verdict["verdict_path"])
    return {"listing": listing, "headlines": headlines, "verdict": verdict}


def sqlite():
    return _database("evaluator.db")


def postgresql(url):
    return _database(_restored(url))


def sqlite_in_use():
    return _in_use("evaluator.db")


def postgresql_in_use(url):
    return _in_use(_restored(url))


def events():
    sent = json_lines("events", "send", "events.jsonl", "--database=new.db")
    return {"sent": sent} | _reports("new.db")


def feedback():
    return {"articles": json_lines("corpus", "show", "feedback.jsonl")}


def study():
    """One rater's workbook is filled in, but not yet imported."""
    before = json_lines("study", "report", "study")
    imported = json_lines("study", "import", "study", "study/workbooks/rater-3.xlsx")
    after = json_lines("study", "report", "study")
    rows = list(openpyxl.load_workbook("study/results.xlsx").active.values)
    by_column = [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]
    return {"before": before, "imported": imported, "after": after, "rows": by_column}


def server():
    """Both services, on the stored models and the events in protobuf."""
    command = [sys.executable, Path(__file__).with_name("inspected_server.py")]
    flags = ["--store=store", "--database=new.db", "--text-retention-days=36500", *FLOAT32]
    with (
        socket.create_server(("127.0.0.1", 0)) as broker,  # Silent, but it brings Kafka's metrics.
        server_process(
            *flags,
            f"--kafka=127.0.0.1:{broker.getsockname()[1]}",
            command=command,
            serve=["up"],
            drain_log=True,
        ) as running,
        Client(running.grpc) as client,
        grpc.insecure_channel(running.grpc) as channel,
    ):

        def get(path):
            with urlopen(f"http://{running.http}/{path}") as response:
                return response.read().decode()

        request = RecordRequest.FromString(Path("events.binpb").read_bytes())
        recorded = EvaluatorServiceStub(channel).Record(request, timeout=60, wait_for_ready=True)
        answers = {path: json.loads(get(f"v1/{path}")) for path in _READS}
        article = json_lines("corpus", "show", "corpus", "--limit=1")[0]["body"]
        greedy = Decoding(preset="PRESET_GREEDY", raw=True)
        written = client.generate(article, count=1, decoding=greedy, purpose="evaluation")
        model, families = client.get_model(), text_string_to_metric_families(get("metrics"))
        return json.loads(get("surface")) | {
            "metrics": {
                each.name: each.type
                for each in families
                if each.name.startswith("headsmith_") and not each.name.endswith("_created")
            },
            "stored": recorded.stored,
            "answers": answers,
            "served": [model.model_version, model.candidate_version, model.candidate_share],
            "headlines": [each.text for each in written.suggestions],
        }


def checkpoint():
    """The losses after it depend on its weights, optimizer, schedule and place in the data."""
    train(*FINETUNE, f"max_steps={STEPS + 5}")
    return {"metrics": _losses("models/t5")}


def preferences():
    keys = ("model=models/t5", "corpus=corpus", "preferences=feedback.jsonl", "out=chosen")
    train("preferences", *keys, "max_steps=2")
    return {"metrics": _losses("chosen")}


PROBES = {
    each.__name__: each
    for each in (
        *(surface.flags, surface.recipes, surface.errors, surface.python_names, server),
        *(corpus, models, model_store, sqlite, postgresql, events, feedback, study),
        *(checkpoint, preferences, sqlite_in_use, postgresql_in_use, stored_adapter),
        *(brand_probes.brand_histories, brand_probes.brand_verdict, brand_probes.python_retrain),
        *(brand_probes.tried_articles, brand_probes.interrupted_retrain, brand_probes.last_retrain),
    )
}


def _headlines(model):
    """The bare search and the model's own scores: ranking and warnings are free to improve."""
    common = ("corpus", "--limit=2", "--model", model, "--allow-any-language", *FLOAT32)
    written = json_lines("suggest", *common, "--raw", "--preset=greedy", "--max-tokens=12")
    return {
        "versions": [each["model_version"] for each in written],
        "written": [[one["text"] for one in each["suggestions"]] for each in written],
        "scores": [each["log_probability"] for each in json_lines("check", *common)],
    }


def _reports(database):
    at = f"--database={database}"
    return {
        "picks": json_lines("report", "picks", at),
        "tests": json_lines("report", "tests", at),
        "summary": json_lines("report", "tests", "--summary", at),
        "feedback": list(map(json.loads, output("events", "export", at).splitlines())),
    }


def _database(database):
    """Sent again, each event must be known, and the deleted article must stay out."""
    at = f"--database={database}"
    return {
        "set aside": json_lines("events", "list", at),
        "reports": _reports(database),
        "sent again": json_lines("events", "send", "events.jsonl", at),
        "sent late": json_lines("events", "send", "late-events.jsonl", at),
        "picks afterwards": json_lines("report", "picks", at)[0]["overall"],
    }


def _restored(url):
    with psycopg.connect(url) as connection:
        connection.execute(Path("evaluator.sql").read_text(encoding="utf-8"))
    return url


def _in_use(database):
    """Reports by brand and slot, and then events and a deletion that join what was stored."""
    at = f"--database={database}"

    def picks(*flags):
        return json_lines("report", "picks", at, *flags)[0]["overall"]

    def feedback(*flags):
        lines = map(json.loads, output("events", "export", at, *flags).splitlines())
        return [{key: each[key] for key in ("id", "chooser", "slot", "title")} for each in lines]

    def by_brand():
        answer = {}
        for brand in ("Post", "Courier"):
            tests = json_lines("report", "tests", at, f"--brand={brand}")
            answer[brand] = {
                "picks": picks(f"--brand={brand}"),
                "tests": sorted(each["test_id"] for each in tests),
                "feedback": feedback(f"--brand={brand}"),
            }
        return answer

    answer = {"by brand": by_brand(), "by slot": {e: picks(f"--slot={e}") for e in ("web", "push")}}
    answer["sent"] = json_lines("events", "send", "later-events.jsonl", at)
    for test in ("long-declared", "long-undeclared", "unstarted"):
        [answer[test]] = json_lines("report", "tests", at, f"--test={test}")
    output("events", "delete", "a-0", at)
    return answer | {"afterwards": by_brand()}


def _losses(model):
    lines = Path(model, "metrics.jsonl").read_text(encoding="utf-8").splitlines()
    return [
        {key: each[key] for key in ("kind", "step", "loss", "rate", "rows") if key in each}
        for each in map(json.loads, lines)
        if each["kind"] in ("start", "step", "validation")
    ]
