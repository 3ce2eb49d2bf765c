"""Our models against transformers, with and without the cache."""

import json
import shutil

import pytest
import torch
import transformers

from headsmith_shared.models.family import CacheLayout, Prefill
from headsmith_shared.models.loader import load_model
from headsmith_shared.precision import prepare_for_serving
from headsmith_shared.prompts import build_prompt
from tests.support.places import ARTICLE
from tests.support.tiny_models import IN_TRANSFORMERS

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
PUBLISHED = ["google/flan-t5-small", "google-t5/t5-small", "distilbert/distilgpt2", SMOLLM]


def oracle(folder):
    config = transformers.AutoConfig.from_pretrained(folder)
    kind = "AutoModelForSeq2SeqLM" if config.is_encoder_decoder else "AutoModelForCausalLM"
    model = getattr(transformers, kind).from_pretrained(folder, dtype=torch.float32).eval()

    def log_probs(prompt, headline):
        if config.is_encoder_decoder:
            logits = model(torch.tensor([prompt]), labels=torch.tensor([headline])).logits[0]
        else:
            logits = model(torch.tensor([prompt + headline[:-1]])).logits[0, len(prompt) - 1 :]
        return logits.log_softmax(-1)

    return log_probs


def through_the_cache(network, prompts, headlines):
    """Headlines of one length, decoded side by side. Returns [pairs, tokens, vocabulary]."""
    state, slots = network.decoding_state(CacheLayout()), torch.arange(len(prompts))
    list(state.prefill([Prefill(*each, len(headlines[0])) for each in enumerate(prompts)]))
    first = list(map(network.first_token, prompts))
    steps = [state.step(torch.tensor(first), torch.full_like(slots, -1), slots)]
    steps += [state.step(tokens, slots, slots) for tokens in torch.tensor(headlines).t()[:-1]]
    return torch.stack(steps, dim=1).float().log_softmax(-1)


def pairs(model):
    prompts = [build_prompt(model.prompts, ARTICLE[:length], 200).tokens for length in (2000, 60)]
    headlines = [model.vocabulary.encode(ARTICLE[start:])[:40] for start in (0, 169)]
    return prompts, headlines


@pytest.mark.parametrize("name", [*IN_TRANSFORMERS, *PUBLISHED])
@torch.no_grad()
def test_log_probabilities_match_transformers(name, tiny_models):
    model = load_model(str(tiny_models.get(name, name)))
    prompts, headlines = pairs(model)
    expected = torch.stack(list(map(oracle(model.folder), prompts, headlines)))

    uncached = model.network(prompts, headlines).log_softmax(-1)
    cached = through_the_cache(model.network, prompts, headlines)
    prepare_for_serving(model, torch.device("cpu"), "float32")
    served = through_the_cache(model.network, prompts, headlines)
    for ours in (uncached, cached, served):
        assert (ours - expected).abs().max() < 1e-3


@torch.no_grad()
def test_a_trained_window_outside_the_rotary_settings_wins(tiny_models, tmp_path):
    folder = shutil.copytree(tiny_models["llama3"], tmp_path / "model")
    config = json.loads((folder / "config.json").read_text())
    config["original_max_position_embeddings"] = 128
    (folder / "config.json").write_text(json.dumps(config))
    model = load_model(str(folder))
    prompts, headlines = pairs(model)
    ours = model.network(prompts, headlines)[0].log_softmax(-1)
    changed, usual = (
        oracle(at)(prompts[0], headlines[0]) for at in (folder, tiny_models["llama3"])
    )
    assert (ours - changed).abs().max() < 1e-3 < (ours - usual).abs().max()


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("google/flan-t5-small", "float16"),
        ("google/flan-t5-small", "bfloat16"),
        ("distilbert/distilgpt2", "float16"),
    ],
)
@torch.no_grad()
def test_half_precision_stays_close_to_float32(name, dtype):
    model = load_model(name)
    inputs = (
        [build_prompt(model.prompts, ARTICLE, 48).tokens],
        [model.vocabulary.encode(ARTICLE)[:8]],
    )
    exact = through_the_cache(model.network, *inputs)
    prepare_for_serving(model, torch.device("cpu"), dtype)
    rounded = through_the_cache(model.network, *inputs)
    divergence = (exact.exp() * (exact - rounded)).sum(-1).mean()
    assert 0 < divergence.abs() < 0.01
