"""The library calls, as a notebook makes them. tests/cli/test_train.py has `train` on real Ray."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from headsmith_shared.errors import HeadsmithError
from headsmith_trainer import prepare_corpus, train
from headsmith_trainer.recipes.loader import load_recipe
from tests.support.archives import story
from tests.support.training import SPECK, train_here


def test_a_corpus_is_prepared_from_another_thread_in_silence(tmp_path, capfd):
    rows = ({"title": f"Story {number}", "body": story(number)} for number in range(20))
    (archive := tmp_path / "news.jsonl").write_text("\n".join(map(json.dumps, rows)))
    with ThreadPoolExecutor() as pool:
        report = pool.submit(prepare_corpus, archive, tmp_path / "corpus", test_share=0).result()
    assert (report["kept"], report["splits"]["test"]) == (20, 0)
    assert capfd.readouterr() == ("", "")
    with pytest.raises(HeadsmithError, match="already holds a corpus"):
        prepare_corpus([archive], tmp_path / "corpus")


def test_a_finished_run_is_not_trained_again(small_corpus, tmp_path):
    keys, seen = {"corpus": small_corpus, "out": tmp_path / "out", "max_steps": 4}, []
    train_here(*SPECK, stop_at=4, **keys)
    result = train(*SPECK, progress=seen.append, **keys)
    assert (result.out, result.step, seen) == (tmp_path / "out", 4, [])
    assert result.scores["loss"] < result.scores_before["loss"]
    assert (result.out / "model.safetensors").exists()


def test_keywords_mean_what_the_command_lines_overrides_do(tmp_path):
    typed = ["epochs=2", "rate_scale=", "shape.n_layer=1", "languages=en,fi", f"out={tmp_path}"]
    keywords = {"epochs": 2, "rate_scale": None, "shape": {"n_layer": 1}}
    keywords |= {"languages": ["en", "fi"], "out": tmp_path}
    assert load_recipe("tiny", [], keywords) == load_recipe("tiny", typed)
    with pytest.raises(HeadsmithError, match="Did you mean epochs"):
        train("tiny", epoch=2)


@pytest.mark.parametrize("module", ["headsmith_trainer", "headsmith_workflows"])
def test_importing_the_library_loads_nothing_heavy(module):
    heavy = {"torch", "ray", "pyarrow", "grpc", "typer", "rich", "headsmith_cli"}
    if module == "headsmith_trainer":  # The training step must load without these two.
        heavy |= {"headsmith_shared.readers", "headsmith_shared.text"}
    program = f"import sys, {module}; print(sorted({heavy} & sys.modules.keys()))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"


@pytest.mark.parametrize(
    "keywords",
    [{"listing_patterns": "Quiz"}, {"shard_rows": 0}, {"test_shar": 0.1}, {"max_test": -1}],
    ids=str,
)
def test_a_wrong_keyword_of_a_corpus_is_named_before_any_work(tmp_path, keywords):
    with pytest.raises(HeadsmithError, match=next(iter(keywords))):
        prepare_corpus(tmp_path, tmp_path / "corpus", **keywords)
