"""Reading more tokens into slots of the KV cache: the rest of a trunk, or its branches."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from headsmith_shared.models.family import Reading, Readout

MASKED = -(2**30)  # The distance to a token that is no ancestor. Adding steps keeps it negative.
TRUNK = -1  # In place of a node's number: the trunk's last token.


class Trie:
    """Branches that hang from one trunk. The tokens that several begin with are one node each."""

    def __init__(self, trunk_tokens: int, branches: Sequence[Sequence[int]]) -> None:
        self.tokens, parents = list[int](), list[int]()
        self.ends: list[int] = []  # Each branch's last node, or TRUNK if it is empty.
        self.paths: list[list[int]] = []  # Each branch's nodes.
        nodes: dict[tuple[int, int], int] = {}
        for branch in branches:
            node, path = TRUNK, []
            for token in branch:
                if (node, token) not in nodes:
                    nodes[node, token] = len(self.tokens)
                    self.tokens.append(token)
                    parents.append(node)
                node = nodes[node, token]
                path.append(node)
            self.ends.append(node)
            self.paths.append(path)

        # [nodes and then TRUNK, the trunk's tokens and the nodes]: how far back an ancestor stands.
        count = len(self.tokens)
        self.distances: NDArray[np.int32] = np.full(
            (count + 1, trunk_tokens + count), MASKED, np.int32
        )
        self.distances[TRUNK, :trunk_tokens] = np.arange(trunk_tokens)[::-1]
        # [nodes and then TRUNK]: each one's position in its own sequence.
        self.positions: NDArray[np.int64] = np.full(count + 1, trunk_tokens - 1)
        for node, parent in enumerate(parents):
            self.distances[node] = self.distances[parent] + 1
            self.distances[node, trunk_tokens + node] = 0
            self.positions[node] = self.positions[parent] + 1


def tails_of(trie: Trie, length: int) -> NDArray[np.int64]:
    """[branches, length]: each one's last nodes. A shorter branch repeats its first."""
    return np.array([([path[0]] * length + path)[-length:] for path in trie.paths])


class Run(NamedTuple):
    """Tokens to be read into one slot, after the `start` tokens that it holds already."""

    slot: int
    start: int
    tokens: Sequence[int]
    positions: Sequence[int]
    bias: Tensor | None = None  # With none, each token attends to all that is before it.


class BranchReader:
    """Keeps what a `Reading` wants of each layer's output, as the layers go by."""

    def __init__(self, reading: Reading, rows: Tensor) -> None:
        """`rows` [branches, tail] are where the branches' last tokens are in that output."""
        self._reading, self._rows = reading, rows
        self._layers_seen = 0
        self._kept: dict[int, Tensor] = {}

    @property
    def is_done(self) -> bool:
        """Logits need every layer."""
        return not self._reading.tokens and self._layers_seen >= max(self._reading.layers)

    def take(self, hidden: Tensor) -> None:
        """`hidden` [tokens, width] is the next layer's output."""
        self._layers_seen += 1
        self._latest = hidden
        if self._layers_seen in self._reading.layers:
            self._kept[self._layers_seen] = hidden[self._rows]

    def readout(self, logits_of: Callable[[Tensor], Tensor]) -> Readout:
        (branches, tail), reading = self._rows.shape, self._reading
        logits = self._latest.new_empty(branches, 0)
        if reading.tokens:
            logits = logits_of(self._latest[self._rows[:, -1]])[:, list(reading.tokens)]
        hidden = self._latest.new_empty(branches, 0, tail, self._latest.size(1))
        if reading.layers:
            hidden = torch.stack([self._kept[each] for each in reading.layers], dim=1)
        return Readout(logits, hidden)
