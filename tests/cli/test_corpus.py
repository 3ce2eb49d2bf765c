import json
import os
import secrets
import signal
import subprocess
import time
from pathlib import Path

import psutil
import pytest

from headsmith_trainer.ray_session import ray_environment
from tests.support.archives import articles, rows_of, story, write_json_lines
from tests.support.clusters import ray_head
from tests.support.processes import HEADSMITH, headsmith


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    """Several batches' worth, with a duplicate, a broken record and a file that is read late."""
    folder = tmp_path_factory.mktemp("archive")
    news = articles(2500)
    path = write_json_lines(folder / "news.jsonl", [*news, news[0]])
    path.write_text(path.read_text() + "{broken\n")
    (folder / "note.md").write_text(f"# A note\n\n{story('note')}")
    return folder


def prepared(archive, out, *flags):
    done = headsmith("corpus", "prepare", archive, "--out", out, "--json", *flags)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout), rows_of(out), (out / "rejected.jsonl").read_text()


@pytest.fixture(scope="module")
def expected(archive, tmp_path_factory):
    corpus = prepared(archive, tmp_path_factory.mktemp("corpus"), "--workers=1")
    assert (corpus[0]["read"], corpus[0]["kept"]) == (2503, 2501)
    return corpus


@pytest.mark.parametrize(
    "flag", ["--workers=3", pytest.param("--ray-address=local", marks=pytest.mark.system)]
)
def test_processes_and_ray_give_the_same_corpus(archive, expected, tmp_path, flag):
    assert prepared(archive, tmp_path / "corpus", flag) == expected


@pytest.mark.system
def test_an_existing_ray_cluster_gives_the_same_corpus(archive, expected, tmp_path, monkeypatch):
    (tmp_path / ".ray").mkdir()
    (tmp_path / ".ray/auth_token").write_text(token := secrets.token_hex())
    monkeypatch.setenv("HOME", str(tmp_path))
    with ray_head(token) as address:
        assert prepared(archive, tmp_path / "corpus", "--ray-address", address) == expected


def test_rays_environment_keeps_it_from_asking_where_it_runs(tmp_path, monkeypatch):
    from ray._common.usage import usage_lib

    asked = []
    monkeypatch.setattr(usage_lib, "get_cloud_from_metadata_requests", lambda: asked.append(1))
    variables = ray_environment(tmp_path, on_loopback=True)
    usage_lib.get_cluster_config_to_report(f"{variables['HOME']}/ray_bootstrap_config.yaml")
    assert (asked, variables["RAY_USAGE_STATS_ENABLED"]) == ([], "0")
    usage_lib.get_cluster_config_to_report(str(tmp_path / "absent.yaml"))
    assert asked == [1]


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_run_leaves_no_corpus_and_no_worker(archive, tmp_path, ending):
    command = [*HEADSMITH, "corpus", "prepare", "-", "--out", tmp_path / "corpus", "--workers=2"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        process.stdin.write((archive / "news.jsonl").read_bytes())
        process.stdin.flush()
        while len(workers := psutil.Process(process.pid).children(recursive=True)) < 3:
            time.sleep(0.05)
        process.send_signal(ending)
        assert process.wait(60) != 0
    _, alive = psutil.wait_procs(workers, timeout=10)
    assert all(worker.status() == psutil.STATUS_ZOMBIE for worker in alive)
    left = [path.name for path in tmp_path.iterdir()]
    assert left == [] if ending == signal.SIGTERM else "corpus" not in left


def test_sigterm_to_all_its_processes_is_not_taken_for_a_lack_of_memory(archive, tmp_path):
    command = [*HEADSMITH, "corpus", "prepare", "-", "--out", tmp_path / "corpus", "--workers=2"]
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, **pipes, start_new_session=True) as process:
        process.stdin.write((archive / "news.jsonl").read_bytes())
        process.stdin.flush()
        while len(psutil.Process(process.pid).children(recursive=True)) < 3:
            time.sleep(0.05)
        os.killpg(process.pid, signal.SIGTERM)
        assert (b"memory" in process.communicate()[1], process.returncode) == (False, 143)


def test_sources_are_labelled_and_a_corpus_reads_back(tmp_path):
    (tmp_path / "in/wiki").mkdir(parents=True)
    for name in ("in/news.txt", "in/wiki/a.txt", "forum.txt"):
        (tmp_path / name).write_text(f"Title of {Path(name).stem}\n\n{story(name)}")
    labels = ("--brand=[red]Metro", "--brand=in/wiki=Wiki", "--pretrain-only=in/wiki/")
    flags = (*labels, "--pretrain-only=forum.txt", "--out=corpus")
    done = headsmith("corpus", "prepare", "in", *flags, cwd=tmp_path)
    assert "Kept 3 of 3 records, 1 of them with a headline" in done.stdout
    assert "[red]Metro" in done.stdout

    shown = headsmith("corpus", "show", "corpus", "--json", cwd=tmp_path)
    read_back = map(json.loads, shown.stdout.splitlines())
    assert sorted((each["title"], each["brand"], each["pretrain_only"]) for each in read_back) == [
        ("Title of a", "Wiki", True),
        ("Title of forum", "[red]Metro", True),
        ("Title of news", "[red]Metro", False),
    ]
    assert (shown.returncode, shown.stderr) == (0, "")


def test_show_goes_on_past_a_bad_record_in_any_locale():
    text = '{"title": "Łódź", "body": "<p>One</p>"}\n{oops\n{"body": "Two"}\n{"body": "Three"}'
    ascii_only = os.environ | {"PYTHONIOENCODING": "ascii"}
    done = headsmith(
        "corpus", "show", "-", "--limit=2", input=text, env=ascii_only, encoding="utf-8"
    )
    assert done.stdout.split("\n")[:3] == ["stdin:1 (3 characters)", "  title Łódź", "  body  One"]
    assert ("Two" in done.stdout, "Three" in done.stdout, done.returncode) == (True, False, 2)
    assert done.stderr.startswith("headsmith: stdin:2: not valid JSON")


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("absent.xml", "absent.xml: No such file"),
        ("--column=story=x", "--column takes FIELD=NAME"),
        ("--brand=elsewhere=Post", "not among the files"),
        ("--listing-pattern=(", "is not valid"),
        ("--test-share=nan", "--test-share must be from 0 to 0.4"),
        ("--ray-address=ray://127.0.0.1:1", "'local' or the head's HOST:PORT"),
        ("--min-characters=9999", "no article was kept: 2,502 stub"),
        ("--strict", "1 unreadable, such as"),
    ],
)
def test_a_mistake_is_one_line(archive, tmp_path, flag, message):
    done = headsmith("corpus", "prepare", archive, "--out", tmp_path / "corpus", flag)
    [line] = done.stderr.splitlines()
    assert (done.returncode, (tmp_path / "corpus").exists()) == (2, flag == "--strict")
    assert message in line
