"""Fits the grader's regression for a dropped frame, on the states that a server reads.

It comes last and changes no other part, so it can be fitted alone, in a quarter of an hour.
"""

import asyncio
import hashlib
import json
import math
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import torch
from prometheus_client import CollectorRegistry
from safetensors.torch import load_file, save, save_file
from torch import Tensor

from benchmarks.quality.labels import FRAMES, is_false, is_usable, read_lines
from fitting.grader.labels import DRILL, FOLDER, SOUND, Example, Headline
from fitting.grader.regression import Labels, fit
from fitting.grader.states import prompt_for
from headsmith_generator.engine.metrics import EngineMetrics
from headsmith_generator.engine.running_model import RunningModel
from headsmith_generator.options import GeneratorOptions
from headsmith_generator.verifiers.grader import GraderPrompts, adapter_of, pooled
from headsmith_generator.verifiers.grader_files import GraderFiles
from headsmith_generator.verifiers.grades import Grade
from headsmith_generator.verifiers.lexical import compare
from headsmith_shared.model_store.locate import DEFAULT_VERIFIER
from headsmith_shared.models.family import Reading
from headsmith_shared.models.loader import open_model
from headsmith_shared.progress import Progress
from headsmith_shared.storage.atomic import commit, staged

_VARIANCE = 30.0  # Of the prior on the log-odds. Chosen by cross-validation.
_RARITY = 1.0  # In log-odds. Dropped frames are rarer in a newsroom than among the twins.
_EVERY, _MOST_HEADLINES = 3, 6  # It learns ordinary news from one article in so many.
_FIELD = Grade._fields.index("drops_frame")


class ServedStates:
    """The states of each headline, and then of the question about the article: [rows, features]."""

    def __init__(self, model: str, files: GraderFiles, folder: Path) -> None:
        metrics = EngineMetrics(CollectorRegistry())
        self.running = RunningModel(open_model(model), GeneratorOptions(model), metrics)
        self._prompts, self._layers = GraderPrompts(self.running, files.spec), files.spec.layers
        self._adapter, self._folder = adapter_of(self.running, files), folder
        adapter = hashlib.sha256(save(files.adapter)).hexdigest()
        self._reader = (self.running.model.version, self.running.precision, adapter)

    def of(self, example: Example) -> Tensor:
        prompt, lengths = prompt_for(self._prompts, example)
        shown = (self._reader, self._layers, prompt.trunk, prompt.branches)
        name = hashlib.sha256(repr(shown).encode()).hexdigest()[:20]
        path = self._folder / f"served-{name}.safetensors"
        if not path.exists():
            reading = Reading((), self._layers, max(lengths) + 1)
            read = self._prompts.asker.read(prompt, reading, math.inf, self._adapter)
            hidden = asyncio.run(read).hidden
            with staged(path) as new:
                save_file({"states": pooled(hidden, lengths).flatten(1).contiguous()}, new)
                commit(new, path)
        return load_file(path)["states"]


def with_frames(files: GraderFiles, examples: list[Example], states: ServedStates) -> GraderFiles:
    """`examples` are those of the rest of the grader, whose true headlines must not be doubted."""
    ordinary = [each for each in examples if not each.is_brief][::_EVERY]
    taught = [each for each in (*_twins(), *map(_with_true_headlines, ordinary)) if each.headlines]
    rows = torch.cat([states.of(each)[:-1] for each in Progress(taught, desc="Reading frames")])
    headlines = [each for example in taught for each in example.headlines]
    targets = torch.tensor([[is_false(each.mark)] for each in headlines]).float()
    weights, biases = fit(rows, Labels(targets, torch.ones_like(targets), (_VARIANCE,)))
    return files._replace(
        weights=torch.cat([files.weights[:_FIELD], weights.unflatten(1, files.weights.shape[1:])]),
        biases=torch.cat([files.biases[:_FIELD], biases - _RARITY]),
    )


def frame_figures(files: GraderFiles, states: ServedStates) -> dict[str, float]:
    """The percentage of headlines that get a warning, in stories that nothing is fitted on."""
    warned = defaultdict[str, list[bool]](list)
    for row in Progress(read_lines(FRAMES), desc="Testing frames"):
        story = _story(row["body"], row["sound"] + row["corrected"], row["misleading"])
        log_odds = states.of(story) @ files.weights.flatten(1).T + files.biases
        *grades, of_article = (Grade(*each) for each in log_odds.tolist())
        for headline, grade in zip(story.headlines, grades, strict=True):
            compared = compare(headline.text, story.article)
            findings = files.spec.scale.findings(compared, grade.within(of_article))
            side = "misleading" if is_false(headline.mark) else "sound"
            if headline.text in row["corrected"]:
                side = "corrected"
            warned[f"{row['kind']}, {side} warned"].append(bool(findings.warnings))
    return {name: round(100 * fmean(each), 1) for name, each in warned.items()}


def _twins() -> list[Example]:
    """The headlines x drop the frame of the story a. They are true of b, as z are, and y of a."""
    stories = []
    for twins in read_lines(FOLDER / "frames.jsonl"):
        stories.append(_story(twins["a"], twins["y"], twins["x"]))
        stories.append(_story(twins["b"], twins["x"] + twins["z"], []))
    return stories


def _story(body: str, sound: list[str], misleading: list[str]) -> Example:
    headlines = [Headline(each, SOUND, DRILL) for each in sound]
    headlines += [Headline(each, "1 false", DRILL) for each in misleading]
    return Example("frames", body, True, False, None, headlines, is_brief=True)


def _with_true_headlines(example: Example) -> Example:
    true = [each for each in example.headlines if each.mark == SOUND or is_usable(each.mark)]
    stride = max(1, math.ceil(len(true) / _MOST_HEADLINES))
    return replace(example, headlines=true[::stride])


def fit_frames(files: GraderFiles, examples: list[Example], cache: Path) -> None:
    """Complete the grader, write it, and print its figures for frames."""
    as_stored = {name: each.half().float() for name, each in files.adapter.items()}
    files = files._replace(adapter=as_stored)
    states = ServedStates(DEFAULT_VERIFIER, files, cache)
    files = with_frames(files, examples, states)
    files.write()
    print(json.dumps(frame_figures(files, states), indent=2))
    states.running.engine.stop()
