"""Running a model in float32 with only one of its matrices in memory at a time."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from torch import nn

from headsmith_shared.models.checkpoint import Checkpoint
from headsmith_shared.models.loader import LoadedModel


class StreamedMatrices:
    """Reads a linear layer's weight from the model's folder for as long as it is needed.

    A layer that already has its weight is left alone.
    """

    def __init__(self, model: LoadedModel) -> None:
        self._network = model.network
        self._absent = {
            layer: (f"{name}.weight", layer.weight)
            for name, layer in model.network.named_modules()
            if isinstance(layer, nn.Linear) and layer.weight.is_meta
        }
        self._checkpoint = Checkpoint(model.folder) if self._absent else {}

    @contextmanager
    def for_each_call(self) -> Iterator[None]:
        """In this block, the network can be run."""
        with ExitStack() as hooks:
            for each in self._absent:
                hooks.enter_context(each.register_forward_pre_hook(lambda m, _: self._read(m)))
                hooks.enter_context(each.register_forward_hook(lambda m, *_: self._drop(m)))
            yield

    @contextmanager
    def of(self, layer: nn.Linear) -> Iterator[None]:
        """In this block, the layer has its weight."""
        self._read(layer)
        yield
        self._drop(layer)

    def _read(self, layer: nn.Linear) -> None:
        if layer in self._absent:
            weight = self._network.checkpoint_weight(self._absent[layer][0], self._checkpoint)
            layer.weight = nn.Parameter(weight, requires_grad=False)

    def _drop(self, layer: nn.Linear) -> None:
        if layer in self._absent:
            _, layer.weight = self._absent[layer]
