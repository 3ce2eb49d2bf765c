import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from headsmith_evaluator.study.files import read_study
from tests.support.newsroom import articles, fill_in, write_articles
from tests.support.processes import headsmith


@pytest.fixture
def news(tmp_path):
    return write_articles(tmp_path / "news.jsonl", articles(8))


def figures(*arguments):
    done = headsmith(*arguments, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_eval_compares_resumes_and_scores_its_own_file_again(news, tiny_server):
    command = ("eval", news, "--server", tiny_server, "--max-tokens=6", "--diversity=50")
    first = figures(*command, "--versus", "count=2")
    assert (first["suggestions"] > 2, first["versus"]["suggestions"]) == (True, 2)
    assert list(first["brands"]) == ["Harbour Post", "Valley Courier"]
    assert [each["second"] for each in first["comparisons"]] == ["count=2", "first sentence"]

    saved = Path(first["system"]["predictions"])
    lines = saved.read_text().splitlines(keepends=True)
    saved.write_text("".join(lines[:5]) + lines[5][:30])
    again = figures(*command, "--versus", "count=2")
    assert (again["system"]["resumed"], again["chrf"]) == (5, first["chrf"])
    assert saved.read_text().splitlines(keepends=True)[:5] == lines[:5]
    assert figures("eval", news, "--predictions", saved)["mean_chrf"] == first["mean_chrf"]


def test_a_second_side_from_a_file_may_lack_the_first_article(news, tmp_path):
    (tmp_path / "theirs.csv").write_text("id,headline\na-1,Bridge shuts\na-2,Ferry runs\n")
    versus = f"--versus=predictions={tmp_path / 'theirs.csv'}"
    scores = figures("eval", news, "--baseline=first-sentence", versus)
    assert (scores["articles"], len(scores["left_out"])) == (2, 6)


def test_the_baseline_needs_no_torch_and_a_bad_record_costs_only_itself(news, tmp_path):
    news.write_text(news.read_text() + '{broken\n{"body": "It has no title."}\n')
    arguments = ["eval", news, "--baseline=first-sentence", "--out", tmp_path / "out"]
    command = [sys.executable, "-X", "importtime", "-m", "headsmith_cli", *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, "8 articles" in done.stdout, "53.3" in done.stdout) == (2, True, True)
    assert "news.jsonl:9: not valid JSON" in done.stderr
    assert "left out 1 articles that have no published headline" in done.stderr
    assert " torch\n" not in done.stderr
    assert "Valley Courier" in (tmp_path / "out/report.html").read_text()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("eval --baseline=first-sentence --model=x", "give one of"),
        ("eval --versus colour=red", "The keys: model"),
        ("eval --versus beams=many", "not a value for beams"),
        ("eval --prompt Title:", "exactly once"),
        ("eval absent.csv", "absent.csv: No such file"),
        ("tune --objective luck", "is no objective"),
        ("tune --decay-range 1:0.5", "LOW:HIGH"),
        ("study create --out=x --rater=../x", "names a file"),
    ],
)
def test_bad_options_are_refused_in_one_line(news, flags, cause):
    done = headsmith(*flags.split(), news)
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)
    assert cause in done.stderr


def test_a_missing_extra_names_its_install_line(news):
    script = "import sys; sys.modules['jinja2'] = None; from headsmith_cli.main import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", script, "eval", news], capture_output=True, text=True
    )
    assert (done.returncode, "pip install '.[evaluator]'" in done.stderr) == (2, True)


@pytest.mark.system
def test_tune_resumes_confirms_on_other_articles_and_saves(news, tiny_models, tmp_path):
    model, out = shutil.copytree(tiny_models["writer"], tmp_path / "model"), tmp_path / "out"
    command = ("tune", news, "--model", model, "--articles=4", "--max-tokens=5", "--out", out)
    command += ("--objective=best_chrf", "--decay=0.9", "--prompt=Title: {article}")
    short = figures(*command, "--trials=3")
    kept = {path: path.read_text() for path in out.glob("predictions/*.jsonl")}
    tuning = figures(*command, "--trials=9", "--save", model, "--force")
    assert tuning["trials"][:3] == short["trials"]
    assert kept == {path: path.read_text() for path in kept}
    assert tuning["winner"]["value"] == max(each["value"] for each in tuning["trials"])
    assert len({each["value"] for each in tuning["prompts"]}) == 2

    ids = {
        frozenset(json.loads(line)["id"] for line in text.splitlines()) for text in kept.values()
    }
    tuned_on, unseen = (each for each in ids if len(each) == 4)
    assert not tuned_on & unseen
    manifest = json.loads((model / "headsmith.json").read_text())
    searched = {name: tuning["winner"][name] for name in ("diversity", "repeat_penalty")}
    assert manifest["decoding"] == searched | {"decay": 0.9, "max_tokens": 5}
    assert manifest["prompt"].get("template") == tuning["winner"]["prompt"]
    served = figures("eval", news, "--model", model, "--articles=4")
    assert served["best_chrf"] == pytest.approx(tuning["winner"]["value"])


def test_a_study_keeps_the_warnings_about_a_real_headline(tiny_server, tmp_path):
    wrong = [replace(each, title="bridge to close for 99 years") for each in articles(2)]
    news, study = write_articles(tmp_path / "news.jsonl", wrong), tmp_path / "study"
    figures("study", "create", news, "--server", tiny_server, "--max-tokens=6", "--out", study)
    origins = [each for row in read_study(study)[0].rows.values() for each in row.origins]
    assert ["99" in " ".join(e.warnings) for e in origins if e.source == "real"] == [True, True]


def test_a_study_from_articles_to_its_report(news, tiny_server, tmp_path):
    study = tmp_path / "study"
    create = ("study", "create", news, "--server", tiny_server, "--max-tokens=6", "--out", study)
    made = figures(*create)
    assert "already holds a study" in headsmith(*create).stderr
    assert "no ratings yet" in headsmith("study", "report", study).stderr

    for path in made["workbooks"]:  # Synthetic ratings.
        fill_in(path, lambda n, text: [1, int("bridge" in text.lower() and n > 9), 0 if n else "?"])
    (study / "workbooks/notes.txt").write_text("Thanks!")
    done = headsmith("study", "import", study)
    assert (done.returncode, done.stdout.count(f"rated {made['headlines']} of")) == (2, 3)
    assert "rater-2.xlsx:Ratings!F2: '?' is not clearly 1 or 0" in done.stderr
    assert "notes.txt: has no sheet" in done.stderr

    moved = headsmith("study", "import", study, made["workbooks"][0], "--rater", "synthetic")
    assert "moved these ratings from rater-1 to synthetic" in moved.stderr

    report = figures("study", "report", study)
    assert report["raters"] == ["rater-2", "rater-3", "synthetic"]
    assert report["real"]["majority"]["usable"]["value"] > 0.5
    assert report["generated"]["majority"]["usable"]["value"] == 0
    assert report["real"]["correlations"]["log_probability"]["usable"]["value"] is not None
    assert {"report.html", "results.xlsx"} < {path.name for path in study.iterdir()}
