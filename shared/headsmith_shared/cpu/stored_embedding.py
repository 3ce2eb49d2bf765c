"""An embedding whose rows stay in their file, since a server reads few of them."""

import json
import os
import weakref
from pathlib import Path

import torch
from safetensors import safe_open
from torch import Tensor, nn

_HEADER_LENGTH_BYTES = 8  # A safetensors file opens with the length of its JSON header.


class StoredEmbedding(nn.Embedding):
    """It reads each row that it is asked for from a safetensors file.

    `weight` is mapped from that file, and is left untouched: the system maps large pages, so a few
    thousand words would make all of it count as the server's memory.
    """

    def __init__(self, path: Path, name: str) -> None:
        weight = safe_open(path, framework="pt").get_tensor(name)
        super().__init__(len(weight), weight.size(1), _weight=weight, _freeze=True)
        self._file = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self._file)
        length = int.from_bytes(os.pread(self._file, _HEADER_LENGTH_BYTES, 0), "little")
        header = json.loads(os.pread(self._file, length, _HEADER_LENGTH_BYTES))
        self._start = _HEADER_LENGTH_BYTES + length + header[name]["data_offsets"][0]
        self._row_bytes = self.embedding_dim * weight.itemsize

    def forward(self, tokens: Tensor) -> Tensor:
        rows = bytearray()
        for token in tokens.flatten().tolist():
            rows += os.pread(self._file, self._row_bytes, self._start + token * self._row_bytes)
        return torch.frombuffer(rows, dtype=self.weight.dtype).view(*tokens.shape, -1)
