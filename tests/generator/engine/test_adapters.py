import pytest
import torch

from headsmith_generator.engine.runner import decoding_state
from headsmith_shared.cpu import int8, library
from headsmith_shared.models.adapter_files import read_adapter
from headsmith_shared.models.family import CacheLayout, Prefill
from headsmith_shared.models.loader import load_model
from headsmith_shared.models.t5.layers import DecoderStep
from headsmith_shared.precision import prepare_for_serving
from tests.support.adapters import T5_DECODER, save_adapter
from tests.support.kernels import BUILDS, best_build, built

PROMPT, BEAMS = [5, 9, 77, 300, 8, 21], [40, 41, 42, 43, 44, 45, 46]


def served(base, folder, build=None):
    """A network, and the folders and adapters of three brands. The last adapts an encoder too."""
    model = load_model(str(base))
    if build:
        int8.try_int8(model, library.open_kernels(built(build)))
    else:
        prepare_for_serving(model, torch.device("cpu"), "float32")
    own = T5_DECODER if model.network.has_encoder else "all-linear"
    targets = enumerate([own, own, "all-linear"])
    folders = [save_adapter(base, folder / str(at), at, each) for at, each in targets]
    return model.network, folders, [read_adapter(model.network, each) for each in folders]


@torch.no_grad()
def second_logits(network, adapters, graph_rows=0):
    """[articles, beams, vocabulary]. All are prefilled at once with graphs, as on a GPU."""
    state, count = decoding_state(network, CacheLayout(4, 16, 16, graph_rows)), len(adapters)
    prefills = [Prefill(slot, PROMPT, 8, each) for slot, each in enumerate(adapters)]
    for batch in [prefills] if graph_rows else [[each] for each in prefills]:
        list(state.prefill(batch))
    slots = torch.arange(count)
    state.step(torch.full([count], network.first_token(PROMPT)), torch.full([count], -1), slots)
    rows = slots.repeat_interleave(len(BEAMS))
    return state.step(torch.tensor(BEAMS * count), rows, rows).unflatten(0, (count, -1))


@pytest.mark.parametrize("graph_rows", [0, 8])
@pytest.mark.parametrize("kind", ["t5-1.1", "gpt2", "qwen2"])
def test_each_article_of_a_batch_gets_its_own_adapter(tiny_models, tmp_path, kind, graph_rows):
    network, folders, adapters = served(tiny_models[kind], tmp_path)
    together = second_logits(network, [*adapters, None], graph_rows)
    for logits, folder in zip(together, [*folders, tiny_models[kind]], strict=True):
        merged = load_model(str(folder)).network([PROMPT] * 7, [[each, 1] for each in BEAMS])
        torch.testing.assert_close(logits, merged[:, 1], atol=2e-3, rtol=2e-3)


@pytest.mark.parametrize("build", BUILDS)
@pytest.mark.parametrize("kind", ["t5-1.0", "t5-1.1", "gpt2"])
def test_in_int8_a_batch_gives_the_bits_of_each_alone(
    tiny_models, tmp_path, monkeypatch, kind, build
):
    monkeypatch.setattr(int8, "MAX_DIVERGENCE", torch.inf)  # Random weights round badly.
    network, _, adapters = served(tiny_models[kind], tmp_path, build)
    bare = second_logits(network, [None])[0]
    together = second_logits(network, [adapters[0], None, *adapters[1:]])
    alone = [second_logits(network, [each])[0] for each in adapters]
    assert torch.equal(together, torch.stack([alone[0], bare, *alone[1:]]))
    assert not torch.allclose(alone[0], bare, atol=0.05)
    if network.has_encoder:  # A last bit can move a rounding, but not most of them.
        network.decoder_step = DecoderStep(network.config)
        assert (second_logits(network, adapters) - torch.stack(alone)).abs().median() < 1e-4


@torch.no_grad()
def test_an_adapter_that_is_being_trained_acts_in_int8_steps(tiny_models, tmp_path, monkeypatch):
    monkeypatch.setattr(int8, "MAX_DIVERGENCE", torch.inf)
    network, _, adapters = served(tiny_models["qwen2"], tmp_path, best_build())
    expected = second_logits(network, adapters[:1])
    network.adapters.attach(adapters[0])
    assert (second_logits(network, [None]) - expected).abs().median() < 1e-2


@pytest.mark.parametrize(("kind", "prefills"), [("t5-1.1", [1, 0, 0, 1]), ("gpt2", [1, 1, 1, 1])])
@torch.no_grad()
def test_a_prefill_is_shared_only_where_no_adapter_changes_it(
    tiny_models, tmp_path, kind, prefills
):
    network, _, adapters = served(tiny_models[kind], tmp_path)
    state = network.decoding_state(CacheLayout(5, 16, 16))

    def is_prefilled(slot, adapter):
        return any(True for _ in list(state.prefill([Prefill(slot, PROMPT, 8, adapter)])))

    assert [is_prefilled(*each) for each in enumerate([None, *adapters])] == prefills
    assert not is_prefilled(4, adapters[2])
    state.release(0)  # Its own earlier prefill is the base's.
    assert is_prefilled(0, read_adapter(network, tmp_path / "2"))
