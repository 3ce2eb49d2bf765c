"""The C kernels, in every build that this processor can run."""

import platform
import subprocess
import tomllib
from types import SimpleNamespace

import pytest
import torch
from torch import nn

from headsmith_shared.cpu.candidates import native_best_tokens
from headsmith_shared.cpu.layers import InputStatistics, Int8Linear, native
from headsmith_shared.cpu.library import FOLDER, open_kernels
from headsmith_shared.decoding.candidates import TokenRules, best_tokens
from headsmith_shared.models.attention import Attention, split_heads
from headsmith_shared.models.deberta import DisentangledAttention
from headsmith_shared.models.layers import Activation, RmsNorm
from tests.support.kernels import BUILDS, built
from tests.support.places import ROOT, program


@pytest.fixture(params=BUILDS)
def kernels(request):
    torch.manual_seed(0)
    threads = torch.get_num_threads()
    with torch.no_grad():
        yield open_kernels(built(request.param))
    torch.set_num_threads(threads)


def rounded(kernels, linear, sample):
    return Int8Linear.quantised(kernels, linear, InputStatistics(sample.mean(0), sample.std(0)))


@pytest.mark.parametrize(
    ("inputs", "outputs"), [(5, 1), (64, 49), (200, 97), (768, 130), (2816, 70)]
)
def test_a_product_is_close_and_each_row_is_its_own_on_any_threads(kernels, inputs, outputs):
    linear, hidden = nn.Linear(inputs, outputs), torch.randn(539, inputs)
    layer = rounded(kernels, linear, hidden)
    together, exact = layer(hidden), linear(hidden)
    assert (together - exact).norm() / exact.norm() < 0.03
    for threads, rows in [(1, 1), (3, 1), (3, 7), (5, 14), (3, 230)]:
        torch.set_num_threads(threads)
        assert torch.equal(layer(hidden[-rows:]), together[-rows:])


def test_a_huge_channel_does_not_drown_the_others(kernels):
    linear, hidden = nn.Linear(256, 64), torch.randn(50, 256)
    hidden[:, 3] += 500
    exact = linear(hidden)
    assert (rounded(kernels, linear, hidden)(hidden) - exact).std() / exact.std(0).mean() < 0.03


def test_the_largest_bytes_do_not_overflow(kernels):
    """The rotation turns a lone value into a whole block of equal ones."""
    linear, hidden = nn.Linear(256, 2, bias=False), torch.eye(256)[:1]
    linear.weight[:] = torch.cat([hidden, -hidden])
    layer = Int8Linear.quantised(
        kernels, linear, InputStatistics(torch.zeros(256), torch.ones(256))
    )
    torch.testing.assert_close(layer(hidden), torch.tensor([[1.0, -1.0]]))


@pytest.mark.parametrize("scale", [1e-25, 1, 1e25])
def test_an_input_that_lies_along_its_weights_does_not_overflow(kernels, scale):
    """Every product is then positive, and each 16-bit sum is as large as its bytes allow."""
    linear, plain = (
        nn.Linear(768, 200, bias=False),
        InputStatistics(torch.zeros(768), torch.ones(768)),
    )
    linear.weight[:] = torch.randn(200, 768) * (torch.rand(200, 768) < torch.rand(200, 1) ** 4)
    linear.weight[:, 0] += 1
    layer, hidden = Int8Linear.quantised(kernels, linear, plain), linear.weight * scale
    torch.testing.assert_close(layer(hidden).diag(), linear(hidden).diag(), rtol=0.02, atol=0)


@pytest.mark.parametrize("bad", [torch.nan, torch.inf])
def test_what_is_no_number_stays_so_and_stays_in_its_row(kernels, bad):
    hidden = torch.randn(3, 70)
    layer = rounded(kernels, nn.Linear(70, 9), hidden)
    hidden[1, 66], hidden[2] = bad, 0
    assert layer(hidden).isnan().sum(1).tolist() == [0, 9, 0]
    with pytest.raises(ValueError, match="cannot take"):
        layer(hidden[:, 1:])


@pytest.mark.parametrize(
    "layer",
    [
        RmsNorm(70, 1e-6),
        *map(Activation, ("relu", "gelu", "gelu_tanh")),
        Activation("silu", gated=1),
    ],
)
def test_norms_and_activations_equal_torchs(kernels, layer):
    hidden = torch.randn(2, 4, 70) * torch.tensor([0, 1, 10, 1e4])[:, None]
    torch.testing.assert_close(native(kernels, layer)(hidden), layer(hidden), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("count", "stored", "size"), [(1, 1, 6), (8, 77, 64), (113, 113, 20), (70, 70, 128)]
)
def test_attention_equals_torchs(kernels, count, stored, size):
    queries = torch.randn(1, count, 3, size).transpose(1, 2) * 5
    keys, values = torch.randn(2, 1, 3, stored + 9, size)[:, :, :, :stored]
    bias = torch.randn(1, 3, count, stored)
    bias[..., 1:][bias[..., 1:] > 0.5] = -torch.inf
    theirs = Attention(scale=0.3)
    for options in ({}, {"bias": bias}, {"bias": bias[:, :1]}, {"is_causal": count == stored}):
        found = native(kernels, theirs)(queries, keys, values, **options)
        expected = theirs(queries, keys, values, **options)
        torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)


def test_a_relative_bias_equals_its_square(kernels):
    inputs, by_offset = torch.randn(3, 1, 2, 70, 16), torch.randn(2, 139)
    ours, theirs = native(kernels, Attention(0.3)), Attention(0.3)
    found, expected = (each(*inputs, each.relative_bias(by_offset)) for each in (ours, theirs))
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("length", [1, 19, 50])
def test_the_verifiers_attention_equals_torchs(kernels, length):
    config = SimpleNamespace(
        num_attention_heads=3, hidden_size=60, position_buckets=16, max_position_embeddings=50
    )
    theirs = DisentangledAttention(config)
    theirs.positions.normal_()
    inputs = split_heads(torch.randn(1, length, 180), 3, parts=3)
    torch.testing.assert_close(native(kernels, theirs)(*inputs), theirs(*inputs), atol=1e-4, rtol=0)


@pytest.mark.parametrize("size", [7, 1003])
def test_the_best_tokens_equal_torchs(kernels, size):
    logits, half = torch.randn(4, size) * 4, torch.arange(size) % 2 == 0
    logits[0, 2] = -torch.inf
    best = int(logits[1].argmax())
    rules = [
        TokenRules(None, {}, ()),
        TokenRules(None, {best: -torch.inf, (best + 1) % size: 99}, (best, 0)),
        TokenRules(half, {0: 99, 1: -1.5}, (2,)),
        TokenRules(half | ~half, {}, ()),
    ]
    found, expected = native_best_tokens(kernels, logits, rules, 5), best_tokens(logits, rules, 5)
    for ours, theirs in zip(found, expected, strict=True):
        legal = sum(score > -torch.inf for score in theirs.scores)
        assert ours.tokens[:legal] == theirs.tokens[:legal]
        values = [[*e.scores, *e.log_probs[:legal], e.entropy, *e.asked] for e in (ours, theirs)]
        assert values[0] == pytest.approx(values[1], abs=1e-4)
    with pytest.raises(ValueError, match="do not fit"):
        native_best_tokens(kernels, logits[:1], [TokenRules(None, {size: 1}, ())], 5)
    for bad in (torch.nan, torch.inf):
        logits[3, -1] = bad
        with pytest.raises(FloatingPointError):
            native_best_tokens(kernels, logits, rules, 5)


def test_the_arm_build_agrees_with_plain_loops(tmp_path):
    builds = tomllib.loads((FOLDER / "builds.toml").read_text())
    is_arm = platform.machine() == "aarch64"
    compiler = program("cc" if is_arm else "aarch64-linux-gnu-gcc")
    flags = [each for each in builds["flags"] if each != "-shared"] + builds["for"]["neon"]["flags"]
    source, binary = ROOT / "tests/generator/engine/kernels_check.c", tmp_path / "check"
    subprocess.run(
        [compiler, *flags, "-static", f"-I{FOLDER}", source, "-lm", "-o", binary], check=True
    )
    printed = subprocess.check_output([binary] if is_arm else [program("qemu-aarch64"), binary])
    product, attention, activation = map(float, printed.split())
    assert (0 < product < 0.02, attention < 1e-4, activation < 1e-4) == (True, True, True)
