"""Training the adapter together with the regressions that read it.

They start from regressions on the model as it is, which keeps what it knows (Kumar and others,
2022). Each step takes one article with all its headlines, and each article is seen once.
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


class UpperLayers:
    """The layers on which the adapter acts. It starts as one that changes nothing."""

    def __init__(self, network: Decoder, spec: GraderSpec) -> None:
        self._network, self._layers = network, spec.layers
        torch.manual_seed(0)
        self.adapter = new_adapter(network, spec.adapter).to(network.device)
        network.adapters.attach(self.adapter)

    def states(self, fixed: Fixed) -> Tensor:
        """As `StateReader.states` gives them, but flat: [branches, features]."""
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


def train(
    upper: UpperLayers, examples: list[Example], fixed_of: Callable[[Example], Fixed]
) -> Regressions:
    """Changes the adapter, and returns the regressions for the headlines' fields of a `Grade`."""
    start, mean, scale = _first_regressions(upper, examples, fixed_of)
    weights = nn.Parameter(_SHRINK * start.weights * scale)
    biases = nn.Parameter(start.biases + start.weights @ mean)
    learners = (list(upper.adapter.parameters()), [weights], [biases])
    groups = [{"params": each, "lr": rate} for each, rate in zip(learners, _RATES, strict=True)]
    optimiser = torch.optim.Adam(groups, fused=True)

    def share_of_rate(step: int) -> float:
        return min((step + 1) / _WARM_STEPS, 1, (1 - step / len(examples)) / _DECAYING_SHARE)

    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, share_of_rate)
    random.Random(0).shuffle(examples := list(examples))
    for example in Progress(examples, desc="Training"):
        labels, states = Labels.of_headlines(example.headlines), upper.states(fixed_of(example))
        log_odds = ((states[:-1] - mean) / scale) @ weights.T + biases
        counts = labels.known * torch.tensor(_FIELD_WEIGHTS) / _USUAL_HEADLINES
        loss = binary_cross_entropy_with_logits(log_odds, labels.targets, counts, reduction="sum")
        loss.backward()
        nn.utils.clip_grad_norm_(upper.adapter.parameters(), 1)
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
    unscaled = weights.detach() / scale
    return Regressions(unscaled, biases.detach() - unscaled @ mean)


@torch.no_grad()
def _first_regressions(
    upper: UpperLayers, examples: list[Example], fixed_of: Callable[[Example], Fixed]
) -> tuple[Regressions, Tensor, Tensor]:
    """With the states' mean and scale. They see no drill, so that those are new to the adapter."""
    states = torch.cat([upper.states(fixed_of(e))[:-1] for e in Progress(examples, desc="Reading")])
    headlines = [each for example in examples for each in example.headlines]
    chosen = torch.tensor([not each.is_drill for each in headlines])
    with torch.enable_grad():
        regressions = fit(states[chosen], Labels.of_headlines(headlines).only(chosen))
    return regressions, *standardising(states[chosen])
