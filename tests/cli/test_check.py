import json
import os
import subprocess
import sys

from tests.support.places import ARTICLE, EXAMPLE, ROOT
from tests.support.processes import headsmith

STYLE = ROOT / "examples/style.toml"


def by_default():
    return {name: value for name, value in os.environ.items() if name != "HEADSMITH_VERIFIER"}


def test_a_headline_is_checked_without_a_model():
    program = "import sys; sys.modules['torch'] = None; from headsmith_cli.main import main; main()"
    flags = ["--headline", "Mayor slams Brighton ferry", "--style", STYLE]
    done = subprocess.run(
        [sys.executable, "-c", program, "check", EXAMPLE, *flags], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert (
        "! The article does not name Brighton.\n     ! “slams” is banned.\n     > " in done.stdout
    )


def test_each_articles_own_title_is_checked_here_or_on_a_server(tiny_server, tmp_path):
    path = tmp_path / "news.jsonl"
    rows = [
        {"title": title, "body": ARTICLE}
        for title in ("Bridge shuts for 7 years", "", "Free ferry")
    ]
    path.write_text("\n".join(map(json.dumps, rows)))
    for flags in ([], ["--server", tiny_server, "--scores"]):
        done = headsmith("check", path, "--json", *flags)
        assert (done.returncode, "news.jsonl:2: has no title" in done.stderr) == (2, True)
        first, second = map(json.loads, done.stdout.splitlines())
        assert [(each["text"], each["start"], each["end"]) for each in first["warnings"]] == [
            ("7 years", 17, 24)
        ]
        assert (second["warnings"], "log_probability" in second) == ([], bool(flags))


def test_suggest_takes_rules_and_a_style():
    flags = (
        "--model",
        "google/flan-t5-small",
        "--style",
        STYLE,
        "--slot",
        "push",
        "--require",
        "bridge",
    )
    [line] = headsmith(
        "suggest", EXAMPLE, *flags, "--verifier=google/flan-t5-base", "--json", env=by_default()
    ).stdout.splitlines()
    suggestions = json.loads(line)["suggestions"]
    assert len(suggestions) == 4
    assert json.loads(line)["verifier_version"].startswith("google/flan-t5-base@")
    assert all(
        len(s["text"]) <= 45 and "bridge" in s["text"].lower() and s["evidence"]
        for s in suggestions
    )
