"""Tokens on disk. A shard is some pieces end to end, and where each ends, as two NumPy files."""

from array import array
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_SHARD_TOKENS = 2**26


class Shard(NamedTuple):
    tokens: NDArray[Any]
    ends: NDArray[np.int64]


def write_shards(
    folder: Path, examples: Iterable[list[list[int]]], shard_tokens: int = _SHARD_TOKENS
) -> None:
    """An example's pieces, such as a prompt and its headline, stay in one shard."""
    folder.mkdir(parents=True, exist_ok=True)
    for number, shard in enumerate(_filled(examples, shard_tokens)):
        for name, values in shard._asdict().items():
            np.save(folder / f"{number:05}.{name}.npy", values)


def _filled(examples: Iterable[list[list[int]]], shard_tokens: int) -> Iterator[Shard]:
    def shard() -> Shard:
        wide = np.asarray(tokens)
        return Shard(wide.astype(np.min_scalar_type(wide.max())), np.array(ends, np.int64))

    tokens, ends = array("I"), list[int]()
    for pieces in examples:
        for piece in pieces:
            tokens.extend(piece)
            ends.append(len(tokens))
        if len(tokens) >= shard_tokens:
            yield shard()
            tokens, ends = array("I"), []
    if ends:
        yield shard()


def open_shards(folder: Path) -> list[Shard]:
    """Mapped, not read: the workers of a machine share the pages that they use."""
    stems = [path.name[:5] for path in sorted(folder.glob("*.tokens.npy"))]
    return [
        Shard(*(np.load(folder / f"{stem}.{name}.npy", mmap_mode="r") for name in Shard._fields))
        for stem in stems
    ]
