import json
import os
import re
import subprocess
import sys
from importlib.metadata import packages_distributions, requires

import pytest

from tests.support.places import ROOT

# Any import outside the standard library, the source tree and these modules fails.
PROGRAM = """
import runpy, sys
for name in sys.argv[1].split(): sys.modules[name] = None
sys.argv[1:] = ["--rehearse"]
runpy.run_module("benchmarks.gpu", run_name="__main__")
"""


def normalised(name):
    return re.match(r"[\w-]+", name)[0].lower().replace("_", "-")


def modules_that_the_gpu_machine_lacks():
    kit = (ROOT / "benchmarks/gpu/kit.txt").read_text().splitlines()[1:]
    with_torch = [each for each in requires("torch") if "extra ==" not in each]
    there = {*map(normalised, kit + with_torch), "torch", "markupsafe", "mpmath", "headsmith"}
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
    assert {"ray", "grpc", "pyarrow", "wordfreq", "huggingface_hub"} <= set(lacking)
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path)}
    command = [sys.executable, "-c", PROGRAM, " ".join(lacking)]
    done = subprocess.run(command, cwd=ROOT, env=offline, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    result = json.loads(done.stdout.splitlines()[-1])
    assert result["serving"]["large"][-1]["per_second"] > 0
    for family in ("gpt2", "flan-t5-base", "qwen3", "pointer", "gru", "phrase"):
        assert f"{family} in float32: graphs against eager" in done.stdout
    assert "the verifier: against the CPU" in done.stdout
