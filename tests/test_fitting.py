"""Fitting the grader, on a tiny model."""

import asyncio
import math

import pytest
import torch
from prometheus_client import CollectorRegistry

from fitting.grader import frames
from fitting.grader.labels import DRILL, SOUND, STORY, Example, Headline
from fitting.grader.states import StateCache
from fitting.grader.training import UpperLayers, train
from headsmith_generator.engine.metrics import EngineMetrics
from headsmith_generator.engine.running_model import RunningModel
from headsmith_generator.options import GeneratorOptions
from headsmith_generator.verifiers.entailment import EntailmentVerifier
from headsmith_generator.verifiers.grader import PLACES, Grader
from headsmith_generator.verifiers.grader_files import read_grader
from headsmith_generator.verifiers.lexical import compare
from headsmith_shared.models.adapter_files import adapter_tensors
from headsmith_shared.models.loader import load_model, open_model
from tests.support.instructed import save_graded
from tests.support.places import ARTICLE


async def test_a_server_gives_the_log_odds_that_training_has_learnt(tiny_models, tmp_path):
    folder = str(save_graded(tiny_models["smollm3"], tmp_path))
    start = read_grader(str(tmp_path / "grader"))
    headlines = [
        Headline("Bridge to close", SOUND, STORY),
        Headline("Ferry sinks", "1 false", STORY),
    ]
    headlines += [
        Headline("Ferry to run", SOUND, DRILL),
        Headline("Bridge opens", "1 false", DRILL),
    ]
    example = Example("only", ARTICLE, True, False, None, headlines)
    cache = StateCache(folder, start.spec, tmp_path / "cache")
    upper = UpperLayers(load_model(folder).network, start.spec)
    before = upper.states(cache.fixed_of(example)).detach()
    weights, biases = train(upper, [example] * 120, cache.fixed_of)
    after = upper.states(cache.fixed_of(example)).detach()
    learnt = (after @ weights.T + biases)[:-1, 0].tolist()
    assert not torch.allclose(before, after, atol=1e-2)
    assert min(learnt[::2]) > max(learnt[1::2])

    files = start._replace(
        weights=torch.cat([weights.unflatten(1, (-1, PLACES, 32)), start.weights[4:]]),
        biases=torch.cat([biases, start.biases[4:]]),
        adapter=adapter_tensors(upper.adapter),
    )
    running = RunningModel(
        open_model(folder), GeneratorOptions(), EngineMetrics(CollectorRegistry())
    )
    verifier = EntailmentVerifier(Grader(running, files))
    claims = [verifier.claim_for(compare(each.text, example.article)) for each in headlines]
    try:
        served = await verifier.model.infer(verifier.excerpt_for(example.article), claims, math.inf)
    finally:
        running.engine.stop()
    assert [each.true for each in served] == pytest.approx(learnt, abs=0.05)


def test_the_regression_for_frames_is_learnt_and_changes_no_other(
    tiny_models, tmp_path, monkeypatch
):
    folder = str(save_graded(tiny_models["smollm3"], tmp_path))
    start = read_grader(str(tmp_path / "grader"))
    headlines = [
        Headline("Bridge to close", SOUND, DRILL),
        Headline("Ferry sinks", "1 false", DRILL),
    ]
    example = Example("only", ARTICLE, True, False, None, headlines)
    monkeypatch.setattr(frames, "_twins", lambda: [example])
    states = frames.ServedStates(folder, start, tmp_path)
    try:
        files = frames.with_frames(start, [], states)
        verifier = EntailmentVerifier(Grader(states.running, files))
        texts = [each.text for each in headlines]
        sound, dropped = asyncio.run(verifier.verify(example.article, texts, math.inf))
    finally:
        states.running.engine.stop()
    assert dropped.support < 0.5 < sound.support
    assert torch.equal(files.weights[:-1], start.weights[:-1])
