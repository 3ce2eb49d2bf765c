from types import SimpleNamespace

import pytest
import torch

from headsmith_generator.engine.memory import plan
from headsmith_generator.options import Limits
from headsmith_shared.decoding.settings import PAPER

LARGE = SimpleNamespace(
    device=torch.device("cuda"),
    vocabulary_size=50_000,
    state_bytes=lambda tokens: tokens * 184_320,
)


@pytest.mark.parametrize(
    ("gigabytes", "budget", "slots"), [(78, None, 64), (14, None, 16), (78, 3000, 2)]
)
def test_a_gpus_batch_is_sized_from_its_free_memory(monkeypatch, gigabytes, budget, slots):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (gigabytes * 1e9, 0))
    layout, capacity = plan(LARGE, 976, PAPER, Limits(), budget)
    assert (layout.slots, capacity.slots, layout.graph_rows) == (slots, slots, 16)
    in_slots = slots * (layout.prompt_tokens + layout.rows)
    assert LARGE.state_bytes(in_slots + capacity.token_budget) < gigabytes * 1e9
