"""The number format that a model is served in, and the kernels that go with it."""

from copy import deepcopy

import structlog
import torch
from torch import nn

from headsmith_shared.cpu.int8 import (
    MAX_DIVERGENCE,
    divergence,
    sample_pairs,
    try_int8,
    try_int8_classifier,
)
from headsmith_shared.cpu.int8_cache import Int8Cache
from headsmith_shared.cpu.library import UnavailableError, best_kernels
from headsmith_shared.cpu.onednn import PackedLinear
from headsmith_shared.errors import HeadsmithError, invalid_setting, shorten
from headsmith_shared.models.classifier import Classifier
from headsmith_shared.models.family import HeadlineModel, padded
from headsmith_shared.models.layers import swap_layers
from headsmith_shared.models.loader import LoadedModel

log = structlog.get_logger()

_PRECISIONS = ("auto", "float32", "float16", "bfloat16", "int8")
_LEAST_WORTH_ROUNDING = 10_000_000  # Parameters. A smaller model is quick as it is.


def check_precision(name: str, device: torch.device) -> None:
    if name not in _PRECISIONS:
        raise invalid_setting(
            f"precision must be {', '.join(_PRECISIONS)}, not {shorten(name, 40)!r}"
        )
    if name == "int8" and device.type != "cpu":
        raise invalid_setting("precision int8 is for the CPU. Add --device cpu, or leave it out")


def prepare_for_serving(model: LoadedModel, device: torch.device, precision: str) -> str:
    """Move the model to the device and swap in fast kernels. Returns the precision that it got.

    The model cannot be trained afterwards.
    """
    network = model.network
    if precision == "auto" and device.type == "cuda":
        precision = best_half_precision(network, device)
    elif precision == "auto":
        is_worth_it = network.suits_int8 and model.parameters >= _LEAST_WORTH_ROUNDING
        precision = "int8" if is_worth_it else "float32"
    if precision == "int8":
        if not (refusal := _quantise(model)):
            return precision
        precision = "bfloat16" if model.is_large else "float32"
        log.warning(f"serving in {precision}, which is slower than int8", cause=refusal)

    try:
        model.with_weights(getattr(torch, precision), str(device)).network.requires_grad_(False)
    except torch.OutOfMemoryError:
        raise _does_not_fit(device) from None
    if device.type == "cuda":
        # cuDNN's attention builds a plan for each new shape, and prompts come in every length.
        torch.backends.cuda.enable_cudnn_sdp(False)
    _move(network, device)
    if device.type == "cpu" and precision == "float32" and PackedLinear.works():
        swap_layers(
            network, lambda each: PackedLinear(each) if isinstance(each, nn.Linear) else None
        )
    return precision


def prepare_classifier(model: Classifier, device: torch.device, precision: str) -> str:
    """As `prepare_for_serving`. On a GPU it gets float16 if that agrees with float32."""
    parameters = sum(each.numel() for each in model.network.layers.parameters())
    is_worth_it = device.type == "cpu" and parameters >= _LEAST_WORTH_ROUNDING
    if precision == "int8" or (precision == "auto" and is_worth_it):
        try:
            if (found := try_int8_classifier(model, best_kernels())) <= MAX_DIVERGENCE:
                return "int8"
            cause = f"int8 diverges from float32 by {found:.3f} nats, over {MAX_DIVERGENCE}"
        except UnavailableError as error:
            cause = str(error)
        log.warning("verifying in float32, which is slower than int8", cause=cause)
    if device.type == "cuda" and precision != "float32" and try_float16_classifier(model, device):
        return "float16"
    _move(model.network, device)
    return "float32"


@torch.inference_mode()
def try_float16_classifier(model: Classifier, device: torch.device) -> bool:
    """Give it a network in float16 on the device, unless that overflows, as some DeBERTas do."""
    pairs, half = sample_pairs(model), deepcopy(model.network).half()
    _move(half, device)
    tokens, real = padded(pairs, device)
    found = half.padded_logits(half.distances_within(tokens.size(1)), tokens, real.sum(1))
    if not (error := float(divergence(model.network(pairs), found.cpu()).max())) <= MAX_DIVERGENCE:
        cause = f"float16 diverges from it by {error:.3f} nats, over {MAX_DIVERGENCE}"
        log.warning("verifying in float32, which is slower than float16", cause=cause)
        return False
    model.network.half().load_state_dict(half.state_dict(), assign=True)
    return True


def _move(network: nn.Module, device: torch.device) -> None:
    try:
        network.to(device)
    except torch.OutOfMemoryError:
        raise _does_not_fit(device) from None


def _does_not_fit(device: torch.device) -> HeadsmithError:
    return invalid_setting(f"the model does not fit in the free memory of {device}")


def best_half_precision(network: HeadlineModel, device: torch.device) -> str:
    has_bfloat16 = torch.cuda.get_device_capability(device) >= (8, 0)
    best = next(each for each in network.half_precisions if each != torch.bfloat16 or has_bfloat16)
    return str(best).removeprefix("torch.")


def _quantise(model: LoadedModel) -> str | None:
    """Quantise the model to int8. If that cannot be done, return the reason."""
    if not model.network.suits_int8:
        return f"a {model.family} model has no int8 form"
    try:
        kernels = best_kernels()
    except UnavailableError as error:
        return str(error)
    is_cached = model.is_fixed and model.network.device.type == "meta"
    cache = Int8Cache(model, kernels) if is_cached else None
    if cache and cache.load():
        return None
    model.without_matrices().network.requires_grad_(False)
    unquantised = cache.unquantised() if cache else {}
    if (found := try_int8(model, kernels)) <= MAX_DIVERGENCE:
        log.info("int8 passed its check", divergence=round(found, 5))
        if cache:
            cache.save(unquantised)
        return None
    return f"int8 diverges from float32 by {found:.3f} nats a token, over {MAX_DIVERGENCE}"
