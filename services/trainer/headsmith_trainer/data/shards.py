"""Tokenised examples on disk, as pairs of NumPy files."""

from array import array
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_SHARD_TOKENS = 2**26


class Shard(NamedTuple):
    """Many token sequences stored end to end."""

    tokens: NDArray[Any]  # [tokens], in the smallest integer type that holds them.
    ends: NDArray[np.int64]  # [sequences]: the offset at which each sequence ends.


def write_shards(
    folder: Path, examples: Iterable[list[list[int]]], shard_tokens: int = _SHARD_TOKENS
) -> None:
    """Write examples to numbered shards. The sequences of one example stay in the same shard."""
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
    """Memory-map the shards, so that the workers on one machine share their pages."""
    stems = [path.name[:5] for path in sorted(folder.glob("*.tokens.npy"))]
    return [
        Shard(*(np.load(folder / f"{stem}.{name}.npy", mmap_mode="r") for name in Shard._fields))
        for stem in stems
    ]
