"""Training on real Ray, through the command and through the library call."""

import ipaddress
import json
import os
import re
import secrets
import signal
import subprocess
import time
from contextlib import contextmanager, suppress

import psutil
import pytest
import torch
from safetensors.torch import load_file

from headsmith_trainer import train
from tests.support.clusters import ray_head
from tests.support.places import EXAMPLE
from tests.support.processes import HEADSMITH, headsmith
from tests.support.training import (
    SPECK,
    assert_same_run,
    checkpoints_of,
    corpus_of,
    last_weights,
    steps_of,
    train_here,
)

pytestmark = pytest.mark.system

HALF_AND_SHARDED = [
    *SPECK,
    "workers=2",
    "precision=float16",
    "shard_optimizer=true",
    "max_steps=60",
]
HALF_AND_SHARDED += ["batch_size=3", "checkpoint_every=7", "gradient_checkpointing=true"]


@pytest.fixture(scope="module")
def cluster():
    """The recipe override that points at a running cluster."""
    with pytest.MonkeyPatch.context() as patch, ray_head(token := secrets.token_hex()) as address:
        patch.setenv("RAY_AUTH_TOKEN", token)
        yield f"ray_address={address}"


@contextmanager
def training(*words, **keys):
    command = [*HEADSMITH, "train", *words, *(f"{key}={value}" for key, value in keys.items())]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as run:
        try:
            yield run
        finally:
            with suppress(ProcessLookupError):
                os.killpg(run.pid, signal.SIGKILL)


def trained(*words, **keys):
    with training(*words, **keys) as run:
        log = run.communicate(timeout=300)[1]
    assert run.returncode == 0, log
    return log


def wait_for_checkpoint(run, out, step):
    while not any(int(each.name[5:]) >= step for each in checkpoints_of(out)):
        assert run.poll() is None, run.stderr.read()
        time.sleep(0.01)


@pytest.fixture(scope="module")
def unbroken(cluster, small_corpus, tmp_path_factory):
    out = tmp_path_factory.mktemp("unbroken") / "model"
    trained(*HALF_AND_SHARDED, cluster, corpus=small_corpus, out=out)
    return out


async def test_two_workers_match_one_on_33_rows_and_count_all_7(
    tiny_models, small_corpus, cluster, tmp_path, capfd
):
    keys = {"model": tiny_models["t5-1.1"], "corpus": small_corpus, "epochs": 2, "batch_size": 16}
    keys |= {"keep_checkpoints": True, "micro_batch_size": 4}  # So that dropout draws alike.
    seen, _ = [], capfd.readouterr()
    # An event loop is running here, as it is in a notebook.
    result = train(
        "finetune", cluster, workers=2, out=tmp_path / "two", progress=seen.append, **keys
    )
    assert capfd.readouterr() == ("", "")
    assert (result.out, result.scores["rows"]) == (tmp_path / "two", 7)
    steps = [(each.done, each.total, each.metrics["loss"]) for each in seen if each.kind == "step"]
    assert steps == [(step, 6, loss) for step, loss in steps_of(result.out, "step", "loss")]
    train_here("finetune", out=tmp_path / "one", **keys)
    two, one = (
        steps_of(tmp_path / name, "tokens", "loss", "gradient_norm") for name in ("two", "one")
    )
    assert len(two) == 6
    torch.testing.assert_close(two, one, rtol=1e-4, atol=0)
    start = load_file(tiny_models["t5-1.1"] / "model.safetensors")
    two, one = (
        torch.cat(
            [
                (weight - start[key]).flatten()
                for key, weight in last_weights(tmp_path / name).items()
            ]
        )
        for name in ("two", "one")
    )
    assert (two - one).norm() < 1e-3 * one.norm()  # What was learned differs by rounding alone.
    two, one = (
        json.loads((tmp_path / name / "headsmith.json").read_text())["source"]["scores"]
        for name in ("two", "one")
    )
    assert (two["rows"], two) == (7, pytest.approx(one, rel=1e-4))
    assert "  1. " in headsmith("suggest", EXAMPLE, "--raw", "--model", tmp_path / "two").stdout


def test_two_workers_with_one_row_diverge_loudly_and_never_hang(tiny_models, cluster, tmp_path):
    keys = {
        "model": tiny_models["gpt2"],
        "corpus": corpus_of(tmp_path / "c", train=1, validation=0),
    }
    keys |= {"out": tmp_path / "out", "max_steps": 9, "checkpoint_every": 1, "learning_rate": 1e30}
    with training("finetune", cluster, workers=2, **keys) as run:
        log = run.communicate(timeout=300)[1]
    assert (run.returncode, "is not a number at step 2" in log.splitlines()[-1]) == (1, True), log
    assert checkpoints_of(tmp_path / "out")[-1].name == "step-00000001"


def test_a_killed_worker_ends_with_an_unbroken_runs_weights_and_nothing_leaves_the_machine(
    unbroken, small_corpus, tmp_path
):
    with training(*HALF_AND_SHARDED, corpus=small_corpus, out=tmp_path / "out") as run:
        wait_for_checkpoint(run, tmp_path / "out", 14)
        family = [psutil.Process(run.pid), *psutil.Process(run.pid).children(recursive=True)]
        workers = [each for each in family if each.name().startswith("ray::RayTrainW")]
        workers[0].suspend()  # The run now waits while we look at it.
        peers = {
            link.raddr.ip
            for each in family
            if each.is_running()
            for link in each.net_connections()
            if link.raddr
        }
        ports = [link for link in workers[1].net_connections() if link.status == "LISTEN"]
        peers |= {link.laddr.ip for link in ports}
        [raylet] = [each for each in family if each.name() == "raylet"]
        variables = raylet.environ()
        assert os.path.exists(f"{variables['HOME']}/ray_bootstrap_config.yaml")  # noqa: PTH110
        workers[0].kill()
        log = run.communicate(timeout=300)[1]
    assert (len(workers), run.returncode, "a worker failed, so restarting" in log) == (
        2,
        0,
        True,
    ), log
    assert_same_run(tmp_path / "out", unbroken)
    assert {ipaddress.ip_address(each.removeprefix("::ffff:")).is_loopback for each in peers} == {
        True
    }
    assert (variables["RAY_USAGE_STATS_ENABLED"], variables["GLOO_SOCKET_IFNAME"][:2]) == (
        "0",
        "lo",
    )


def test_ctrl_c_leaves_a_sharded_float16_run_that_resumes_exactly(
    unbroken, small_corpus, cluster, tmp_path
):
    keys = {"corpus": small_corpus, "out": tmp_path / "out"}
    with training(*HALF_AND_SHARDED, **keys) as run:
        wait_for_checkpoint(run, tmp_path / "out", 7)
        os.killpg(run.pid, signal.SIGINT)  # As a terminal does.
        log = run.communicate(timeout=300)[1]
    assert run.returncode == 130, log
    step = int(re.search(r"stopped at step (\d+)", log)[1])
    assert len(list(checkpoints_of(tmp_path / "out")[-1].glob("optimizer-*"))) == 2
    assert f"resuming at step {step} " in trained(*HALF_AND_SHARDED, cluster, **keys)
    assert_same_run(tmp_path / "out", unbroken)


def test_one_worker_takes_over_two_workers_shards(unbroken, small_corpus, tmp_path):
    metrics = train_here(
        "finetune-published", model=unbroken, corpus=small_corpus, out=tmp_path / "out"
    )
    assert metrics.of_kind("validation")[-1]["loss"] < metrics.of_kind("validation")[0]["loss"]


@pytest.mark.parametrize(
    ("word", "cause"),
    [
        ("workers=3", "Ray has 2 CPUs"),
        # A path that means another folder to each process, as an unshared disk does to each node.
        ("storage=/proc/self/cwd/run", "does not share /proc/self/cwd/run"),
    ],
)
def test_a_cluster_that_cannot_take_the_run_is_refused(
    small_corpus, cluster, tmp_path, word, cause
):
    done = headsmith(
        "train", *SPECK, cluster, word, f"corpus={small_corpus}", "out=model", cwd=tmp_path
    )
    assert (done.returncode, len(done.stderr.splitlines()), cause in done.stderr) == (2, 1, True), (
        done.stderr
    )


def test_a_dry_run_needs_no_corpus_and_writes_nothing(tmp_path):
    done = headsmith(
        "train", "large", "workers=4", "out=model", "--dry-run", "--json", cwd=tmp_path
    )
    figures = json.loads(done.stdout)
    assert (figures["parameters"] // 10**6, figures["steps"], list(tmp_path.iterdir())) == (
        773,
        None,
        [],
    )
    assert figures["disk_bytes"] > figures["memory_bytes"] > 8 * figures["parameters"]
    assert done.stderr == ""  # It imports Triton, which can report leaks as the process ends.
