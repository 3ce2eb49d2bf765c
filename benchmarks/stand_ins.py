"""Models that take almost no time, with the default models' own tokenizers and settings."""

import runpy
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor, nn

from headsmith_shared.models.classifier import Classifier, open_verifier
from headsmith_shared.models.family import CacheLayout, HeadlineModel, Prefill, Readout, TokenLists
from headsmith_shared.models.loader import LoadedModel, open_model

_STARTS, _MOST_ROWS = 16, 1024
# With these, it writes about as many rows and steps for an article as the default model does.
_LENGTHS = np.linspace(6, 20, _STARTS, dtype=int)


class CopyingModel(HeadlineModel):
    """Writes runs of its prompt's tokens, from one of several words. It is its own state."""

    suits_int8 = False

    def __init__(self, like: LoadedModel) -> None:
        super().__init__()
        self.vocabulary_size, self.end_token = like.network.vocabulary_size, like.network.end_token
        self.window, self.anchor = like.network.window, nn.Parameter(torch.zeros(1))
        self._pieces = like.vocabulary.pieces
        self._runs: dict[int, dict[int, list[int]]] = {}  # By slot and first token.
        self._rows: list[list[int]] = []  # What each of the last step's rows has left to write.
        noise = np.random.default_rng(0).normal(-20, 1, self.vocabulary_size).astype(np.float32)
        self._logits = np.tile(noise, (_MOST_ROWS, 1))
        self._raised: tuple[Sequence[int], Sequence[int]] = ([], [])

    def decoding_state(self, layout: CacheLayout) -> "CopyingModel":
        return self

    def prefill(self, prefills: Sequence[Prefill]) -> Iterator[object]:
        for slot, prompt, *_ in prefills:
            words = [at for at, token in enumerate(prompt) if self._pieces[token][:1] == b" "]
            starts = list({prompt[at]: at for at in reversed(words[:-30] or words)}.values())
            self._runs[slot] = {}
            for start, length in zip(starts[:: len(starts) // _STARTS or 1], _LENGTHS.tolist()):  # noqa: B905
                end = next((at for at in words if at >= start + length), len(prompt))
                self._runs[slot][prompt[start]] = [*prompt[start + 1 : end], self.end_token]
        return iter(())

    def step(self, tokens: Tensor, parents: Tensor, slots: Tensor) -> Tensor:
        previous, self._rows, cells = self._rows, [], []
        rows = zip(tokens.tolist(), parents.tolist(), slots.tolist(), strict=True)
        for row, (token, parent, slot) in enumerate(rows):
            left = list[int]()
            if parent >= 0:
                left = previous[parent][1:] or self._runs[slot].get(token, [self.end_token])
            self._rows.append(left)
            cells += [(row, each) for each in left[:1] or self._runs[slot]]
        self._logits[self._raised] = -20
        self._raised = [row for row, _ in cells], [token for _, token in cells]
        self._logits[self._raised] = 0
        return torch.from_numpy(self._logits[: len(tokens)])

    def tokens_read(self, slot: int) -> int:
        return 0

    def readout(self, slot: int) -> Readout:
        raise NotImplementedError("it only decodes")

    def release(self, slot: int) -> None:
        del self._runs[slot]

    def reset(self) -> None:
        self._runs.clear()

    def first_token(self, prompt: Sequence[int]) -> int:
        return 0

    def prompt_room(self, headline_tokens: int) -> int:
        return self.window

    def state_bytes(self, tokens: int) -> int:
        return tokens

    def forward(self, prompts: TokenLists, headlines: TokenLists) -> Tensor:
        raise NotImplementedError("it only decodes")


class AgreeingClassifier(nn.Module):
    """Finds that every premise entails its hypothesis."""

    def __init__(self, like: Classifier) -> None:
        super().__init__()
        self.config, self.layers = like.network.config, nn.ModuleList()
        self._logits = 4 * torch.eye(3)[like.columns[0]]

    def forward(self, batch: Sequence[Sequence[int]]) -> Tensor:
        return self._logits.expand(len(batch), -1)


def stand_in_writer(name: str, *_: object) -> LoadedModel:
    model = open_model(name)
    return replace(model, network=CopyingModel(model))


def stand_in_verifier(name: str) -> Classifier:
    model = open_verifier(name)
    assert isinstance(model, Classifier)
    network: Any = AgreeingClassifier(model)
    return replace(model, network=network)


def main() -> None:
    """The `headsmith` command, with these in place of the models that it would serve."""
    with (
        patch("headsmith_generator.service.open_model", stand_in_writer),
        patch("headsmith_generator.versions.model_pool.open_verifier", stand_in_verifier),
    ):
        runpy.run_module("headsmith_cli", run_name="__main__")
