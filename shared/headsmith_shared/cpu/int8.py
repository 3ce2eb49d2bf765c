"""Quantising a model to int8 at load, and checking it against float32."""

from collections.abc import Callable, Iterator
from ctypes import CDLL
from importlib.resources import files

import torch
from torch import Tensor, nn

from headsmith_shared.cpu.decoder import NativeStepLayers
from headsmith_shared.cpu.heap import trim_heap
from headsmith_shared.cpu.layers import InputStatistics, Int8Linear, native
from headsmith_shared.cpu.t5 import NativeDecoderStep
from headsmith_shared.models.classifier import Classifier
from headsmith_shared.models.decoder import StepLayers
from headsmith_shared.models.family import TokenLists
from headsmith_shared.models.layers import swap_layers
from headsmith_shared.models.loader import LoadedModel
from headsmith_shared.models.single_prompt import forced_logits
from headsmith_shared.models.streaming import StreamedMatrices
from headsmith_shared.models.t5.layers import DecoderStep
from headsmith_shared.progress import Progress

MAX_DIVERGENCE = 0.02  # Mean KL from float32, in nats a headline token.
_PROMPT_TOKENS, _HEADLINE_TOKENS = 128, 20
_PREMISE_CHARACTERS = 400


@torch.inference_mode()
def try_int8(model: LoadedModel, kernels: CDLL) -> float:
    """Quantise in place, and return the divergence from float32. If that is too high, undo it."""
    network, matrices = model.network, StreamedMatrices(model)
    prompts, headlines = _samples(model)
    layers = sum(isinstance(each, nn.Linear) for each in network.modules())
    # Each layer is read for each sample, and once more to be quantised.
    with Progress(desc="Quantising to int8", total=layers * (len(prompts) + 1)) as bar:

        def passes() -> Iterator[Tensor]:
            for prompt, headline in zip(prompts[1:], headlines[1:], strict=True):
                yield network([prompt], [headline])
                bar.update(layers)

        def quantised(layer: nn.Linear) -> Int8Linear:
            trim_heap()  # Or the gaps that earlier matrices left would add up.
            bar.update()
            with matrices.of(layer):
                return Int8Linear.quantised(kernels, layer, seen[layer])

        with matrices.for_each_call():
            seen = _inputs_of_layers(network, passes())
            exact = network(prompts[:1], headlines[:1])[0]
        bar.update(layers)
        undo = use_kernels(network, kernels, quantised)
    found = float(divergence(exact, forced_logits(network, prompts[0], headlines[0])).mean())
    if not found <= MAX_DIVERGENCE:
        undo()
    return found


@torch.inference_mode()
def try_int8_classifier(model: Classifier, kernels: CDLL) -> float:
    """As `try_int8`. The divergence is that of the labels, and the small head stays in float32."""
    network, (checked, *others) = model.network, sample_pairs(model)
    seen = _inputs_of_layers(network.layers, (network([each]) for each in others))
    exact = network([checked])

    undo = use_kernels(
        network.layers, kernels, lambda each: Int8Linear.quantised(kernels, each, seen[each])
    )
    found = float(divergence(exact, network([checked])))
    if not found <= MAX_DIVERGENCE:
        undo()
    return found


def sample_pairs(model: Classifier) -> list[list[int]]:
    return model.tokens([(e[:_PREMISE_CHARACTERS], title) for title, e in _calibration_articles()])


def use_kernels(
    network: nn.Module, kernels: CDLL, int8_of: Callable[[nn.Linear], Int8Linear]
) -> Callable[[], None]:
    """Swap in the layers that run on the C kernels. Returns a function that undoes it."""

    def replacement(layer: nn.Module) -> nn.Module | None:
        if isinstance(layer, nn.Linear):
            return int8_of(layer)
        if isinstance(layer, DecoderStep):
            return NativeDecoderStep(kernels, layer)
        if isinstance(layer, StepLayers):
            return NativeStepLayers(kernels)
        return native(kernels, layer)

    return swap_layers(network, replacement)


def divergence(exact: Tensor, rounded: Tensor) -> Tensor:
    """The Kullback-Leibler divergence for each row of logits."""
    exact, rounded = exact.float().log_softmax(-1), rounded.float().log_softmax(-1)
    return (exact.exp() * (exact - rounded)).sum(-1)


def _calibration_articles() -> list[list[str]]:
    """Each is a title and a text. The first is for the check, and the rest for calibration."""
    text = files(__package__).joinpath("calibration_articles.txt").read_text(encoding="utf-8")
    return [each.split("\n", 1) for each in text.split("\n\n")]


def _samples(model: LoadedModel) -> tuple[TokenLists, TokenLists]:
    """Prompts and their headlines."""
    titles, articles = zip(*_calibration_articles(), strict=True)
    length = min(_HEADLINE_TOKENS, model.network.window // 4)
    room = min(model.network.prompt_room(length), model.prompts.template_tokens + _PROMPT_TOKENS)
    return (
        [model.prompts.fill(article, room).tokens for article in articles],
        [model.prompts.headline(title)[:length] for title in titles],
    )


def _inputs_of_layers(
    network: nn.Module, passes: Iterator[Tensor]
) -> dict[nn.Module, InputStatistics]:
    """`passes` runs the network once for each item that is taken from it."""
    sums: dict[nn.Module, Tensor] = {}  # Of the weights, the inputs and their squares.

    def note(layer: nn.Module, arguments: tuple[Tensor, ...]) -> None:
        rows = arguments[0].flatten(0, -2)
        # Each row is rounded by its own scale, so a huge one should count for no more than others.
        weights = 1 / (rows.square().mean(1) + 1e-12)
        found = torch.stack([weights @ torch.ones_like(rows), weights @ rows, weights @ rows**2])
        sums[layer] = sums.get(layer, 0) + found

    linears = [each for each in network.modules() if isinstance(each, nn.Linear)]
    hooks = [each.register_forward_pre_hook(note) for each in linears]
    for _ in passes:
        pass
    for hook in hooks:
        hook.remove()
    return {
        layer: InputStatistics(
            mean := total / weight, (squares / weight - mean**2).clamp(min=0).sqrt()
        )
        for layer, (weight, total, squares) in sums.items()
    }
