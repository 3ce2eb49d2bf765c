"""Adapters that act only after the article, and the prompt that training shares with serving."""

import gc
import json
import shutil
from collections import Counter
from contextlib import suppress

import peft
import pytest
import torch

from headsmith_shared.errors import HeadsmithError
from headsmith_shared.models.family import CacheLayout, HeadlineModel, Prefill, Reading
from headsmith_shared.models.loader import load_model, open_model
from headsmith_shared.prompts import build_prompt, excerpt_spec
from headsmith_shared.text.article import Article
from headsmith_trainer.data import examples
from headsmith_trainer.data.trunk_cache import TrunkCache
from headsmith_trainer.runs.estimate import estimate
from headsmith_trainer.runs.metrics_log import MetricsLog
from headsmith_trainer.runs.preparation import prepare
from headsmith_trainer.runs.result import write_result
from headsmith_trainer.runs.run import open_run
from tests.support.adapters import their_logits, their_model
from tests.support.instructed import save_instructed
from tests.support.places import ARTICLE
from tests.support.serving import generator_of, request
from tests.support.tiny_models import KINDS
from tests.support.training import recipe_of, train_here

HEADLINE = [40, 41, 42]
KEYS = {"learning_rate": 0.01, "min_overlap": 0, "epochs": 2}


@pytest.fixture(scope="module")
def base(tiny_models, tmp_path_factory):
    return save_instructed(tiny_models["smollm3"], tmp_path_factory.mktemp("base") / "base")


@pytest.fixture(scope="module")
def trained(base, small_corpus, tmp_path_factory):
    out = tmp_path_factory.mktemp("adapter") / "out"
    before, after = train_here("adapter", model=base, corpus=small_corpus, out=out, **KEYS).of_kind(
        "validation"
    )
    assert after["loss"] < before["loss"]
    return out


@torch.no_grad()
def test_peft_training_and_serving_give_the_same_logits(base, trained, tmp_path):
    model = open_model(str(trained))
    network = model.base.with_weights().network
    prompt = build_prompt(model.prompts, ARTICLE, 200)
    in_peft = peft.PeftModel.from_pretrained(their_model(base), trained)
    assert in_peft.peft_config["default"].alora_invocation_tokens == model.prompts.invocation
    theirs = their_logits(in_peft, prompt.tokens, HEADLINE)
    assert not torch.allclose(theirs, network([prompt.tokens], [HEADLINE])[0], atol=0.05)

    state = network.decoding_state(CacheLayout(2, 200, 20))
    list(state.prefill([Prefill(0, prompt.trunk, 1, None, prompt.branches)]))
    whole = [prompt.branches[0] + HEADLINE[:length] for length in range(3)]
    read = Reading(tuple(range(network.vocabulary_size)))
    list(state.prefill([Prefill(1, prompt.trunk, 1, model.adapter, whole, read=read)]))
    assert state.tokens_read(1) == 0  # It shares the base's trunk.
    torch.testing.assert_close(state.readout(1).logits, theirs, atol=2e-3, rtol=2e-3)

    network.adapters.attach(model.adapter)
    shorter = build_prompt(model.prompts, "A bridge shuts.", 200).tokens
    cache = TrunkCache(tmp_path, model.base, torch.device("cpu"))
    ours = cache.logits(network, [shorter, prompt.tokens], [HEADLINE[:1], HEADLINE])[1]
    torch.testing.assert_close(ours, theirs, atol=0.02, rtol=0.02)  # It keeps float16.


def test_each_article_is_read_once_for_all_epochs(base, small_corpus, tmp_path, monkeypatch):
    read, original = [], TrunkCache._read
    monkeypatch.setattr(TrunkCache, "_read", lambda s, t: read.append(tuple(t)) or original(s, t))
    train_here("adapter", model=base, corpus=small_corpus, out=tmp_path / "out", **KEYS)
    assert 30 < len(read) == len(set(read))
    assert estimate(recipe_of("adapter", model=base, corpus=small_corpus)).rows


def test_the_driver_holds_no_model_once_it_has_prepared_or_published(base, small_corpus, tmp_path):
    def networks():
        return sum(issubclass(type(each), HeadlineModel) for each in gc.get_objects())

    recipe = recipe_of("adapter", model=base, corpus=small_corpus, out=tmp_path / "out", **KEYS)
    gc.collect()
    before = networks()
    gc.disable()
    try:
        with open_run(recipe, overwrite=False) as run:
            prepare(run, lambda _: None, lambda _: None)
            assert networks() == before
            write_result(run, MetricsLog(run.storage))
            assert networks() == before
    finally:
        gc.enable()


def test_it_is_never_merged_or_served_with_a_prompt_that_would_not_invoke_it(trained):
    with pytest.raises(HeadsmithError, match="cannot be merged"):
        load_model(str(trained))
    with pytest.raises(HeadsmithError, match="alora_invocation_tokens must be"):
        open_model(str(trained), "{article}\nJob: {instruction}")


@pytest.mark.system
def test_it_trains_on_ray(base, small_corpus, tmp_path):
    from headsmith_trainer import train

    train("adapter", model=base, corpus=small_corpus, out=tmp_path / "out", workers=2, **KEYS)
    assert open_model(str(tmp_path / "out")).adapter.invocation


EXCERPTS = {
    "whole": {},
    "news": {"news_characters": 200},
    "opening": {"opening_characters": 90},
    "turns": {"opening_characters": 90, "later_characters": 150},
}


@pytest.mark.parametrize("excerpt", EXCERPTS)
@pytest.mark.parametrize("kind", [*KINDS, "instructed"])
async def test_serving_and_training_give_equal_tokens(
    tiny_models, base, tmp_path, monkeypatch, kind, excerpt
):
    folder = shutil.copytree(tiny_models.get(kind, base), tmp_path / "model")
    manifest = {
        "format_version": 1,
        "prompt": {"template": "{brand}: {article}", "brands": ["Post"]},
    }
    with suppress(FileNotFoundError):
        manifest = json.loads((folder / "headsmith.json").read_text())
    manifest["prompt"] |= EXCERPTS[excerpt]
    manifest["decoding"] = {"groups": 2, "beams": 1, "max_tokens": 20}
    (folder / "headsmith.json").write_text(json.dumps(manifest))
    model, text, jobs = load_model(str(folder)), f"PORT ANSEL (AP) — {ARTICLE}", []
    article = Article(body=text, title="Bridge shuts", brand="Post")
    [[in_training, _]] = examples.pairs([[article]], model, 20, Counter(), training=False)

    with generator_of(model) as generator:
        engine = generator.writer.running.engine
        submit = engine.submit
        monkeypatch.setattr(engine, "submit", lambda job: jobs.append(job) or submit(job))
        for asked in (request(text, 1), request(text, raw=True)):
            asked.article.brand = "post"
            await generator.generate(asked)
    for job in jobs:
        assert job.prompt + (job.branches[0] if job.branches else []) == in_training


@pytest.mark.parametrize(
    ("own", "served"), [({}, (None, 50, None)), ({"news_characters": 70}, (70, None, None))]
)
def test_an_adapter_is_served_the_excerpt_that_it_was_trained_on(
    tiny_models, small_corpus, tmp_path, own, served
):
    folder = shutil.copytree(tiny_models["t5-1.1"], tmp_path / "base")
    (folder / "headsmith.json").write_text(json.dumps({"format_version": 1, "prompt": own}))
    keys = {"opening_characters": 50, "max_steps": 1, "out": tmp_path / "out"}
    train_here("adapter", model=folder, corpus=small_corpus, **keys)
    assert excerpt_spec(open_model(str(tmp_path / "out")).prompts) == served
