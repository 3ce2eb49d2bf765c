"""The `headsmith` command, as the recorder and the probes run it."""

import json

from typer.testing import CliRunner

from headsmith_cli.main import app
from tests.support.processes import headsmith


def output(*words, status=0):
    """Runs in this process, so that torch is imported only once."""
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    return result.stdout


def json_lines(*words, status=0):
    return [json.loads(line) for line in output(*words, "--json", status=status).splitlines()]


def train(*words):
    """Runs in a process of its own, since it starts Ray."""
    done = headsmith("train", *words, "device=cpu", "workers=1", "threads=1")
    assert done.returncode == 0, done.stderr
