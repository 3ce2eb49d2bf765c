import json
import os
import subprocess

import pytest

from tests.support.places import ARTICLE, ROOT, missing, program
from tests.support.processes import headsmith, server_process

GO, NODE = ROOT / "examples/cms-go", ROOT / "examples/cms-node"


@pytest.fixture(scope="module")
def up(tiny_models, tmp_path_factory):
    flags = ("--model", tiny_models["writer"], "--database", tmp_path_factory.mktemp("up") / "db")
    with server_process(*flags, "--token=secret", drain_log=True, serve=["up"]) as server:
        yield server.grpc


@pytest.mark.parametrize("language", ["Go", "Node"])
def test_a_client_gets_headlines_and_errors_and_reports_a_pick(up, language):
    if not (GO / "cms" if language == "Go" else NODE / "node_modules").exists():
        missing(f"The {language} example (make examples)")
    command = [GO / "cms"] if language == "Go" else [program("node"), NODE / "cms.js"]

    def cms(article, *flags, token="secret"):
        return subprocess.run(
            [*command, "--generator", up, "--evaluator", up, *flags],
            input=article,
            capture_output=True,
            text=True,
            env=os.environ | {"HEADSMITH_TOKEN": token},
        )

    done = cms(ARTICLE, "--id", language, "--pick", "2")
    assert (done.returncode, done.stderr) == (0, "")
    [second] = (line[3:] for line in done.stdout.splitlines() if line.startswith("2. "))
    exported = headsmith("events", "export", "--evaluator", up, "--token=secret").stdout
    titles = {each["id"]: each["title"] for each in map(json.loads, exported.splitlines())}
    assert titles[language] == second

    for refused, code in (
        (cms(" "), "invalidargument"),
        (cms(ARTICLE, token="no"), "unauthenticated"),
    ):
        assert refused.returncode == 1
        assert code in refused.stderr.lower().replace("_", "")
