import shutil
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import pytest
import torch
from structlog.testing import capture_logs

from headsmith_generator.engine.job import Job
from headsmith_generator.engine.runner import ModelRunner, decoding_state
from headsmith_shared import precision
from headsmith_shared.cpu import int8, layers, library
from headsmith_shared.cpu.int8 import MAX_DIVERGENCE, divergence
from headsmith_shared.decoding.candidates import _entropy
from headsmith_shared.decoding.settings import PAPER
from headsmith_shared.model_store.locate import locate_model
from headsmith_shared.model_store.store import ModelStore
from headsmith_shared.models import loader
from headsmith_shared.models.decoder import StepLayers
from headsmith_shared.models.family import CacheLayout
from headsmith_shared.models.loader import load_model, open_model
from headsmith_shared.models.single_prompt import forced_logits
from headsmith_shared.models.t5.layers import DecoderStep
from headsmith_shared.precision import prepare_for_serving
from headsmith_shared.prompts import build_prompt
from tests.support.churn import GRAPHS, SLOTS, random_steps
from tests.support.kernels import BUILDS, best_build, built
from tests.support.places import ARTICLE

CPU = torch.device("cpu")


@torch.inference_mode()
def results(network, jobs):
    """Each job joins one step after the one before."""
    runner, done = ModelRunner(network, CacheLayout(2, 200, 96)), {}
    for slot, job in enumerate(jobs):
        runner.start({slot: job})
        while runner.prefilling:
            runner.prefill()
        done |= runner.decode()[1]
    while runner.decoding:
        done |= runner.decode()[1]
    return [done[slot] for slot in range(len(jobs))]


@pytest.fixture
def _several_threads():
    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(threads)


@pytest.mark.usefixtures("_several_threads")
@pytest.mark.parametrize("build", BUILDS)
@pytest.mark.parametrize("name", ["google/flan-t5-small", "distilbert/distilgpt2"])
@torch.no_grad()
@pytest.mark.system
def test_int8_is_the_default_is_close_and_ignores_its_batch_mates(name, build, monkeypatch):
    monkeypatch.setenv("HEADSMITH_KERNELS", built(build))
    model = load_model(name)
    network, settings = model.network, PAPER.model_copy(update={"max_tokens": 8})
    prompts = [build_prompt(model.prompts, ARTICLE, room).tokens for room in (150, 31, 77)]
    headline = model.prompts.headline("Council votes to reopen the harbour bridge after repairs")
    exact = network(prompts[:1], [headline])[0]

    assert prepare_for_serving(model, CPU, "auto") == "int8"
    assert (
        0 < divergence(exact, forced_logits(network, prompts[0], headline)).mean() < MAX_DIVERGENCE
    )
    jobs = [Job(prompt, settings, (network.end_token,)) for prompt in prompts]
    assert results(network, jobs) == [results(network, [job])[0] for job in jobs]


@pytest.mark.usefixtures("_several_threads")
def test_entropy_over_a_large_vocabulary_ignores_its_batch_mates():
    logits = 3 * torch.randn(32, 50_257, generator=torch.Generator().manual_seed(0))
    rows = logits.log_softmax(-1)
    assert torch.equal(_entropy(rows), torch.cat([_entropy(row) for row in rows.split(1)]))


@pytest.mark.parametrize("build", BUILDS)
@pytest.mark.parametrize("kind", ["t5-1.0", "t5-1.1"])
@pytest.mark.parametrize(
    "layout", [SLOTS, CacheLayout(), GRAPHS], ids=["slots", "overflow", "graphs"]
)
@torch.no_grad()
def test_t5s_step_in_c_gives_the_bits_of_its_layers(layout, kind, build, tiny_models, monkeypatch):
    monkeypatch.setattr(int8, "MAX_DIVERGENCE", torch.inf)  # Random weights round badly.
    model = load_model(str(tiny_models[kind]))
    int8.try_int8(model, library.open_kernels(built(build)))
    network = model.network

    def all_logits():
        steps = random_steps(network, decoding_state(network, layout))
        return torch.cat([logits for logits, _ in steps])

    network.decoder_step._run = run = Mock(wraps=network.decoder_step._run)
    in_c, network.decoder_step = all_logits(), DecoderStep(network.config)
    assert run.called == (layout != GRAPHS)  # Padded steps are for CUDA graphs, and stay in torch.
    assert torch.equal(in_c, all_logits())


@pytest.mark.usefixtures("_several_threads")
@pytest.mark.parametrize("build", BUILDS)
@pytest.mark.parametrize("kind", ["smollm3", "qwen2", "qwen3", "llama-linear", "gpt2"])
@torch.no_grad()
def test_a_decoders_layer_in_c_gives_the_bits_of_its_parts(kind, build, tiny_models, monkeypatch):
    monkeypatch.setattr(int8, "MAX_DIVERGENCE", torch.inf)
    model = load_model(str(tiny_models[kind]))
    int8.try_int8(model, library.open_kernels(built(build)))
    network = model.network

    def all_logits():
        steps = random_steps(network, decoding_state(network, SLOTS), widest=18)
        return torch.cat([logits for logits, _ in steps])

    network.step_layers._run = run = Mock(wraps=network.step_layers._run)
    in_c, network.step_layers = all_logits(), StepLayers()
    assert run.called
    if kind == "gpt2":  # torch rounds a layer norm otherwise, which can move a rounding to int8.
        assert (in_c - all_logits()).abs().quantile(0.9) < 1e-4
    else:
        assert torch.equal(in_c, all_logits())


def wrong_kernels(monkeypatch, _folder):
    right = layers.Int8Linear.forward
    monkeypatch.setattr(layers.Int8Linear, "forward", lambda *given: -right(*given))


def no_compiler(monkeypatch, folder):
    (folder / "builds.toml").write_bytes((library.FOLDER / "builds.toml").read_bytes())
    monkeypatch.setattr(library, "FOLDER", folder)


def old_kernels(monkeypatch, _folder):
    monkeypatch.setitem(library._ARGUMENTS, "added_since", [])
    library.open_kernels.cache_clear()


@pytest.mark.parametrize(
    ("fault", "cause"),
    [(wrong_kernels, "diverges"), (no_compiler, "not built"), (old_kernels, "older")],
)
@torch.no_grad()
def test_int8_falls_back_to_float32_and_says_why(fault, cause, tiny_models, monkeypatch, tmp_path):
    best_build()
    model = open_model(folder := str(tiny_models["t5-1.1"]))
    exact = forced_logits(load_model(folder).network, [5, 6, 7], [8, 9])
    fault(monkeypatch, tmp_path)
    with capture_logs() as logs:
        assert prepare_for_serving(model, CPU, "int8") == "float32"
    assert cause in logs[0]["cause"]
    torch.testing.assert_close(
        forced_logits(model.network, [5, 6, 7], [8, 9]), exact, atol=1e-4, rtol=0
    )


@torch.no_grad()
def test_without_int8_a_large_model_is_never_held_in_float32(tiny_models, monkeypatch, tmp_path):
    model = open_model(folder := str(tiny_models["smollm3"]))
    exact = forced_logits(load_model(folder).network, [5, 6, 7], [8, 9])
    monkeypatch.setattr(loader, "LARGE", model.parameters)
    no_compiler(monkeypatch, tmp_path)
    taken, take = set(), model.network.take_weights

    def watched(weights):
        taken.update(each.dtype for each in weights.values() if each.dim() == 2)
        take(weights)

    monkeypatch.setattr(model.network, "take_weights", watched)
    assert prepare_for_serving(model, CPU, "int8") == "bfloat16"
    assert taken == {torch.bfloat16}
    found = forced_logits(model.network, [5, 6, 7], [8, 9]).float()
    torch.testing.assert_close(found, exact, atol=0.05 * float(exact.abs().max()), rtol=0)


@torch.no_grad()
def test_a_large_models_embedding_stays_in_its_file_even_if_that_is_deleted(
    tiny_models, monkeypatch, tmp_path
):
    best_build()
    monkeypatch.setenv("HEADSMITH_HOME", str(tmp_path))
    monkeypatch.setattr(precision, "MAX_DIVERGENCE", 99)
    monkeypatch.setattr(int8, "MAX_DIVERGENCE", 99)
    monkeypatch.setattr(loader, "LARGE", 0)
    models = [replace(open_model(str(tiny_models["smollm3"])), is_fixed=True) for _ in range(2)]
    for count, model in enumerate(models, 1):
        assert prepare_for_serving(model, CPU, "int8") == "int8"
        assert Path("/proc/self/maps").read_text().count(f"{tmp_path}/int8/") == count
    shutil.rmtree(tmp_path / "int8")
    first, later = (forced_logits(each.network, [5, 6, 7], [8, 9]) for each in models)
    assert first.equal(later)
    tokens, original = torch.tensor([[399, 0, 7]]), load_model(str(tiny_models["smollm3"])).network
    assert models[1].network.embedding(tokens).equal(original.embedding(tokens))


def test_a_stored_version_gets_the_int8_cache_and_a_plain_folder_does_not(
    tiny_models, monkeypatch, tmp_path
):
    best_build()
    monkeypatch.setenv("HEADSMITH_HOME", str(tmp_path))
    monkeypatch.setattr(precision, "MAX_DIVERGENCE", 99)
    monkeypatch.setattr(int8, "MAX_DIVERGENCE", 99)
    store, kept = ModelStore(str(tmp_path / "store")), []
    version = store.add(locate_model(str(tiny_models["smollm3"])))
    for folder in (tiny_models["smollm3"], store.fetch_alone(version.id, tmp_path / "scratch")):
        assert prepare_for_serving(open_model(str(folder)), CPU, "int8") == "int8"
        kept.append(len(list(tmp_path.glob("int8/*/*.safetensors"))))
    assert kept == [0, 1]


@pytest.mark.parametrize("kind", ["gpt2", "t5-1.0", "t5-1.1", "llama-linear", "qwen2", "universal"])
@torch.no_grad()
def test_quantising_holds_one_float32_matrix_at_a_time_for_the_same_result(
    kind, tiny_models, monkeypatch
):
    kernels = library.open_kernels(best_build())
    monkeypatch.setattr(int8, "MAX_DIVERGENCE", 99)
    whole = load_model(str(tiny_models[kind]))
    streamed = open_model(str(tiny_models[kind])).without_matrices()
    linears = [each for each in streamed.network.modules() if isinstance(each, torch.nn.Linear)]
    own = [each for each in linears if each.weight is not streamed.network.embedding.weight]
    held = set()
    for each in own:
        each.register_forward_hook(lambda *_: held.add(sum(not m.weight.is_meta for m in own)))
    assert int8.try_int8(streamed, kernels) == int8.try_int8(whole, kernels) > 0
    assert held == {1}
    assert all(each.weight.is_meta for each in own)


@torch.no_grad()
def test_a_second_start_reads_the_same_int8_weights_and_no_float32_ones(tmp_path, monkeypatch):
    best_build()
    monkeypatch.setenv("HEADSMITH_HOME", str(tmp_path))

    def logits():
        model = open_model("google/flan-t5-small")
        assert prepare_for_serving(model, CPU, "auto") == "int8"
        prompt = build_prompt(model.prompts, ARTICLE, 60).tokens
        return forced_logits(model.network, prompt, model.prompts.headline("Bridge to close"))

    first = logits()
    [stored] = tmp_path.glob("int8/*/*.safetensors")
    with monkeypatch.context() as patch:
        patch.delattr("headsmith_shared.models.loader._load_weights")
        assert logits().equal(first)
    stored.write_bytes(stored.read_bytes()[:1000])
    assert (logits().equal(first), stored.stat().st_size > 1000) == (True, True)
