"""Reading a model folder's weights, with errors that name the file."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from pydantic import ValidationError
from safetensors import SafetensorError, safe_open
from torch import Tensor
from torch.overrides import TorchFunctionMode

from headsmith_shared.errors import first_problem, shorten
from headsmith_shared.model_store.folder import CONFIG, unusable, weight_files


class Checkpoint(Mapping[str, Tensor]):
    """The tensors of a folder's safetensors files, each read and checked when it is asked for."""

    def __init__(self, folder: Path) -> None:
        self._homes: dict[str, Path] = {}
        for path in weight_files(folder):
            self._homes |= dict.fromkeys(_opened(path).keys(), path)
        self.unread = set(self._homes)

    def __contains__(self, name: object) -> bool:
        return name in self._homes

    def __getitem__(self, name: str) -> Tensor:
        path = self._homes[name]
        self.unread.discard(name)
        # A copy, so that a running server does not depend on the file staying as it is. The file
        # is opened anew, because the pages that were read count as memory until it is closed.
        tensor: Tensor = _opened(path).get_tensor(name).to(torch.float32, copy=True)
        if not tensor.sum().isfinite():
            raise unusable(path, f"is damaged: {name} holds values that are not numbers")
        return tensor

    def __iter__(self) -> Iterator[str]:
        return iter(self._homes)

    def __len__(self) -> int:
        return len(self._homes)


def _opened(path: Path) -> safe_open:
    try:
        return safe_open(path, framework="pt")
    except (OSError, SafetensorError) as error:
        raise unusable(path, f"is damaged or incomplete ({shorten(error)})") from None


@contextmanager
def reading_weights(folder: Path, redundant: tuple[str, ...]) -> Iterator[Checkpoint]:
    """Yields the folder's weights, and explains the errors of a network that they do not fit.

    A tensor that the block does not read is an error, unless its name has a `redundant` ending.
    """
    checkpoint = Checkpoint(folder)
    try:
        yield checkpoint
    except KeyError as error:
        raise unusable(folder, f"the weights lack {error}, which {CONFIG} calls for") from None
    except torch.OutOfMemoryError:
        raise
    except RuntimeError as error:
        cause = shorten(str(error).partition("\n")[2] or error)
        raise unusable(folder, f"the weights do not match {CONFIG}: {cause}") from None
    for name in sorted(checkpoint.unread):
        if not name.endswith(redundant):
            raise unusable(folder, f"{CONFIG} has no place for {name!r}, which the weights hold")


@contextmanager
def without_weights(config_path: Path) -> Iterator[None]:
    """A network that is built in this block has shapes but no weights."""
    try:
        with torch.device("meta"), _NoInitialisation():
            yield
    except ValidationError as error:
        raise unusable(config_path, first_problem(error)) from None


class _NoInitialisation(TorchFunctionMode):
    """Skips weight initialisation, which imports torch's compiler even on the meta device."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(func, "__module__", None) == "torch.nn.init":
            return None
        return func(*args, **kwargs or {})
