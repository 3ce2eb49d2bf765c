"""The number format of the forward pass. Weights and the optimizer stay in float32."""

import torch
from torch import Tensor, nn

from headsmith_shared.errors import invalid_setting
from headsmith_shared.models.family import HeadlineModel
from headsmith_trainer.data.batches import Batch

_HEADROOM = 2  # Training will meet larger values than the few rows that are tried here.


def choose_precision(name: str, network: HeadlineModel, device: torch.device) -> torch.dtype:
    has_bfloat16 = device.type == "cuda" and torch.cuda.get_device_capability(device) >= (8, 0)
    if name == "bfloat16" and device.type == "cuda" and not has_bfloat16:
        raise invalid_setting("this GPU has no bfloat16. Use precision=auto")
    if name != "auto":
        dtype: torch.dtype = getattr(torch, name)
        return dtype
    best = network.half_precisions[0]
    is_supported = device.type == "cuda" and (has_bfloat16 or best == torch.float16)
    return best if is_supported else torch.float32


def require_fits_float16(network: HeadlineModel, batch: Batch) -> None:
    """Refuse a model whose activations would overflow in float16, as those of most T5 models do.

    Loss scaling protects only the gradients.
    """
    peaks = []

    def note(_layer: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        peaks.append(max(float(inputs[0].abs().max()), float(output.abs().max())))

    linear = (each for each in network.modules() if isinstance(each, nn.Linear))
    hooks = [each.register_forward_hook(note) for each in linear]
    with torch.no_grad():
        batch.loss(network, 0)
    for hook in hooks:
        hook.remove()
    if max(peaks) * _HEADROOM > (limit := torch.finfo(torch.float16).max):
        raise invalid_setting(
            f"this model would overflow in float16: its activations reach {max(peaks):,.0f} of at "
            f"most {limit:,.0f}. Use precision=bfloat16, or float32 on a GPU that lacks it"
        )
