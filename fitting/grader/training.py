"""Training the adapter together with the regressions that read it.

They start from regressions on the model as it is, which keeps what it knows (Kumar and others,
2022). Each step takes one article with all its headlines. The first pass is over the articles,
and the second over the briefs and some of the articles.
"""

import random
from collections.abc import Callable, Sequence
from functools import partial
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from fitting.grader.labels import Example
from fitting.grader.regression import Labels, Regressions, fit, standardising
from fitting.grader.states import Fixed, attention_after
from headsmith_generator.verifiers.grader import pooled
from headsmith_generator.verifiers.grader_files import GraderSpec
from headsmith_shared.models.adapter_files import new_adapter
from headsmith_shared.models.branches import TRUNK, tails_of
from headsmith_shared.models.decoder import Decoder, DecoderBlock
from headsmith_shared.progress import Progress

_RATES = (4e-4, 2e-3, 3e-3)  # Of the adapter, the regressions' weights, and their biases.
_WARM_STEPS, _DECAYING_SHARE = 20, 2 / 3
_FIELD_WEIGHTS = (1, 0.7, 0.4, 0.5)  # In the loss. Truth counts most.
_USUAL_HEADLINES = 25  # For one article.
_SHRINK = 0.8  # The first regressions are too sure of the headlines that they were fitted on.
_EVERY = 3  # The second pass takes one article in so many.
_BRIEF_WEIGHT = 1.5  # A brief has only three headlines.

FixedOf = Callable[[Example], Fixed]


class UpperLayers:
    """The layers on which the adapter acts. It starts as one that changes nothing."""

    def __init__(self, network: Decoder, spec: GraderSpec) -> None:
        self._network, self._layers = network, spec.layers
        torch.manual_seed(0)
        self.adapter = new_adapter(network, spec.adapter).to(network.device)
        network.adapters.attach(self.adapter)

    def states(self, fixed: Fixed) -> Tensor:
        """The states at the grader's places, flat: [branches, features]."""
        network, trie, first = self._network, fixed.trie, min(self._layers)
        positions = torch.from_numpy(trie.positions[None, :TRUNK]).to(network.device)
        _, encode_positions = network.embed(torch.zeros_like(positions), positions)
        attend, outputs = (
            attention_after(network, trie),
            [fixed.hidden.to(network.embedding.weight)],
        )
        blocks = cast(Sequence[DecoderBlock], network.blocks)[first : max(self._layers)]
        for block, cached in zip(blocks, fixed.cached, strict=True):
            in_layer = block.with_positions(partial(attend, cached), encode_positions)
            outputs.append(block(outputs[-1], in_layer))
        tails = torch.from_numpy(tails_of(trie, max(fixed.lengths) + 1))
        hidden = torch.stack(
            [outputs[each - first][0].float()[tails] for each in self._layers], dim=1
        )
        return pooled(hidden, fixed.lengths).flatten(1).cpu()


class Head(nn.Module):
    """The regressions, on standardised states, so that one learning rate suits all weights."""

    def __init__(self, start: Regressions, mean: Tensor, scale: Tensor) -> None:
        super().__init__()
        self._mean, self._scale = mean, scale
        self.weights = nn.Parameter(_SHRINK * start.weights * scale)
        self.biases = nn.Parameter(start.biases + start.weights @ mean)

    def forward(self, states: Tensor) -> Tensor:
        return ((states - self._mean) / self._scale) @ self.weights.T + self.biases

    def regressions(self) -> Regressions:
        weights = self.weights.detach() / self._scale
        return Regressions(weights, self.biases.detach() - weights @ self._mean)


def train(upper: UpperLayers, examples: list[Example], fixed_of: FixedOf) -> Regressions:
    """Changes the adapter, and returns the regressions for the headlines' fields of a `Grade`."""
    articles, order = [each for each in examples if not each.is_brief], random.Random(0)
    head = Head(*_first_regressions(upper, articles, fixed_of))
    order.shuffle(articles)
    _run_pass(upper, head, articles, fixed_of)
    learnt = [*upper.adapter.parameters(), *head.parameters()]
    firsts = [each.detach().clone() for each in learnt]

    # Twins follow each other, so that what they share cancels out. Articles keep it from drifting.
    again = [*(each for each in examples if each.is_brief), *articles[::_EVERY]]
    places = {each.group: order.random() for each in again}
    _run_pass(upper, head, sorted(again, key=lambda each: places[each.group]), fixed_of)
    # That costs accuracy on articles, which the mean of the two passes' weights gives back.
    for each, first in zip(learnt, firsts, strict=True):
        each.detach().lerp_(first, 0.5)
    return head.regressions()


def _run_pass(upper: UpperLayers, head: Head, examples: list[Example], fixed_of: FixedOf) -> None:
    learners = (list(upper.adapter.parameters()), [head.weights], [head.biases])
    groups = [{"params": each, "lr": rate} for each, rate in zip(learners, _RATES, strict=True)]
    optimiser = torch.optim.Adam(groups, fused=True)

    def share_of_rate(step: int) -> float:
        return min((step + 1) / _WARM_STEPS, 1, (1 - step / len(examples)) / _DECAYING_SHARE)

    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, share_of_rate)
    for example in Progress(examples, desc="Training"):
        labels = Labels.of_headlines(example.headlines)
        log_odds = head(upper.states(fixed_of(example))[:-1])
        counts = labels.known * torch.tensor(_FIELD_WEIGHTS) / _USUAL_HEADLINES
        if example.is_brief:
            counts *= _BRIEF_WEIGHT
        loss = binary_cross_entropy_with_logits(log_odds, labels.targets, counts, reduction="sum")
        torch.autograd.backward(loss)
        nn.utils.clip_grad_norm_(upper.adapter.parameters(), 1)
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()


@torch.no_grad()
def _first_regressions(
    upper: UpperLayers, examples: list[Example], fixed_of: FixedOf
) -> tuple[Regressions, Tensor, Tensor]:
    """With the states' mean and scale. They see no drill, so that those are new to the adapter."""
    states = torch.cat([upper.states(fixed_of(e))[:-1] for e in Progress(examples, desc="Reading")])
    headlines = [each for example in examples for each in example.headlines]
    chosen = torch.tensor([not each.is_drill for each in headlines])
    with torch.enable_grad():
        regressions = fit(states[chosen], Labels.of_headlines(headlines).only(chosen))
    return regressions, *standardising(states[chosen])
