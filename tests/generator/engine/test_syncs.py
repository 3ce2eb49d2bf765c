"""A whole decode step on torch's meta device, which stands in for a GPU."""

import pytest
import torch
from torch.overrides import TorchFunctionMode

from headsmith_generator.engine.job import Job
from headsmith_generator.engine.runner import ModelRunner
from headsmith_generator.writers.local.basic_constraint import BasicConstraint
from headsmith_generator.writers.local.copyable import Copyable
from headsmith_generator.writers.local.token_masks import TokenMasks
from headsmith_shared.decoding.settings import SearchSettings
from headsmith_shared.models.adapter_files import random_adapter
from headsmith_shared.models.family import CacheLayout
from headsmith_shared.models.loader import load_model
from tests.support.tiny_models import save_tiny_model


class Syncs(TorchFunctionMode):
    """Lists the copies that would wait for a GPU. Any other read of a meta tensor raises."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, function.__name__
        if name == "cpu":  # The search's table, with made-up tokens.
            self.calls.append(name)
            table = -torch.rand(args[0].shape, generator=torch.Generator().manual_seed(0))
            depth = (table.size(1) - 1) // 3
            table[:, :depth] = torch.arange(10, 10 + depth)
            return table
        result = function(*args, **kwargs)
        if name in ("__getitem__", "__setitem__") and args[0].is_meta:
            indices = args[1] if isinstance(args[1], tuple) else args[1:2]
            blocks = any(isinstance(e, list) or getattr(e, "is_cpu", False) for e in indices)
        elif name == "to":
            blocks = args[0].is_cpu and result.is_meta and not kwargs.get("non_blocking")
        else:
            blocks = name in ("tensor", "new_tensor", "as_tensor") and result.is_meta
        self.calls += [name] if blocks else []
        return result


@pytest.mark.parametrize("path", ["graph", "wide", "adapter"])
@pytest.mark.parametrize("family", ["t5-1.1", "gpt2", "llama3", "gru", "phrase", "pointer"])
def test_a_decode_step_waits_for_the_device_once(tmp_path, family, path):
    save_tiny_model(family, tmp_path)
    model = load_model(str(tmp_path))
    constraint = BasicConstraint(TokenMasks(model.vocabulary, model.network), Copyable("a"), 3)
    adapter = random_adapter(model.network) if path == "adapter" else None
    adapter = adapter and adapter.to(torch.device("meta"))
    settings = SearchSettings(groups=12 if path == "wide" else 4, beams=2, max_tokens=6)
    with torch.inference_mode():
        runner = ModelRunner(model.network.to("meta"), CacheLayout(4, 32, 96, 8))
        jobs = [Job([5 + n] * 9, settings, (1,), constraint, adapter=adapter) for n in range(3)]
        runner.start(dict(enumerate(jobs)))
        while runner.prefilling:
            runner.prefill()
        with Syncs() as syncs:
            runner.decode()
            runner.decode()
    assert syncs.calls == ["cpu", "cpu"]
