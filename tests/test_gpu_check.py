import json
import os
import subprocess
import sys

from tests.support.places import ROOT


def test_the_gpu_check_can_be_rehearsed_with_no_download_and_no_ray(tmp_path):
    (tmp_path / "ray.py").write_text("raise SystemExit('Ray was imported')")
    bare = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path), "PYTHONPATH": str(tmp_path)}
    command = [sys.executable, "-m", "benchmarks.gpu", "--rehearse"]
    done = subprocess.run(command, cwd=ROOT, env=os.environ | bare, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    result = json.loads(done.stdout.splitlines()[-1])
    assert result["serving"]["large"][-1]["per_second"] > 0
    assert done.stdout.count("graphs against eager") == 5
