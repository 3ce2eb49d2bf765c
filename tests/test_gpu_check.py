import json
import os
import re
import subprocess
import sys
import time
from contextlib import closing
from functools import partial
from importlib.metadata import packages_distributions, requires

import pytest

from benchmarks.gpu.check import Check, Crash
from benchmarks.gpu.report import Report
from benchmarks.gpu.stage_runner import Stage, StageRunner
from tests.support.places import ROOT

# Every process of the check runs this first, so an import of any of these modules fails.
WITHOUT = """
import sys
for name in {modules!r}: sys.modules[name] = None
"""
# As CUDA does after a bad access, this fails each later call of the same process too.
STICKY_ERROR = """
import torch
from headsmith_shared.models.seq2seq.phrases import PhraseAttention

def misaligned(*_):
    torch.nn.Linear.forward = misaligned
    raise RuntimeError("CUDA error: misaligned address")

PhraseAttention.forward = misaligned
"""


def rehearse(folder, prelude, *flags):
    (folder / "sitecustomize.py").write_text(prelude)
    path = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(folder), "PYTHONPATH": path}
    command = [sys.executable, "-m", "benchmarks.gpu", "--rehearse", *flags]
    return subprocess.run(command, cwd=ROOT, env=offline, capture_output=True, text=True)


def normalised(name):
    return re.match(r"[\w-]+", name)[0].lower().replace("_", "-")


def modules_that_the_gpu_machine_lacks():
    kit = (ROOT / "benchmarks/gpu/kit.txt").read_text().splitlines()[1:]
    with_torch = [each for each in requires("torch") if "extra ==" not in each]
    there = {
        *map(normalised, kit + with_torch),
        "torch",
        "numpy",
        "markupsafe",
        "mpmath",
        "headsmith",
    }
    return [
        module
        for module, distributions in packages_distributions().items()
        if there.isdisjoint(map(normalised, distributions))
        and not module.startswith(("nvidia", "cuda", "benchmarks"))
        and module not in sys.stdlib_module_names
    ]


@pytest.mark.system
def test_the_gpu_check_can_be_rehearsed_offline_with_only_torch_and_its_kit(tmp_path):
    lacking = modules_that_the_gpu_machine_lacks()
    assert {"ray", "pyarrow", "typer", "huggingface_hub"} <= set(lacking)
    done = rehearse(tmp_path, WITHOUT.format(modules=lacking))
    assert done.returncode == 0, done.stdout + done.stderr
    result = json.loads(done.stdout.splitlines()[-1])
    assert [each[-1]["per_second"] > 0 for each in result["serving"].values()] == [True] * 4
    for family in ("gpt2", "flan-t5-base", "qwen3", "pointer", "gru", "phrase"):
        assert f"{family} in float32: graphs against eager" in done.stdout
    assert "the verifier in float16: against the CPU" in done.stdout


@pytest.mark.system
def test_an_error_that_poisons_its_process_fails_only_its_own_stage(tmp_path):
    done = rehearse(tmp_path, STICKY_ERROR, "--part=training")
    *earlier, counts, listed, result = done.stdout.splitlines()
    failure = "training phrase: RuntimeError: CUDA error: misaligned address"
    assert done.returncode == 1
    assert (counts, listed) == ("14 passed, 1 failed", f"FAILED {failure}")
    assert json.loads(result)["failed"] == [failure]
    assert earlier[-2].startswith("ok     gpt2 resumed: weights")


SOUND = Stage("sound", partial(iter, [Check("sound", 0, 1)]))


def test_a_stage_whose_process_dies_is_a_crash_and_the_next_still_runs():
    with closing(StageRunner(seconds=60)) as runner:
        dead = list(runner.run(Stage("dies", partial(os._exit, 7))))
        assert dead == [Crash("dies", "its process ended with status 7")]
        assert list(runner.run(SOUND)) == [Check("sound", 0, 1)]


def test_a_stage_that_hangs_is_a_crash():
    with closing(StageRunner(seconds=0.2)) as runner:
        hung = list(runner.run(Stage("hangs", partial(time.sleep, 1000))))
    assert hung == [Crash("hangs", "it had not finished after 0.2 s")]


def test_the_summary_lists_each_comparison_that_is_over_its_limit_or_not_a_number():
    report = Report()
    for each in (Check("a", 2, 1), Check("b", 1, 1), Check("c", float("nan"), 1)):
        report.add(each)
    assert report.summary().splitlines() == [
        "1 passed, 2 failed",
        "FAILED a: 2, at most 1",
        "FAILED c: nan, at most 1",
    ]
