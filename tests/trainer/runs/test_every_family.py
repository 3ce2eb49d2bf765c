"""Each family through a whole run, and then served."""

import json
import shutil

import pytest
import torch
import transformers

from headsmith_shared.models.loader import load_model
from headsmith_shared.models.vocabulary import Vocabulary
from headsmith_shared.prompts import build_prompt
from headsmith_shared.text.article import Article
from headsmith_trainer.data.word2vec import start_from_word2vec
from tests.support.scripted import reciting
from tests.support.serving import generator_of, request, texts
from tests.support.training import assert_same_run, train_here

SMALL = ("vocabulary_size=400", "shape.embedding_size=16", "shape.width=16", "shape.layers=2")


@pytest.mark.parametrize("name", ["transformer", "phrase", "universal", "gru"])
def test_a_published_recipe_learns_and_resumes_exactly(name, small_corpus, tmp_path):
    keys = {"corpus": small_corpus, "max_steps": 8, "learning_rate": 0.01, "word2vec": False}
    keys |= {} if name == "gru" else {"shape.inner_width": 32, "gradient_checkpointing": True}
    for out, stop_at in (("whole", None), ("resumed", 3), ("resumed", None)):
        train_here(name, *SMALL, stop_at=stop_at, out=tmp_path / out, **keys)
    assert_same_run(tmp_path / "resumed", tmp_path / "whole")
    source = load_model(str(tmp_path / "whole")).manifest.source
    assert source["scores"]["loss"] < source["scores_before"]["loss"]


async def test_the_papers_preparation_holds_in_serving_too(small_corpus, tmp_path):
    train_here("gru", *SMALL, corpus=small_corpus, max_steps=1, out=tmp_path / "out")
    model = load_model(str(tmp_path / "out"))
    article = "The mayor of Oslo is to shut the bridge. It is old. NATO says so. Cars must wait."
    read = model.vocabulary.decode(build_prompt(model.prompts, article, 512).tokens)
    assert read.strip() == article.removesuffix(" Cars must wait.").lower()
    with generator_of(reciting(model, {"nato to shut oslo bridge": 0})) as generator:
        assert texts(await generator.generate(request(article, 1))) == ["NATO to shut Oslo bridge"]


def test_word2vec_puts_tokens_of_like_use_together(tiny_models, tmp_path):
    vocabulary = Vocabulary(tiny_models["gpt2"] / "tokenizer.json")
    lines = [f"{a}{b}{c}" for a, bs, c in [("1", "xy", "2"), ("3", "zq", "4")] for b in bs]
    embeddings = torch.randn(400, 16)
    articles = [Article(title="", body=line) for line in lines] * 5000
    start_from_word2vec(embeddings, [articles], vocabulary, 0, tmp_path)
    x, y, z = embeddings[[vocabulary.encode(each)[0] for each in "xyz"]]
    assert torch.cosine_similarity(x, y, 0) > torch.cosine_similarity(x, z, 0) + 0.5


def test_a_fine_tuned_llama_keeps_its_chat_and_loads_in_transformers(
    tiny_models, small_corpus, tmp_path
):
    base, out = shutil.copytree(tiny_models["qwen3"], tmp_path / "base"), tmp_path / "out"
    (base / "chat_template.jinja").write_text("<sos>{{ messages[0].content }}<eos><sos>")
    (base / "tokenizer_config.json").write_text(json.dumps({"eos_token": "<eos>"}))
    train_here("finetune", model=base, corpus=small_corpus, out=out, learning_rate=0.01)
    before, after = load_model(str(base)), load_model(str(out))
    prompt = build_prompt(after.prompts, "The bridge shuts", 200).tokens
    assert prompt == build_prompt(before.prompts, "The bridge shuts", 200).tokens
    assert after.manifest.source["scores"]["loss"] < after.manifest.source["scores_before"]["loss"]
    theirs = transformers.AutoModelForCausalLM.from_pretrained(out)(torch.tensor([prompt])).logits
    torch.testing.assert_close(after.network([prompt], [[0]])[0, 0], theirs[0, -1])
