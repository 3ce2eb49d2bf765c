"""Checks the CUDA path against the CPU, and times it.

It goes on after a failure, lists every failure at the end, and then exits 1.
"""

import argparse
import json
import re
import tempfile
import time
from contextlib import closing
from pathlib import Path

import torch

from benchmarks.gpu.parts import Parts
from benchmarks.gpu.report import Report
from benchmarks.gpu.stage_runner import StageRunner

PARTS = {
    "engine": Parts.engine,
    "training": Parts.training,
    "serving-speed": Parts.serving_speed,
    "training-speed": Parts.training_speed,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", action="append", choices=PARTS, help="default: all of them")
    parser.add_argument("--stages", default="", metavar="PATTERN", help="only those that match it")
    parser.add_argument("--rehearse", action="store_true", help="on the CPU, with tiny models")
    parser.add_argument(
        "--stage-seconds", type=float, default=600, help="a stage that takes longer has failed"
    )
    arguments = parser.parse_args()
    if not (arguments.rehearse or torch.cuda.is_available()):
        parser.exit(2, "torch sees no CUDA device. --rehearse tries this script on the CPU.\n")
    where = "a rehearsal on the CPU" if arguments.rehearse else torch.cuda.get_device_name(0)
    print(f"{where}, torch {torch.__version__}", flush=True)
    report = Report()
    with (
        tempfile.TemporaryDirectory() as scratch,
        closing(StageRunner(arguments.stage_seconds)) as runner,
    ):
        parts = Parts(torch.device("cpu" if arguments.rehearse else "cuda:0"), Path(scratch))
        for part in arguments.part or PARTS:
            began = time.monotonic()
            for stage in PARTS[part](parts):
                if not re.search(arguments.stages, stage.name):
                    continue
                for found in runner.run(stage):
                    print(report.add(found), flush=True)
            print(f"The {part} part took {time.monotonic() - began:.0f} s", flush=True)
    print(report.summary())
    print(json.dumps({"device": where, "failed": report.failures, **report.speeds}))
    raise SystemExit(1 if report.failures else 0)


if __name__ == "__main__":
    main()
