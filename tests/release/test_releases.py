"""What worked with a pinned release still works, and what it stored still opens whole.

A failure here is a broken promise: mend the code, or list the break in breaks.py if users gain from
it. Leave the release's folder as it is.
"""

import json
import logging
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import structlog
import torch

from tests.release.breaks import BREAKS
from tests.release.differences import differences, expanded, faults
from tests.release.probes import PROBES
from tests.release.surface import required_arguments
from tests.support.places import ROOT, program

RELEASES = sorted(each.parent for each in Path(__file__).parent.glob("*/answers"))
ON_RAY = ("checkpoint", "preferences")
INTENDED = [place for each in BREAKS for pattern in each.places for place in expanded(pattern)]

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


def test_the_releases_are_pinned():
    assert {"ebb2404", "080b0d9"} <= {each.name for each in RELEASES}


@each_answer
def test_a_probe_gets_the_answer_that_the_release_gave(
    release, probe, request, tmp_path, monkeypatch
):
    monkeypatch.chdir(shutil.copytree(release / "stored", tmp_path / "stored"))
    url = []
    if probe.startswith("postgresql"):
        url = [request.getfixturevalue("postgres").new_database()]
    was, now = read_json(release / f"answers/{probe}.json"), PROBES[probe](*url)
    place = f"{release.name}/{probe}"
    intended = [each for each in INTENDED if each.startswith(f"{place}/")]
    if found := faults(list(differences(was, now, place)), intended):
        pytest.fail("\n".join(found), pytrace=False)


def test_every_intended_break_is_within_a_recorded_answer():
    """Any other would never be compared."""
    for place in INTENDED:
        release, probe, *within = place.split("/")
        assert Path(__file__).with_name(release).joinpath(f"answers/{probe}.json").exists(), place
        assert within, place


@pytest.mark.parametrize("intended", BREAKS, ids=lambda each: each.heading)
def test_the_changelog_gives_the_upgrade_step_of_an_intended_break(intended):
    changelog = (ROOT / "CHANGELOG.md").read_text(encoding="utf-8")
    sections = dict(re.findall(r"(?ms)^### (.*?)\n(.*?)(?=^#{2,3} |\Z)", changelog))
    assert "**To upgrade:**" in sections[intended.heading]
    assert intended.reason
    assert intended.places


@each_release
def test_no_command_or_function_requires_a_new_argument(release):
    now = required_arguments()
    for name, required in read_json(release / "required_arguments.json").items():
        assert set(now.get(name, ())) <= set(required), name  # Its probe reports a lost name.


@each_release
def test_the_protos_have_no_breaking_change(release):
    command = [program("buf"), "breaking", ROOT / "protos", "--against", release / "protos.binpb"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
