"""Reading more tokens into slots of the KV cache: the rest of a trunk, or its branches."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

MASKED = -(2**30)  # The distance to a token that is no ancestor. Adding steps keeps it negative.
TRUNK = -1  # In place of a node's number: the trunk's last token.


class Trie:
    """Branches that hang from one trunk. The tokens that several begin with are one node each."""

    def __init__(self, trunk_tokens: int, branches: Sequence[Sequence[int]]) -> None:
        self.tokens, parents = list[int](), list[int]()
        self.ends: list[int] = []  # Each branch's last node, or TRUNK if it is empty.
        nodes: dict[tuple[int, int], int] = {}
        for branch in branches:
            node = TRUNK
            for token in branch:
                if (node, token) not in nodes:
                    nodes[node, token] = len(self.tokens)
                    self.tokens.append(token)
                    parents.append(node)
                node = nodes[node, token]
            self.ends.append(node)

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


class Run(NamedTuple):
    """Tokens to be read into one slot, after the `start` tokens that it holds already."""

    slot: int
    start: int
    tokens: Sequence[int]
    positions: Sequence[int]
    bias: Tensor | None = None  # With none, each token attends to all that is before it.
