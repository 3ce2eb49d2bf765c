"""A classifier's padded batches, captured as CUDA graphs. Eagerly, one takes 1,800 launches."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from headsmith_generator.engine.cuda.graphs import size_for
from headsmith_generator.engine.cuda.recorder import Recorder
from headsmith_shared.models.deberta import Deberta

_PAIRS = 16  # In each graph.
_LENGTHS = (64, 96, 128, 192, 256)  # There is a graph for the whole window too.


class ClassifierGraphs:
    """Gives what a `Deberta` gives, for any number of sequences."""

    def __init__(self, network: Deberta) -> None:
        window, self._device = network.config.max_position_embeddings, network.norm.weight.device
        self._lengths = [*(each for each in _LENGTHS if each < window), window]
        self._recorder, self._graphs = Recorder(self._device), {}
        for length in reversed(self._lengths):  # The rest then fit in the first one's memory.
            shapes = (_PAIRS, length), (_PAIRS,)
            inputs = [torch.ones(each, dtype=torch.long, device=self._device) for each in shapes]
            # The graph reads the function's table of distances, so that must be kept too.
            function = partial(network.padded_logits, network.distances_within(length))
            self._graphs[length] = inputs, self._recorder.record(function, inputs), function

    def __call__(self, batch: Sequence[Sequence[int]]) -> Tensor:
        """Logits [sequences, labels]. Sequences of like length share a graph."""
        order = sorted(range(len(batch)), key=lambda at: len(batch[at]))
        found = [
            self._logits([batch[at] for at in order[first : first + _PAIRS]])
            for first in range(0, len(order), _PAIRS)
        ]
        return torch.cat(found).cpu()[np.argsort(order)]

    def _logits(self, sequences: Sequence[Sequence[int]]) -> Tensor:
        length = size_for(max(map(len, sequences)), self._lengths)
        tokens, lengths = np.zeros((_PAIRS, length), np.int64), np.ones(_PAIRS, np.int64)
        for at, each in enumerate(sequences):
            tokens[at, : len(each)], lengths[at] = each, len(each)
        inputs, replay, _ = self._graphs[length]
        for fixed, array in zip(inputs, (tokens, lengths), strict=True):
            fixed.copy_(torch.from_numpy(array), non_blocking=True)
        return replay()[: len(sequences)].clone()
