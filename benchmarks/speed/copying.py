"""A decoding state whose logits make a search copy headline-long runs of its article."""

from collections.abc import Iterator, Sequence
from itertools import cycle

import torch
from torch import Tensor

from headsmith_shared.models.family import (
    CacheLayout,
    DecodingState,
    HeadlineModel,
    Prefill,
    Readout,
)

_STARTS = 16
# With these, a search has about as many rows and steps as those of the default models have.
_LENGTHS = (9, 12, 8, 14, 10, 17, 11, 13)
_UNLIKELY, _SHORTEST_LAST_WORD = -20.0, 7


class CopyingState:
    """With a `real` state, that does all its work too, and gives what is read."""

    def __init__(
        self,
        network: HeadlineModel,
        layout: CacheLayout,
        pieces: Sequence[bytes],
        real: DecodingState | None,
    ) -> None:
        self._network, self._pieces, self._real = network, pieces, real
        self._prefills: dict[int, Prefill] = {}
        self._runs: dict[int, dict[int, list[int]]] = {}  # By slot and first token.
        self._rows: list[list[int]] = []  # What each of the last step's rows has left to write.
        noise = torch.randn(network.vocabulary_size, device=network.device) + _UNLIKELY
        self._buffer = noise.repeat(layout.slots * _STARTS, 1)
        self._raised = torch.zeros(0, dtype=torch.long, device=network.device)

    def prefill(self, prefills: Sequence[Prefill]) -> Iterator[object]:
        self._prefills |= {each.slot: each for each in prefills}
        return self._real.prefill(prefills) if self._real else iter(())

    def step(self, tokens: Tensor, parents: Tensor, slots: Tensor) -> Tensor:
        if self._real:
            self._real.step(tokens, parents, slots)
        return self._logits(tokens, parents, slots)

    def tokens_read(self, slot: int) -> int:
        return self._real.tokens_read(slot) if self._real else 0

    def readout(self, slot: int) -> Readout:
        if self._real:
            return self._real.readout(slot)
        branches, read = len(self._prefills[slot].branches), self._prefills[slot].read
        assert read
        hidden = torch.ones(branches, len(read.layers), read.tail, self._network.width)
        return Readout(torch.zeros(branches, len(read.tokens)), hidden)

    def release(self, slot: int) -> None:
        del self._prefills[slot]
        self._runs.pop(slot, None)
        if self._real:
            self._real.release(slot)

    def reset(self) -> None:
        self._prefills.clear()
        self._runs.clear()
        if self._real:
            self._real.reset()

    def _logits(self, tokens: Tensor, parents: Tensor, slots: Tensor) -> Tensor:
        previous, self._rows, cells = self._rows, [], []
        rows = zip(tokens.tolist(), parents.tolist(), slots.tolist(), strict=True)
        for row, (token, parent, slot) in enumerate(rows):
            if slot not in self._runs:
                self._runs[slot] = self._runs_in(self._prefills[slot])
            left = list[int]()
            if parent >= 0:
                ending = [self._network.end_token]
                left = previous[parent][1:] or self._runs[slot].get(token, ending)
            self._rows.append(left)
            cells += [row * self._buffer.size(1) + each for each in left[:1] or self._runs[slot]]
        flat = self._buffer.view(-1).index_fill_(0, self._raised, _UNLIKELY)
        self._raised = torch.tensor(cells).to(flat.device, non_blocking=True)
        flat.index_fill_(0, self._raised, 0)
        return self._buffer[: len(tokens)]

    def _runs_in(self, prefill: Prefill) -> dict[int, list[int]]:
        """Each begins at a capital, and ends on a long word, so that few are filtered out."""
        article = prefill.prompt[prefill.system_tokens :]
        pieces = [self._pieces[each] for each in article]
        ends = [
            at + 1
            for at, each in enumerate(pieces[:-1])
            if len(each) >= _SHORTEST_LAST_WORD and pieces[at + 1][:1] == b" "
        ]
        capitals = [
            at for at, each in enumerate(pieces) if each[:1] == b" " and each[1:2].isupper()
        ]
        runs: dict[int, list[int]] = {}
        for start, length in zip(capitals, cycle(_LENGTHS)):
            end = next((each for each in ends if each >= start + length - 2), len(article))
            is_one_line = not any(b"\n" in each for each in pieces[start:end])
            if is_one_line and end - start <= max(_LENGTHS) and len(runs) < _STARTS:
                runs.setdefault(
                    article[start], [*article[start + 1 : end], self._network.end_token]
                )
        return runs or {article[0]: [self._network.end_token]}
