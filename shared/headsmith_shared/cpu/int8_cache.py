"""A published or stored model's int8 weights on disk, so that a later start is quick."""

import hashlib
import time
from contextlib import suppress
from ctypes import CDLL
from pathlib import Path

import structlog
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn

from headsmith_shared.cpu.int8 import use_kernels
from headsmith_shared.cpu.layers import Int8Linear
from headsmith_shared.cpu.stored_embedding import StoredEmbedding
from headsmith_shared.errors import shorten
from headsmith_shared.models.decoder import Decoder
from headsmith_shared.models.loader import LoadedModel
from headsmith_shared.storage.atomic import commit, staged
from headsmith_shared.storage.home import home

log = structlog.get_logger()

_TENSORS_PER_LAYER = 6
_EMBEDDING = "embedding.weight"
_UNUSED_SECONDS = 30 * 86_400  # Each retrained version has a file, which must not stay for ever.
_MOST_UNRELEASED_BYTES = 50_000_000
_SOURCES = ("int8.py", "int8_cache.py", "layers.py", "calibration_articles.txt")


class Int8Cache:
    """One model's file of int8 weights. It is named by all that decides its content."""

    def __init__(self, model: LoadedModel, kernels: CDLL) -> None:
        self._network, self._kernels = model.network, kernels
        self._leaves_embedding = model.is_large and isinstance(model.network, Decoder)
        digest = hashlib.sha256(repr(model.prompts.fill("", 1024).tokens).encode())
        for path in (Path(kernels._name), *map(Path(__file__).with_name, _SOURCES)):
            digest.update(path.read_bytes())
        folder = home() / "int8" / model.version.replace("/", "--")
        self._path = folder / f"{digest.hexdigest()[:16]}.safetensors"

    def load(self) -> bool:
        """Give a network that has no weights the stored ones. False if there are none to give."""
        try:
            stored = _tensors_in(self._path, skipped=_EMBEDDING if self._leaves_embedding else "")
            self._leave_embedding_in_file()
        except (OSError, SafetensorError):
            return False
        with suppress(OSError):  # It may be on a read-only disk.
            self._path.touch()
        names = {module: name for name, module in self._network.named_modules()}
        self._network.load_state_dict(stored, strict=False, assign=True)

        def int8_of(linear: nn.Linear) -> Int8Linear:
            tensors = [stored[f"{names[linear]}:{at}"] for at in range(_TENSORS_PER_LAYER)]
            return Int8Linear(self._kernels, linear, tensors)

        use_kernels(self._network.requires_grad_(False), self._kernels, int8_of)
        return True

    def unquantised(self) -> dict[str, Tensor]:
        """The weights that stay in float32. Call it before quantising, which hides some."""
        linear = {name for name, m in self._network.named_modules() if isinstance(m, nn.Linear)}
        weights = self._network.state_dict().items()
        return {name: each for name, each in weights if name.rpartition(".")[0] not in linear}

    def save(self, unquantised: dict[str, Tensor]) -> None:
        """Store the quantised network, and delete its older files and any long unused."""
        tensors = unquantised | {
            f"{name}:{at}": each.contiguous()
            for name, module in self._network.named_modules()
            if isinstance(module, Int8Linear)
            for at, each in enumerate(module.tensors)
        }
        try:
            with staged(self._path) as new:
                save_file(tensors, new)
                for old in self._path.parents[1].glob("*/[!.]*.safetensors"):
                    is_unused = time.time() - old.stat().st_mtime > _UNUSED_SECONDS
                    if is_unused or old.parent == self._path.parent:
                        old.unlink(missing_ok=True)
                commit(new, self._path)
            self._leave_embedding_in_file()
        except (OSError, SafetensorError) as error:  # The next start is only slower.
            log.warning("cannot keep the int8 weights", cause=shorten(error))

    def _leave_embedding_in_file(self) -> None:
        if self._leaves_embedding:
            self._network.embedding = StoredEmbedding(self._path, _EMBEDDING)


def _tensors_in(path: Path, skipped: str) -> dict[str, Tensor]:
    """Copies, which are aligned for the kernels.

    The pages that are read count as memory until the file is closed, so it is often opened anew.
    """
    file, tensors, unreleased = safe_open(path, framework="pt"), {}, 0
    for name in file.keys():  # noqa: SIM118 (It is no dict.)
        if name == skipped:
            continue
        if unreleased > _MOST_UNRELEASED_BYTES:
            file, unreleased = safe_open(path, framework="pt"), 0
        tensors[name] = file.get_tensor(name).clone()
        unreleased += tensors[name].nbytes
    return tensors
