"""Pins a release: `python -m tests.release.pin COMMIT` writes tests/release/<its tag or hash>.

The commit's own code does the work, with the libraries that are installed now. It needs git, buf
and PostgreSQL, and takes several minutes, most of them to start Ray.
"""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.places import ROOT


def pin(commit):
    name = _git("tag", "--points-at", commit) or _git("rev-parse", "--short", f"{commit}^0")
    out = Path(__file__).with_name(name.split()[0])
    if out.exists():
        sys.exit(f"{out} is pinned already")
    with TemporaryDirectory() as scratch:
        checkout, archive, pinned = (Path(scratch, each) for each in ("code", "code.tar", "out"))
        _git("archive", "--output", archive, commit)
        shutil.unpack_archive(archive, checkout)
        command = [sys.executable, "-m", "tests.release.recorder", pinned]
        subprocess.run(command, env=_environment(checkout), cwd=ROOT, check=True)
        shutil.move(pinned, out)
    print(f"Pinned {out}")


def _environment(checkout):
    """Python then imports that checkout's packages, and no setting of the developer's applies."""
    project = tomllib.loads((checkout / "pyproject.toml").read_text(encoding="utf-8"))
    packages = project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    path = os.pathsep.join(str((checkout / each).parent) for each in packages)
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("HEADSMITH_", "MLFLOW_"))
    }
    return kept | {"PYTHONPATH": path, "OMP_NUM_THREADS": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}


def _git(*arguments):
    return subprocess.check_output(["git", *arguments], cwd=ROOT, text=True).strip()


if __name__ == "__main__":
    pin(sys.argv[1])
