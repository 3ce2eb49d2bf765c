"""Our models against transformers, with and without the cache."""

import random

import pytest
import torch
import transformers

from headsmith_generator.engine.devices import place
from headsmith_shared.models.loading import load_model
from tests.support.places import ARTICLE
from tests.support.tiny_models import KINDS

PUBLISHED = ["google/flan-t5-small", "google-t5/t5-small", "distilbert/distilgpt2"]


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
    state, slots = network.decoding_state(), torch.arange(len(prompts))
    first = [state.prefill(slot, prompt, len(headlines[0])) for slot, prompt in enumerate(prompts)]
    steps = [state.step(torch.tensor(first), torch.full_like(slots, -1), slots)]
    steps += [state.step(tokens, slots, slots) for tokens in torch.tensor(headlines).t()[:-1]]
    return torch.stack(steps, dim=1).float().log_softmax(-1)


def pairs(model):
    prompts = [model.prompts.build(ARTICLE[:length], 200).tokens for length in (2000, 60)]
    headlines = [model.vocabulary.encode(ARTICLE[start:])[:40] for start in (0, 169)]
    return prompts, headlines


@pytest.mark.parametrize("name", [*KINDS, *PUBLISHED])
@torch.no_grad()
def test_log_probabilities_match_transformers(name, tiny_models):
    model = load_model(str(tiny_models.get(name, name)))
    prompts, headlines = pairs(model)
    expected = torch.stack(list(map(oracle(model.folder), prompts, headlines)))

    uncached = model.network(prompts, headlines).log_softmax(-1)
    cached = through_the_cache(model.network, prompts, headlines)
    place(model.network, torch.device("cpu"), None)
    served = through_the_cache(model.network, prompts, headlines)
    for ours in (uncached, cached, served):
        assert (ours - expected).abs().max() < 1e-3


@pytest.mark.parametrize("kind", KINDS)
@torch.no_grad()
def test_rows_may_branch_die_and_reorder_while_slots_come_and_go(kind, tiny_models):
    network, dice = load_model(str(tiny_models[kind])).network, random.Random(0)
    state, prompts, rows = network.decoding_state(), {}, []
    for _ in range(25):
        slot = dice.randrange(3)
        if slot in prompts and dice.random() < 0.3:
            state.release(slot)
            del prompts[slot]
        batch = []  # (slot, parent, token, what the row has written)
        for other in prompts:
            own = [index for index, row in enumerate(rows) if row[0] == other]
            for parent in dice.choices(own, k=dice.randint(1, 4)):
                token = dice.randrange(400)
                batch.append((other, parent, token, [*rows[parent][3], token]))
        if slot not in prompts:
            prompts[slot] = dice.choices(range(400), k=dice.choice([1, 7, 50]))
            batch.append((slot, -1, state.prefill(slot, prompts[slot], 100), []))
        rows = sorted(batch, key=lambda row: row[0])

        slots, parents, tokens = torch.tensor([row[:3] for row in rows]).t()
        for logits, (slot, _, _, written) in zip(
            state.step(tokens, parents, slots), rows, strict=True
        ):
            expected = network([prompts[slot]], [[*written, 0]])[0, -1]
            torch.testing.assert_close(logits, expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize("kind", ["gpt2", "t5-1.1"])
@torch.no_grad()
def test_beams_share_one_prompt_and_the_state_is_the_size_it_claims(kind, tiny_models):
    def floats_held(thing):
        if isinstance(thing, torch.Tensor):
            return thing.nbytes if thing.is_floating_point() else 0
        if isinstance(thing, dict | list | tuple):
            return sum(map(floats_held, thing.values() if isinstance(thing, dict) else thing))
        return 0 if thing is network else floats_held(getattr(thing, "__dict__", {}))

    network = load_model(str(tiny_models[kind])).network
    state, zeros = network.decoding_state(), torch.zeros(32, dtype=torch.long)
    state.step(zeros[:1] + state.prefill(0, [5] * 200, 33), zeros[:1] - 1, zeros[:1])
    state.step(torch.arange(32), zeros, zeros)
    assert network.state_bytes(232) <= floats_held(state) <= network.state_bytes(233)
    state.release(0)
    assert floats_held(state) == 0


@pytest.mark.parametrize("kind", ["gpt2", "t5-1.0", "t5-1.1"])
def test_the_same_model_trains(kind, tiny_models):
    torch.manual_seed(0)
    network = load_model(str(tiny_models[kind])).network.train()
    prompts, headlines = [[5, 6, 7], [8, 9]], [[20, 21, 1], [30, 1]]
    targets = torch.tensor([[20, 21, 1], [30, 1, -100]])
    optimizer = torch.optim.Adam(network.parameters(), 0.01)
    for _ in range(80):
        optimizer.zero_grad()
        logits = network(prompts, headlines)
        torch.nn.functional.cross_entropy(logits.transpose(1, 2), targets).backward()
        optimizer.step()
    assert all(parameter.grad is not None for parameter in network.parameters())
    written = network.eval()(prompts, headlines).argmax(-1)
    assert (written == targets)[targets >= 0].all()


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("google/flan-t5-small", torch.float16),
        ("google/flan-t5-small", torch.bfloat16),
        ("distilbert/distilgpt2", torch.float16),
    ],
)
@torch.no_grad()
def test_half_precision_stays_close_to_float32(name, dtype):
    model = load_model(name)
    inputs = [model.prompts.build(ARTICLE, 48).tokens], [model.vocabulary.encode(ARTICLE)[:8]]
    exact = through_the_cache(model.network, *inputs)
    place(model.network, torch.device("cpu"), dtype)
    rounded = through_the_cache(model.network, *inputs)
    divergence = (exact.exp() * (exact - rounded)).sum(-1).mean()
    assert 0 < divergence.abs() < 0.01
