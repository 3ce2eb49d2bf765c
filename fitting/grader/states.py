"""What the adapter cannot change of each article, kept in a folder between runs.

That is the trunk's keys and values, and the branches' states below the adapter's first layer.
"""

import hashlib
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import NamedTuple, cast

import torch
from prometheus_client import CollectorRegistry
from safetensors.torch import load_file, save_file
from torch import Tensor

from fitting.grader.labels import Example
from headsmith_generator.engine.metrics import EngineMetrics
from headsmith_generator.engine.running_model import RunningModel
from headsmith_generator.options import GeneratorOptions
from headsmith_generator.verifiers.entailment import claim_for
from headsmith_generator.verifiers.grader import GraderPrompts
from headsmith_generator.verifiers.grader_files import GraderSpec
from headsmith_generator.verifiers.lexical import compare
from headsmith_shared.models.branches import TRUNK, Trie
from headsmith_shared.models.decoder import Decoder
from headsmith_shared.models.loader import open_model
from headsmith_shared.models.prompt import Prompt
from headsmith_shared.storage.atomic import commit, staged
from headsmith_shared.text.excerpt import excerpt_of


class Fixed(NamedTuple):
    """One article, read as far as the adapter's first layer."""

    trie: Trie  # A branch for each headline, and then one for the question about the article.
    lengths: list[int]  # As `GraderPrompts.prompt_for` gives them.
    hidden: Tensor  # [1, the trie's nodes, width]
    cached: Tensor  # [the adapter's layers, keys and values, 1, heads, the trunk's tokens, size]


def attention_after(network: Decoder, trie: Trie) -> Callable[..., Tensor]:
    """Attention for a trie's nodes. It takes the trunk's keys and values, and then their own."""
    distances = torch.from_numpy(trie.distances[None, :TRUNK]).to(network.device)
    bias = network.attention.contiguous_bias(network.bias_at(distances))

    def attend(cached: Tensor, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        keys, values = torch.cat([cached.to(keys), torch.stack([keys, values])], dim=3)
        mixed: Tensor = network.attention(queries, keys, values, bias)
        return mixed

    return attend


def prompt_for(prompts: GraderPrompts, example: Example) -> tuple[Prompt, list[int]]:
    excerpt = excerpt_of(example.article, prompts.asker.excerpt_spec)
    claims = [claim_for(compare(each.text, example.article)) for each in example.headlines]
    return prompts.prompt_for(excerpt, claims)


class StateCache:
    """Each article has a file, which is named by all that the model is shown."""

    def __init__(self, model: str, spec: GraderSpec, folder: Path) -> None:
        """The adapter acts between the first and the last of the layers that `spec` reads."""
        options = GeneratorOptions(model)
        self._running = RunningModel(open_model(model), options, EngineMetrics(CollectorRegistry()))
        self._running.engine.stop()  # The network is run directly.
        self._network = cast(Decoder, self._running.model.network)
        self._prompts = GraderPrompts(self._running, spec)
        self._layers, self.folder = spec.layers, folder

    def path_of(self, example: Example) -> Path:
        prompt, _ = prompt_for(self._prompts, example)
        shown = (self._running.model.version, self._layers, prompt.trunk, prompt.branches)
        return self.folder / f"{hashlib.sha256(repr(shown).encode()).hexdigest()[:20]}.safetensors"

    def fixed_of(self, example: Example) -> Fixed:
        (prompt, lengths), path = prompt_for(self._prompts, example), self.path_of(example)
        trie = Trie(len(prompt.trunk), prompt.branches)
        if not path.exists():
            with staged(path) as new:
                save_file(self._read(prompt.trunk, trie), new)
                commit(new, path)
        return Fixed(trie, lengths, **load_file(path))

    @torch.no_grad()
    def _read(self, trunk: list[int], trie: Trie) -> dict[str, Tensor]:
        network, cached = self._network, list[Tensor]()
        tokens = torch.tensor([trunk], device=network.device)
        layers = network.prefill(
            tokens, tokens >= 0, lambda _, *both: cached.append(torch.stack(both))
        )
        while len(cached) < max(self._layers):
            next(layers, None)
        attend = attention_after(network, trie)
        inputs = torch.tensor([[trie.tokens], [trie.positions[:TRUNK].tolist()]]).to(network.device)
        outputs = network.layer_outputs(
            inputs[0], inputs[1], lambda at, *own: attend(cached[at], *own)
        )
        *_, hidden = islice(outputs, min(self._layers))
        upper = torch.stack(cached[min(self._layers) : max(self._layers)])
        return {"hidden": hidden.bfloat16(), "cached": upper.bfloat16()}
