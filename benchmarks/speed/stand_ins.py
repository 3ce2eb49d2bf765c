"""The default models with random weights, made to write headlines of a usual length.

They keep their manifests, and so their prompts and searches. Nothing is downloaded.
"""

import json
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from safetensors.torch import save_file
from tokenizers import ByteLevelBPETokenizer
from torch import Tensor

from benchmarks.speed.copying import CopyingState
from headsmith_generator.engine import runner
from headsmith_generator.verifiers.grader import PLACES
from headsmith_generator.verifiers.grader_files import read_grader
from headsmith_generator.verifiers.grades import Grade
from headsmith_shared.cpu.library import best_kernels
from headsmith_shared.model_store.locate import DEFAULT_MODEL, LIGHT_VERIFIER, QUICK_MODEL
from headsmith_shared.model_store.manifest import manifest_without_download
from headsmith_shared.models.adapter_files import adapter_tensors, new_adapter, random_adapter
from headsmith_shared.models.classifier import Classifier
from headsmith_shared.models.deberta import Deberta, DebertaConfig
from headsmith_shared.models.family import CacheLayout, HeadlineModel
from headsmith_shared.models.loader import LoadedModel, open_model
from headsmith_shared.models.lora import Adapter

Config = dict[str, Any]

_TURNS = "{% for m in messages %}<sos>{{ m.role }}\n{{ m.content }}<eos>{% endfor %}<sos>"
_SURE = Grade(true=9, states_guilt=-9, usable=0, good=0, proven=-9, addressed=-9, drops_frame=-9)
_TOKENIZER_SIZE = 30_000


class StandIns:
    """Folders for the default model and its second writer, with a tokenizer for these texts."""

    def __init__(self, folder: Path, texts: Sequence[str], shapes: dict[str, Config]) -> None:
        """`shapes` has the config of each of the two, and of the light verifier, by their names."""
        self.default, self.quick, self._shapes = folder / "default", folder / "quick", shapes
        tokenizer, prompt = ByteLevelBPETokenizer(), manifest_without_download(DEFAULT_MODEL).prompt
        wording = [
            str(prompt.system),
            *(prompt.instructions or ()),
            read_grader(_grader()).spec.question,
        ]
        tokenizer.train_from_iterator(
            [*texts, *wording], _TOKENIZER_SIZE, 1, False, special_tokens=["<sos>", "<eos>"]
        )
        changes = {"second_writer": str(self.quick), "grader": str(folder), "languages": ["en"]}
        for name, path in ((DEFAULT_MODEL, self.default), (QUICK_MODEL, self.quick)):
            path.mkdir(parents=True)
            manifest = manifest_without_download(name).model_dump(mode="json", exclude_unset=True)
            files = {"config.json": shapes[name], "headsmith.json": manifest}
            if name == DEFAULT_MODEL:
                files["headsmith.json"] = manifest | changes
                files["tokenizer_config.json"] = {"chat_template": _TURNS, "eos_token": "<eos>"}
            for file, content in files.items():
                (path / file).write_text(json.dumps(content))
            tokenizer.save(str(path / "tokenizer.json"))
            save_file({}, path / "model.safetensors")
        _save_sure_grader(open_model(str(self.default)).network, folder)
        self._pieces = open_model(str(self.quick)).vocabulary.pieces
        self.seconds_in_place_of_a_device = 0.0  # Of the processor's time, so far.

    def adapted(self, folder: Path) -> LoadedModel:
        """The model with an adapter such as the `adapter` recipe makes."""
        base = open_model(str(folder))
        adapter = random_adapter(base.network, rank=16)
        assert adapter
        updates = adapter.updates
        if not base.network.takes_branches:
            is_in_prefill = base.network.is_in_prefill
            updates = {name: e for name, e in updates.items() if not is_in_prefill(e.layer)}
        adapter = Adapter(updates, changes_prefill=False)
        return replace(base, adapter=adapter, base=base, version="adapted")

    @contextmanager
    def in_use(self, *, runs_networks: bool) -> Iterator[None]:
        """With `runs_networks`, they do all their work, and only their logits are replaced."""
        real_state = runner.decoding_state

        def state(network: HeadlineModel, layout: CacheLayout) -> CopyingState:
            real = real_state(network, layout) if runs_networks else None
            return CopyingState(network, layout, self._pieces, real)

        patches = {
            "headsmith_shared.models.loader._load_weights": _give_random_weights,
            "headsmith_generator.engine.runner.decoding_state": state,
            "benchmarks.speed.copying.CopyingState._logits": self._timed(CopyingState._logits),
        }
        with ExitStack() as stack:
            for name, replacement in patches.items():
                stack.enter_context(patch(name, replacement))
            if not runs_networks:  # This is the work that is as wide as the vocabulary.
                kernels = best_kernels()
                stack.enter_context(
                    patch.object(kernels, "best_tokens", self._timed(kernels.best_tokens))
                )
            yield

    def light_verifier(self, _name: str) -> Classifier:
        """It finds that every premise entails its hypothesis."""
        network = Deberta(DebertaConfig.model_validate(self._shapes[LIGHT_VERIFIER]))
        network.requires_grad_(False).head.bias[0] = 9
        for layer in network.layers:
            layer.get_buffer("attention.positions").normal_(std=1 / 8)
        vocabulary = open_model(str(self.quick)).vocabulary
        manifest = manifest_without_download(LIGHT_VERIFIER)
        return Classifier(network, vocabulary, manifest, "light", [0, 1, 2])

    def _timed(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def timed(*arguments: Any) -> Any:
            began = time.thread_time()
            result = function(*arguments)
            self.seconds_in_place_of_a_device += time.thread_time() - began
            return result

        return timed


def _grader() -> str:
    return str(manifest_without_download(DEFAULT_MODEL).grader)


def _save_sure_grader(network: HeadlineModel, folder: Path) -> None:
    """It has the shipped grader's adapter and layers, and finds every headline true."""
    files = read_grader(_grader())
    weights = torch.zeros(len(_SURE), len(files.spec.layers), PLACES, network.width)
    adapter = adapter_tensors(new_adapter(network, files.spec.adapter))
    biases = torch.tensor(_SURE, dtype=torch.float32)
    files._replace(folder=folder, weights=weights, biases=biases, adapter=adapter).write()


def _give_random_weights(network: HeadlineModel, _folder: Path, device: str = "cpu") -> None:
    def like(parameter: Tensor) -> Tensor:
        weight = torch.ones_like(parameter, device=device)
        return weight.normal_(std=0.02) if weight.dim() > 1 else weight

    network.take_weights({name: like(each) for name, each in network.named_parameters()})
