"""The branches of a prompt: how they share tokens, and what is read from their ends."""

from collections.abc import Callable, Sequence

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


def layers_read(reading: Reading, model_layers: int) -> tuple[int, ...]:
    """The layers whose outputs a reading needs. Logits need the last."""
    return (*reading.layers, model_layers) if reading.tokens else reading.layers


def readout_of(
    reading: Reading, trie: Trie, outputs: Sequence[Tensor], logits_of: Callable[[Tensor], Tensor]
) -> Readout:
    """`outputs` are those [the trie's nodes, width] of the `layers_read`."""
    last = outputs[-1]
    rows = torch.from_numpy(tails_of(trie, reading.tail)).to(last.device, non_blocking=True)
    logits = last.new_empty(len(rows), 0)
    if reading.tokens:
        logits = reading.wanted_of(logits_of(last[rows[:, -1]]))
    hidden = last.new_empty(len(rows), 0, reading.tail, last.size(1))
    if reading.layers:
        hidden = torch.stack([each[rows] for each in outputs[: len(reading.layers)]], dim=1)
    return Readout(logits, hidden)


def tails_of(trie: Trie, length: int) -> NDArray[np.int64]:
    """[branches, length]: each one's last nodes. A shorter branch repeats its first."""
    return np.array([([path[0]] * length + path)[-length:] for path in trie.paths])
