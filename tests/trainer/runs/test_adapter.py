import json
import math
import shutil

import peft
import pytest
import torch

from headsmith_shared.errors import HeadsmithError
from headsmith_shared.model_store.locate import locate_model
from headsmith_shared.model_store.seen import seen_by
from headsmith_shared.models.loader import load_model
from headsmith_shared.models.t5.model import T5
from headsmith_trainer.runs.estimate import estimate
from headsmith_trainer.runs.run import open_run
from tests.support.adapters import their_logits, their_model
from tests.support.training import corpus_of, recipe_of, steps_of, train_here

PROMPT, HEADLINE = [5, 9, 77, 300, 8], [40, 41, 42]


@pytest.fixture
def keys(tiny_models, small_corpus):
    return {"model": tiny_models["t5-1.1"], "corpus": small_corpus, "learning_rate": 0.01} | {
        "min_overlap": 0,
        "epochs": 2,
    }


@pytest.fixture
def feedback(tmp_path):
    lines = [
        {"id": f"train-{n}", "title": "Bridge", "passed_over": ["Ferry", "Cars"]} for n in range(9)
    ]
    (path := tmp_path / "feedback.jsonl").write_text("\n".join(map(json.dumps, lines)))
    return path


@pytest.mark.parametrize(
    ("kind", "more"),
    [("t5-1.1", []), ("t5-1.0", ["adapt_encoder=true"]), ("gpt2", []), ("qwen2", [])],
)
@pytest.mark.filterwarnings("error:.*missing adapter keys")
def test_it_learns_and_gives_the_same_logits_in_peft(keys, tiny_models, tmp_path, kind, more):
    base, out = tiny_models[kind], tmp_path / "out"
    before, after = train_here("adapter", *more, **keys | {"model": base}, out=out).of_kind(
        "validation"
    )
    assert after["loss"] < before["loss"]
    theirs = their_logits(peft.PeftModel.from_pretrained(their_model(base), out), PROMPT, HEADLINE)
    ours = load_model(str(out)).network([PROMPT], [HEADLINE])[0]
    torch.testing.assert_close(ours, theirs, atol=2e-3, rtol=2e-3)
    targets = json.loads((out / "adapter_config.json").read_text())["target_modules"]
    assert any(
        each.startswith("encoder") or "EncDecAttention.k" in each for each in targets
    ) == bool(more)
    assert not (out / "model.safetensors").exists()


def test_each_article_is_encoded_once_for_all_epochs_and_pairs(
    keys, feedback, tmp_path, monkeypatch
):
    encoded, encode = [], T5.encode
    monkeypatch.setattr(T5, "encode", lambda *given: encoded.extend(given[1]) or encode(*given))
    keys |= {"encoder_cache": tmp_path / "encoded", "epochs": 3}
    train_here("adapter", **keys, out=tmp_path / "first")
    assert 30 < len(encoded) == len(set(map(tuple, encoded))) <= 40
    encoded.clear()
    train_here(
        "adapter",
        **keys | {"model": tmp_path / "first"},
        preferences=feedback,
        out=tmp_path / "second",
    )
    assert not encoded
    losses = [loss for [loss] in steps_of(tmp_path / "second", "loss")]
    assert losses[-1] < losses[0] > math.log(2)
    assert len(seen_by(locate_model(str(tmp_path / "second"))).keys) > 30


def test_a_resumed_run_is_the_unbroken_one_and_a_full_one_goes_on_from_it(keys, tmp_path):
    train_here("adapter", **keys, out=tmp_path / "whole")
    train_here("adapter", **keys, out=tmp_path / "broken", stop_at=3)
    train_here("adapter", **keys, out=tmp_path / "broken")
    one, other = ((tmp_path / each / "adapter_model.safetensors") for each in ("whole", "broken"))
    assert one.read_bytes() == other.read_bytes()
    full = train_here(
        "finetune", **keys | {"model": one.parent}, max_steps=1, out=tmp_path / "full"
    )
    reached = load_model(str(one.parent)).manifest.source["scores"]["loss"]
    assert full.of_kind("validation")[0]["loss"] == pytest.approx(reached, rel=1e-2)


def test_an_adapter_refuses_a_base_that_has_changed_and_a_family_that_takes_none(
    keys, tiny_models, tmp_path
):
    base = shutil.copytree(keys["model"], tmp_path / "base")
    train_here("adapter", **keys | {"model": base}, max_steps=1, out=tmp_path / "out")
    with pytest.raises(HeadsmithError, match="out must not be the model"):
        train_here("finetune", **keys | {"model": tmp_path / "out"}, out=base)
    shutil.copy(tiny_models["writer"] / "model.safetensors", base)
    with pytest.raises(HeadsmithError, match="no longer has the weights"):
        load_model(str(tmp_path / "out"))
    with pytest.raises(HeadsmithError, match="take adapters"):
        train_here("adapter", **keys | {"model": tiny_models["gru"]}, out=tmp_path / "other")


def test_a_clusters_workers_need_only_the_storage(keys, tmp_path):
    base = shutil.copytree(keys["model"], tmp_path / "base")
    keys |= {"model": base, "ray_address": "127.0.0.1:1", "out": tmp_path / "out"}
    train_here("adapter", **keys, stop_at=1)
    with open_run(recipe_of("adapter", **keys)) as run:
        shutil.rmtree(base)
        assert run.checkpoints.load(run.checkpoints.states()[-1]).adapter


def test_an_adapter_is_estimated_to_need_less(keys):
    small, full = (
        estimate(recipe_of(each, **keys, rank="2" * (each == "adapter")))
        for each in ("adapter", "finetune")
    )
    assert small.memory_bytes < full.memory_bytes


def test_a_finished_run_frees_its_space_and_can_still_be_repeated_or_extended(keys, tmp_path):
    keys |= {"out": tmp_path / "out", "corpus": corpus_of(tmp_path / "corpus", 8, 2)}
    (killed := tmp_path / ".out.partial-x").mkdir()
    train_here("adapter", **keys, max_steps=2)
    with open_run(recipe_of("adapter", **keys, max_steps=2, keep_checkpoints="true")) as run:
        run.clear()
        assert run.is_done()
    with open_run(recipe_of("adapter", **keys, max_steps=2)) as run:
        run.clear()
    left = {each.name for each in (tmp_path / "out.run").rglob("*") if each.is_file()}
    assert left <= {"run.json", "metrics.jsonl", "loss.png", ".lock"}
    assert not killed.exists()
    for steps in (2, 3):
        with open_run(recipe_of("adapter", **keys, max_steps=steps)) as run:
            assert run.is_published() == (steps == 2)
    train_here("adapter", **keys, max_steps=3)
    assert steps_of(tmp_path / "out", "step") == [(1,), (2,), (3,)]


@pytest.mark.parametrize(("odd", "kept"), [(8, 32), (36, 40)])
def test_headlines_that_say_more_than_the_opening_are_left_out_but_never_most(
    keys, tmp_path, odd, kept
):
    titles = iter(["Zebras quit"] * odd + [None] * 99)
    corpus = corpus_of(tmp_path / "corpus", 40, 2, title=lambda body: next(titles) or body[:25])
    keys |= {"corpus": corpus, "min_overlap": 0.7, "out": tmp_path / "out"}
    train_here("adapter", **keys, max_steps=1)
    assert json.loads((tmp_path / "out.run/run.json").read_text())["rows"] == kept
