"""What worked with a pinned release still works, and what it stored still opens whole.

A failure here is a broken promise: mend the code, and leave the release's folder as it is.
"""

import json
import logging
import shutil
import subprocess
from pathlib import Path

import pytest
import structlog
import torch

from tests.release.probes import PROBES
from tests.release.surface import required_arguments
from tests.support.places import ROOT, program

RELEASES = sorted(each.parent for each in Path(__file__).parent.glob("*/answers"))
ON_RAY = ("checkpoint", "preferences")

each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda each: each.name)
each_answer = pytest.mark.parametrize(
    ("release", "probe"),
    [
        pytest.param(
            release,
            path.stem,
            id=f"{release.name}-{path.stem}",
            marks=[pytest.mark.system] if path.stem in ON_RAY else [],
        )
        for release in RELEASES
        for path in sorted(release.glob("answers/*.json"))
    ],
)


@pytest.fixture(autouse=True)
def restore_what_commands_set():
    """They run in this process, where they set up logging and limit torch's threads."""
    root, logs, threads = logging.getLogger(), structlog.get_config(), torch.get_num_threads()
    handlers = root.handlers[:]
    yield
    root.handlers = handlers
    structlog.configure(**logs)
    torch.set_num_threads(threads)


def read_json(path):
    return json.loads(path.read_text(encoding="utf-8"))


def differences(was, now, place=""):
    """A later release may add keys, and another CPU may round differently."""
    if isinstance(was, dict) and isinstance(now, dict):
        for key, value in was.items():
            if key in now:
                yield from differences(value, now[key], f"{place}/{key}")
            else:
                yield f"{place}/{key} is gone"
    elif isinstance(was, list) and isinstance(now, list) and len(was) == len(now):
        for index, pair in enumerate(zip(was, now, strict=True)):
            yield from differences(*pair, f"{place}/{index}")
    elif now != (pytest.approx(was, rel=1e-3, abs=1e-5) if isinstance(was, float) else was):
        yield f"{place} was {was!r} and is {now!r}"


def test_the_first_release_is_pinned():
    assert "ebb2404" in [each.name for each in RELEASES]


@each_answer
def test_a_probe_gets_the_answer_that_the_release_gave(
    release, probe, request, tmp_path, monkeypatch
):
    monkeypatch.chdir(shutil.copytree(release / "stored", tmp_path / "stored"))
    url = [request.getfixturevalue("postgres").new_database()] if probe == "postgresql" else []
    was, now = read_json(release / f"answers/{probe}.json"), PROBES[probe](*url)
    assert not (found := list(differences(was, now))), "\n".join(found)


@each_release
def test_no_command_or_function_requires_a_new_argument(release):
    now = required_arguments()
    for name, required in read_json(release / "required_arguments.json").items():
        assert set(now[name]) <= set(required), name


@each_release
def test_the_protos_have_no_breaking_change(release):
    command = [program("buf"), "breaking", ROOT / "protos", "--against", release / "protos.binpb"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
