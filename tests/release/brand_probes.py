"""Probes of a model store in which brands have their own versions, and of its retrains."""

import hashlib
import json
import os
from pathlib import Path
from urllib.request import urlopen

from prometheus_client.parser import text_string_to_metric_families

import headsmith_workflows
from tests.release.command import json_lines, output
from tests.support.processes import evaluator_process, until

STORE, ARCHIVE, WORK = "brand-store", "brand-archive.jsonl.gz", "brand-work"
RECORDED_IN = "/srv/newsroom"  # What stored files have in place of the recording machine's folder.
AT = f"--store={STORE}"
RETRAIN = ("retrain", ARCHIVE, AT, f"--work={WORK}", "--min-new=40", "--verifier=none")
CHALLENGE = (*RETRAIN, "--challenger=models/adapter", "--rouge-margin=100", "--warning-margin=100")


def brand_histories():
    """Each brand's listing, and then where a rollback takes it."""
    answer = {}
    for brand in ("Post", "Metro", "Courier", ""):
        [listing] = json_lines("models", "list", AT, f"--brand={brand}")
        current = output("models", "path", "current", AT, f"--brand={brand}").strip()
        answer["versions"] = listing.pop("versions")  # The same for all, but for their roles.
        answer[brand or "default"] = {"listing": listing, "served": Path(current).name}
    for brand in ("Post", "Metro"):
        [pointers] = json_lines("models", "rollback", AT, f"--brand={brand}")
        answer[brand]["rolled back"] = {key: pointers[key] for key in ("current", "candidate")}
    return answer


def brand_verdict():
    """Without its last change, a brand is as if its retrain had died just before promoting."""
    _undo_the_promotion()
    [result] = json_lines(*CHALLENGE, "--only=Post")
    [stored] = result["rounds"]
    stored["verdict_path"] = os.path.relpath(stored["verdict_path"])
    return {"round": stored, "top level": result.get("outcome")}


def python_retrain():
    """What the manual's example reads, of the same verdict."""
    _undo_the_promotion()
    result = headsmith_workflows.retrain(ARCHIVE, store=STORE, work=WORK, only=["Post"])
    [each] = result.rounds
    path = os.path.relpath(each.verdict_path)
    return {"brand": each.brand, "outcome": each.outcome, "reasons": each.reasons, "path": path}


def tried_articles():
    """A finished round is not repeated after a rollback, since its articles are on record."""
    _move_here()
    output("models", "rollback", AT, "--brand=Post")
    [result] = json_lines(*CHALLENGE, "--only=Post")
    return {"outcomes": [each["outcome"] for each in result["rounds"]]}


def interrupted_retrain():
    """It resumes with the same articles, and so keeps its id and counts."""
    _move_here()
    [result] = json_lines(*CHALLENGE, "--only=Courier")
    [resumed] = result["rounds"]
    return {key: resumed[key] for key in ("id", "brand", "current", "challenger", "counts")}


def last_retrain():
    """What the alerts read."""
    with evaluator_process(AT, "--database=new.db") as running:

        def gauges():
            with urlopen(f"http://{running.http}/metrics") as response:
                families = text_string_to_metric_families(response.read().decode())
            values = {one.name: int(one.value) for each in families for one in each.samples}
            names = ("ended_timestamp_seconds", "failed", "refused")
            return {name: values[f"headsmith_retrain_{name}"] for name in names}

        until(lambda: gauges()["ended_timestamp_seconds"])
        return gauges()


def _undo_the_promotion():
    max(Path(STORE).glob("brands/[Pp]ost-*/**/*.json")).unlink()


def _move_here():
    """A round is tied to the paths of its archive and store, which differ in this copy."""
    for path in (*Path(STORE).glob("retrains/*.json"), *Path(WORK).rglob("*.json")):
        path.write_bytes(path.read_bytes().replace(RECORDED_IN.encode(), os.fsencode(Path.cwd())))
    store = json.dumps([str(Path(STORE).absolute())]).encode()
    [folder] = Path(WORK).glob("round-*/")
    folder.rename(Path(WORK, f"round-{hashlib.sha256(store).hexdigest()[:16]}"))
