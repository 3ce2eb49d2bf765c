"""Has the Headsmith that is on the path write its files, and keeps its answers to the probes.

pin.py runs this, with a release on the path.
"""

import gzip
import json
import os
import random
import shutil
import sqlite3
import subprocess
import sys
import threading
from contextlib import chdir, closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import openpyxl
import torch
import transformers
from google.protobuf.json_format import MessageToJson

from headsmith.v1.evaluator_pb2 import RecordRequest
from headsmith_shared.errors import HeadsmithError
from headsmith_workflows import Stopped, retrain
from tests.release import brand_probes, samples
from tests.release.command import output, train
from tests.release.manual import Manual
from tests.release.probes import FINETUNE, FLOAT32, PROBES, STEPS
from tests.release.surface import CHECKOUT, required_arguments
from tests.support.postgres_server import postgres_server
from tests.support.tiny_models import save_tiny_model

# Models that start from nothing, by recipe. Their families name their own tensors.
_TRANSFORMER = "shape.embedding_size=8 shape.width=8 shape.layers=1 shape.heads=2"
_TRANSFORMER += " shape.inner_width=16 word2vec=false"
_NEW_MODELS = {
    "tiny": "row_tokens=32 shape.n_positions=256 shape.n_embd=8 shape.n_inner=16 shape.n_head=2",
    "transformer": _TRANSFORMER,
    "phrase": _TRANSFORMER,
    "universal": f"{_TRANSFORMER} shape.layers=2",
    "gru": "shape.embedding_size=8 shape.width=8 shape.layers=2 word2vec=false",
}


def record(out):
    with TemporaryDirectory() as scratch, postgres_server() as postgres:
        os.environ["HEADSMITH_HOME"] = f"{scratch}/home"
        os.environ["HEADSMITH_VERIFIER"] = "none"  # As in the tests.
        (stored := Path(scratch, "stored").resolve()).mkdir()
        with chdir(stored):
            write_corpus()
            write_models()
            write_events(postgres)
            write_model_store()
            write_brand_store()
            write_study()
        shutil.copytree(stored, out / "stored", ignore=shutil.ignore_patterns("*.lock"))
        write_answers(out, scratch, postgres)
        image = ["--exclude-source-info", "--output", out / "protos.binpb"]
        subprocess.run(["buf", "build", CHECKOUT / "protos", *image], check=True)
        for path in filter(Path.is_file, out.rglob("*")):
            for place in (scratch, CHECKOUT, Path(__file__).parent, sys.prefix):
                assert os.fsencode(place) not in path.read_bytes(), f"{path} names {place}"


def write_answers(out, scratch, postgres):
    manual, answers = Manual(CHECKOUT), {}
    for name, probe in PROBES.items():
        print(f"Asking: {name}", flush=True)
        url = [postgres.new_database()] if name.startswith("postgresql") else []
        with chdir(shutil.copytree(out / "stored", Path(scratch, name))):
            answers[name] = manual.shown(name, probe(*url))
        write_json(out / "answers" / f"{name}.json", answers[name])
    shown = answers["flags"] | answers["python_names"]
    required = {name: each for name, each in required_arguments().items() if name in shown}
    write_json(out / "required_arguments.json", required)


def write_corpus():
    archive = write_lines("archive.jsonl", map(json.dumps, samples.articles(range(24))))
    shares = ("--validation-share=0.2", "--test-share=0.2")
    output("corpus", "prepare", archive, "--out=corpus", *shares)
    archive.unlink()


def write_models():
    for recipe, shape in _NEW_MODELS.items():
        print(f"Training: {recipe}", flush=True)
        keys = ("corpus=corpus", f"out=models/{recipe}", "vocabulary_size=320", "max_steps=4")
        train(recipe, *keys, *shape.split(), "rate_scale=", "warmup_steps=1", "learning_rate=0.05")
        shutil.rmtree(f"models/{recipe}.run")
    print("Training: finetune", flush=True)
    write_random_t5(Path("models/t5-base"), Path("models/tiny"))
    train(*FINETUNE, f"max_steps={STEPS}", "keep_checkpoints=true")
    for earlier in sorted(Path("models/t5.run/checkpoints").glob("step-*"))[:-1]:
        shutil.rmtree(earlier)
    write_pointer_model()
    write_adapter()
    for plot in Path("models").glob("*/loss.png"):  # Larger than the weights, and never read.
        plot.unlink()
    hide_this_folder("models")


def write_pointer_model():
    print("Training: pointer", flush=True)
    (encoder := Path("encoder")).mkdir()
    config = transformers.AutoConfig.from_pretrained(save_tiny_model("xlm-roberta", encoder))
    config.update({"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2})
    transformers.XLMRobertaForMaskedLM(config).save_pretrained(encoder)
    shape = ("shape.encoder=encoder", "shape.encoder_layers=1", "shape.width=16")
    keys = ("corpus=corpus", "out=models/pointer", "batch_size=8", "micro_batch_size=8")
    train("pointer", *shape, *keys, "max_steps=30", "warmup_steps=2", "learning_rate=0.02")
    shutil.rmtree(encoder)
    shutil.rmtree("models/pointer.run")


def write_adapter():
    print("Training: adapter", flush=True)
    keys = ("model=models/t5", "corpus=corpus", "out=models/adapter", "rank=2", "max_steps=20")
    train("adapter", *keys, "learning_rate=0.01")
    shutil.rmtree("models/adapter.run")
    config = Path("models/adapter/adapter_config.json")  # It must find its base in any copy.
    config.write_text(config.read_text().replace(str(Path("models/t5").resolve()), "../t5"))


def write_random_t5(folder, with_tokenizer):
    tokens = json.loads((with_tokenizer / "config.json").read_text())
    config = transformers.T5Config(
        d_model=16,
        d_kv=4,
        d_ff=16,
        num_layers=1,
        num_heads=2,
        **{key: tokens[key] for key in ("vocab_size", "eos_token_id")},
        feed_forward_proj="gated-gelu",
        decoder_start_token_id=0,
        dropout_rate=0,
    )
    torch.manual_seed(0)
    transformers.T5ForConditionalGeneration(config).save_pretrained(folder)
    shutil.copy(with_tokenizer / "tokenizer.json", folder)


def write_events(postgres):
    events = list(samples.events())
    Path("events.binpb").write_bytes(RecordRequest(events=events).SerializeToString())
    write_lines("events.jsonl", map(as_json, events))
    write_lines("late-events.jsonl", map(as_json, samples.late_events()))
    write_lines("later-events.jsonl", map(as_json, samples.later_events()))
    first = write_lines("first.jsonl", map(as_json, [*events[:-5], samples.bad_event()]))
    for database in ("evaluator.db", url := postgres.new_database()):
        at = f"--database={database}"
        output("events", "send", first, at, status=2)
        output("report", "tests", at)  # It analyses them.
        for article in samples.DELETED:
            output("events", "delete", article, at)
        output("events", "send", "events.jsonl", at)  # The last five are left unsummarised.
    first.unlink()
    with closing(sqlite3.connect("evaluator.db")) as connection:
        assert connection.execute("SELECT count(*) FROM test_checkpoints").fetchone() == (2,)
    Path("evaluator.sql").write_text(postgres.dump(url), encoding="utf-8")
    Path("feedback.jsonl").write_text(output("events", "export", at), encoding="utf-8")


def write_model_store():
    """It has a rollback, a refused retrain, and a retrain whose model became the candidate."""
    for recipe in ("tiny", "gru"):
        output("models", "add", f"models/{recipe}", "--promote", "--store=store")
    output("models", "rollback", "--reason=Too many questions", "--store=store")
    archive = write_lines("archive.jsonl", map(json.dumps, samples.articles(range(100, 200))))
    database = shutil.copy("evaluator.db", "copy.db")
    command = ("retrain", archive, "--store=store", f"--database={database}", "--min-new=80")
    output(*command, "--challenger=models/tiny")
    margins = ("--rouge-margin=100", "--warning-margin=100")
    verdict = output(*command, "--challenger=models/t5", "--share=0.2", *margins, "--json")
    assert json.loads(verdict)["rounds"][0]["outcome"] == "candidate", verdict
    archive.unlink()
    Path(database).unlink()
    hide_this_folder("store/retrains")


def write_brand_store():
    """Post's adapter passed the gate, Metro has a canary, and Courier's retrain was interrupted.

    Of the two runs on record, the first found too little data and the second failed.
    """
    at, archive = brand_probes.AT, Path(brand_probes.ARCHIVE)
    lines = "".join(f"{json.dumps(each)}\n" for each in samples.articles(range(100, 200)))
    archive.write_bytes(gzip.compress(lines.encode(), mtime=0))
    output("models", "add", "models/t5", "--promote", at)
    [verdict] = json.loads(output(*brand_probes.CHALLENGE, "--only=Post", "--json"))["rounds"]
    assert verdict["outcome"] == "promoted", verdict
    output("models", "promote", "adapter", "--brand=Metro", "--share=0.3", "--reason=A trial", at)
    output(*brand_probes.RETRAIN, "--min-new=1000")
    with suppress(HeadsmithError):
        retrain(archive, store=brand_probes.STORE, overrides=["out=elsewhere"])

    stop = threading.Event()

    def stop_at_the_gate(progress):
        if progress.message == "Loading both models":
            stop.set()

    options = {"store": brand_probes.STORE, "work": brand_probes.WORK, "min_new": 40}
    options |= {"challenger": "models/adapter", "only": ["Courier"], "verifier": "none"}
    options |= {"rouge_margin": 100, "warning_margin": 100}
    with suppress(Stopped):
        retrain(archive, progress=stop_at_the_gate, stop=stop, **options)
    [folder] = Path(brand_probes.WORK).glob("round-*/")
    assert list(folder.rglob("round.json")), "the retrain was not interrupted"
    hide_this_folder(f"{brand_probes.STORE}/retrains")
    hide_this_folder(brand_probes.WORK)


def write_study():
    output("study", "create", "corpus", "--out=study", "--model=models/t5", "--count=2", *FLOAT32)
    draw, workbooks = random.Random(0), sorted(Path("study/workbooks").iterdir())
    for path in workbooks:
        workbook = openpyxl.load_workbook(path)
        for row in (each for each in workbook["Ratings"].iter_rows(min_row=2) if each[2].value):
            passed = draw.randint(0, 3)
            for criterion, cell in enumerate(row[3:6]):
                cell.value = int(criterion < passed)
        workbook.save(path)
    output("study", "import", "study", *workbooks[:2])


def hide_this_folder(within):
    """Manifests and verdicts note absolute paths, which would be the recording machine's."""
    here, elsewhere = os.fsencode(Path.cwd()), brand_probes.RECORDED_IN.encode()
    for path in (*Path(within).rglob("*.json"), *Path(within).rglob("*.toml")):
        path.write_bytes(path.read_bytes().replace(here, elsewhere))


def as_json(event):
    return MessageToJson(event, indent=None, preserving_proto_field_name=True, ensure_ascii=False)


def write_lines(name, lines):
    Path(name).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return Path(name)


def write_json(path, table):
    """One line for each key: small, and still easy to search."""
    path.parent.mkdir(exist_ok=True)
    rows = (json.dumps({key: each}, ensure_ascii=False)[1:-1] for key, each in table.items())
    path.write_text("{\n" + ",\n".join(rows) + "\n}\n", encoding="utf-8")


if __name__ == "__main__":
    record(Path(sys.argv[1]))
