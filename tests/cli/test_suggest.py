import gzip
import json
import os
import subprocess
import sys

import pytest

from tests.support.places import ARTICLE, EXAMPLE
from tests.support.processes import headsmith, server_process


@pytest.fixture(scope="module")
def server(tiny_models):
    flags = ("--model", tiny_models["t5-1.1"], "--log-level=info", "--max-queue=2")
    with server_process(*flags) as server:
        yield server.grpc


def responses(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_a_local_model_prints_four_headlines_and_says_what_was_not_checked():
    done = headsmith("suggest", EXAMPLE, "--model", "google/flan-t5-small")
    heading, *headlines, last = done.stdout.splitlines()
    assert (done.returncode, heading, last) == (0, str(EXAMPLE), "  No legal check ran.")
    assert [line[:5] for line in headlines] == ["  1. ", "  2. ", "  3. ", "  4. "]
    assert "bridge" in done.stdout.lower()


def test_bad_records_cost_only_themselves_and_a_busy_server_is_waited_for(server, tmp_path):
    lines = [json.dumps({"id": n, "body": ARTICLE[n:]}) for n in range(12)]
    lines[1], lines[4] = "{broken", '{"body": " "}'
    path = tmp_path / "news.jsonl.gz"
    path.write_bytes(gzip.compress("\n".join(lines).encode()))
    done = headsmith("suggest", "absent.txt", path, "--server", server, "--json", "--limit", 9)
    assert [int(each["article_id"]) for each in responses(done)] == [0, 2, 3, 5, 6, 7, 8, 9, 10]
    assert done.returncode == 2
    absent, broken, empty = done.stderr.splitlines()
    assert absent == "headsmith: absent.txt: No such file or directory"
    assert broken.startswith(f"headsmith: {path}:2: not valid JSON")
    assert empty.startswith(f"headsmith: {path}:5: has no text")


def test_suggest_reads_what_the_corpus_readers_do(server, tmp_path):
    (tmp_path / "desk.csv").write_text("id;teksti\na-1;The bridge will shut.\n", encoding="utf-16")
    done = headsmith("suggest", tmp_path, "--column=body=teksti", "--server", server, "--json")
    assert [each["article_id"] for each in responses(done)] == ["a-1"]


def test_raw_json_from_stdin_has_token_ids(server):
    flags = ("--raw", "--json", "--groups=3", "--max-tokens=5")
    [response] = responses(headsmith("suggest", "-", "--server", server, *flags, input=ARTICLE))
    assert len(response["prompt_ids"]) > 100
    assert [len(each["token_ids"]) for each in response["suggestions"]] == [5, 5, 5]


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (["--count=99"], 2, "count must be from 1 to 16"),
        (["--decay=nan"], 2, "decoding.decay"),
        (["--count=many"], 2, "'--count'"),
        (["--colour"], 2, "--colour"),
        (["--model=gpt2"], 2, "--model or --server, not both"),
        (["--config=absent.toml"], 2, "absent.toml: No such file"),
        (["--device=cpu"], 2, "no effect with --server"),
        (["--tls-ca", EXAMPLE], 2, "has no PEM certificate"),
        (["--tls"], 1, "cannot reach a generator at 127.0.0.1"),
    ],
)
def test_a_mistake_is_one_line(server, flags, status, message):
    done = headsmith("suggest", EXAMPLE, EXAMPLE, "--server", server, *flags)
    [line] = done.stderr.splitlines()
    assert (done.returncode, done.stdout) == (status, "")
    assert message in line


def test_an_unknown_model_is_one_line():
    offline = os.environ | {"HF_HUB_OFFLINE": "1"}
    done = headsmith("suggest", EXAMPLE, "--model", "nobody/nothing", env=offline)
    [line] = done.stderr.splitlines()
    assert done.returncode == 2
    assert "'nobody/nothing' is not a folder, is not in the cache" in line


def test_flags_beat_variables_which_beat_the_file(server, tmp_path):
    def groups(*flags, **variables):
        environment = os.environ | {"HEADSMITH_HOME": str(tmp_path)} | variables
        done = headsmith("suggest", EXAMPLE, *flags, env=environment)
        return done.stderr or len(responses(done)[0]["suggestions"])

    config = tmp_path / "config.toml"
    config.write_text(
        "groups = 9\nport = 1\nmodel = 'overruled'\n[suggest]\njson = true\nraw = true\ngroups = 2"
    )
    assert groups("--server", server) == 2
    assert groups(HEADSMITH_SERVER=server, HEADSMITH_GROUPS="3") == 3
    assert groups("--groups=5", HEADSMITH_SERVER=server, HEADSMITH_GROUPS="3") == 5
    config.write_text("[suggest]\nport = 1")
    assert "suggest.port is not a command or an option" in groups()


@pytest.mark.parametrize(
    "command",
    [
        *("", "suggest", "serve", "serve generator", "corpus show", "corpus prepare"),
        *(
            "check",
            "up",
            "serve evaluator",
            "events send",
            "events list",
            "events replay",
            "events delete",
        ),
        *("report picks", "report tests"),
        *("train", "reproduce", "eval", "tune", "study create", "study import", "study report"),
    ],
)
def test_help_has_an_example_and_imports_no_torch(command):
    arguments = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "headsmith_cli",
        *command.split(),
        "--help",
    ]
    done = subprocess.run(arguments, capture_output=True, text=True, check=True)
    assert "Example: headsmith" in done.stdout
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert "torch" not in imported
