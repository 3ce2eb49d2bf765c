"""Small corpora and recipes, and training in this process, without Ray."""

import json
import random
import threading
from contextlib import nullcontext
from types import SimpleNamespace

import pyarrow as pa
import torch
from pyarrow import parquet
from safetensors.torch import load_file

from headsmith_trainer.corpus.format import SCHEMA
from headsmith_trainer.recipes.loader import load_recipe
from headsmith_trainer.runs.metrics_log import MetricsLog
from headsmith_trainer.runs.preparation import prepare
from headsmith_trainer.runs.result import write_result
from headsmith_trainer.runs.run import open_run
from headsmith_trainer.training.loop import run_worker
from headsmith_trainer.training.process_group import ProcessGroup
from tests.support.places import ARTICLE

SPECK = [
    *("tiny", "vocabulary_size=400", "row_tokens=32", "shape.n_positions=128", "warmup_steps=4"),
    *("shape.n_embd=16", "shape.n_inner=32", "shape.n_head=2"),
]


def corpus_of(folder, train=33, validation=7, seed=0, title=None):
    """Write a corpus with exact split sizes, which `corpus prepare` cannot promise.

    `title` is every article's headline, or a function that makes one from its body.
    """
    draw, words, sizes = (
        random.Random(seed),
        ARTICLE.split(),
        {"train": train, "validation": validation},
    )
    for split, size in sizes.items():
        rows = [
            {
                "id": f"{split}-{number}",
                "brand": ("Post", "Courier")[number % 2],
                "title": " ".join(draw.choices(words, k=draw.randint(2, 5)))
                if title is None
                else title,
                "lead": "",
                "body": " ".join(
                    words[(start := draw.randrange(100)) : start + draw.randint(8, 30)]
                ),
                "pretrain_only": False,
            }
            for number in range(size)
        ]
        if callable(title):
            rows = [row | {"title": title(row["body"])} for row in rows]
        (folder / split).mkdir(parents=True)
        parquet.write_table(
            pa.Table.from_pylist(rows, SCHEMA), folder / split / "part-00000.parquet"
        )
    report = {"format_version": 1, "fingerprint": f"{seed}-{train}", "splits": sizes}
    report["brands"] = {"Post": {"train": 1}, "Courier": {"train": 1}}
    (folder / "corpus.json").write_text(json.dumps(report))
    return folder


def recipe_of(name, *overrides, **keys):
    return load_recipe(name, [*overrides, *(f"{key}={value}" for key, value in keys.items())])


def quiet_caller(note=lambda _: None):
    """For a job that runs in this process, and is never stopped."""
    return SimpleNamespace(
        note=note,
        status=lambda *_: None,
        is_stopping=False,
        deferring_stop=lambda: nullcontext(threading.Event()),
    )


def train_here(*words, stop_at=None, watch=None, overwrite=False, device="cpu", **keys):
    """Train without Ray, and return the run's metrics log. `watch` is called with each event."""
    return run_here(recipe_of(*words, **keys), stop_at, watch, overwrite, device)


def run_here(recipe, stop_at=None, watch=None, overwrite=False, device="cpu", verify=None):
    with open_run(recipe, overwrite=overwrite) as run:
        job = prepare(run, lambda _: None, lambda _: None, verify)
        metrics = MetricsLog(run.storage)

        def post(event):
            metrics.add(event)
            if watch:
                watch(event)
            return event["step"] == stop_at

        run_worker(job, ProcessGroup(torch.device(device)), post)
        if stop_at is None:
            write_result(run, metrics)
        return metrics


def steps_of(out, *names):
    events = map(json.loads, (out / "metrics.jsonl").read_text().splitlines())
    return [tuple(each[name] for name in names) for each in events if each["kind"] == "step"]


def checkpoints_of(out):
    return sorted(
        path.parent for path in out.parent.glob(f"{out.name}.run/checkpoints/*/state.json")
    )


def last_weights(out):
    return load_file(checkpoints_of(out)[-1] / "model.safetensors")


def assert_same_run(out, unbroken):
    figures = ("step", "tokens", "loss", "loss_scale", "rate", "gradient_norm")
    assert steps_of(out, *figures) == steps_of(unbroken, *figures)
    torch.testing.assert_close(last_weights(out), last_weights(unbroken), rtol=0, atol=0)
