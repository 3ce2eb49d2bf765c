import random

import numpy as np
import pytest
import torch

from headsmith_shared.errors import HeadsmithError
from headsmith_shared.models.loader import load_model
from headsmith_trainer.data.batches import PackedBatch, PairBatch
from headsmith_trainer.data.rows import PairRows
from headsmith_trainer.data.shards import open_shards, write_shards
from headsmith_trainer.training import compiled_loss, pace
from headsmith_trainer.training.process_group import ProcessGroup
from headsmith_trainer.training.step import Learner
from tests.support.training import recipe_of

ALL = np.arange(7)


@pytest.fixture
def rows(tmp_path):
    draw = random.Random(0)
    write_shards(
        tmp_path, ([draw.choices(range(400), k=draw.randint(1, n)) for n in (30, 12)] for _ in ALL)
    )
    return PairRows(open_shards(tmp_path))


def learner(folder, **keys):
    return Learner(
        load_model(str(folder)).network,
        recipe_of("finetune", **keys),
        ProcessGroup(torch.device("cpu")),
    )


@pytest.mark.parametrize("micro", [1, 3, 7])
def test_accumulated_steps_equal_a_plain_loop(tiny_models, rows, micro):
    ours = learner(tiny_models["gpt2"], micro_batch_size=micro, clip_norm=0.5)
    plain, batch = load_model(str(tiny_models["gpt2"])).network, rows.batch(ALL)
    optimizer = torch.optim.AdamW(plain.parameters(), lr=1e-3, weight_decay=0)
    for step in range(3):
        (loss := batch.loss(plain, 0) / batch.targets).backward()
        norm = torch.nn.utils.clip_grad_norm_(plain.parameters(), 0.5)
        optimizer.step()
        optimizer.zero_grad()
        update = ours.step(rows, ALL, step, 1e-3)
        assert (update.loss, update.gradient_norm) == pytest.approx(
            (loss.item(), norm.item()), rel=1e-4
        )


def test_the_pace_is_the_largest_that_fits_and_recomputes_only_if_it_must(
    tiny_models, rows, monkeypatch
):
    def with_room(room, **keys):
        monkeypatch.setattr(pace, "_room_for_activations", lambda *_: room)
        ours = learner(tiny_models["gpt2"], batch_size=7, **keys)
        return ours.step(rows, ALL, 0, 1e-3).loss, ours.pace[:2]

    network = load_model(str(tiny_models["gpt2"])).network
    longest = PairBatch([[5] * rows.lengths.max()], [[5] * 48])
    one_row = pace.activation_bytes(network, lambda: longest.loss(network, 0))
    found = [with_room(one_row * rows) for rows in (100, 5.5, 1.2, 0.8)]
    losses, paces = zip(*found, strict=True)
    assert paces == ((7, False), (4, False), (1, False), (paces[-1][0], True))
    assert losses == pytest.approx([losses[0]] * 4, rel=1e-5)
    assert with_room(one_row * 1.2, micro_batch_size=3)[1] == (3, True)
    assert with_room(1, gradient_checkpointing=False)[1] == (1, False)


def test_a_compiler_that_fails_is_done_without_unless_it_was_asked_for(
    tiny_models, rows, monkeypatch
):
    def broken(*_):
        raise RuntimeError("Python.h: No such file")

    expected = learner(tiny_models["gpt2"]).step(rows, ALL, 0, 1e-3).loss
    monkeypatch.setattr(torch, "compile", lambda *_, **__: broken)
    monkeypatch.setattr(
        "headsmith_trainer.training.step.choose_pace", lambda *_: pace.Pace(7, False, True)
    )
    assert learner(tiny_models["gpt2"]).step(rows, ALL, 0, 1e-3).loss == pytest.approx(expected)
    with pytest.raises(RuntimeError, match="No such file"):
        learner(tiny_models["gpt2"], compile=True).step(rows, ALL, 0, 1e-3)


@pytest.mark.filterwarnings("ignore:flex_attention called without torch.compile")
@pytest.mark.parametrize("kind", ["gpt2", "qwen3"])
@torch.no_grad()
def test_the_gpus_packed_loss_is_the_plain_one(tiny_models, monkeypatch, kind):
    monkeypatch.setattr(compiled_loss, "_compiled", lambda function: function)
    network, draw = load_model(str(tiny_models[kind])).network, random.Random(0)
    batch = PackedBatch.of([draw.choices(range(1, 20), k=size) for size in (150, 60)], 1)
    expected = batch.loss(network, 0.1).item()
    assert compiled_loss.compiled_loss(network, batch, 0.1).item() == pytest.approx(expected, 1e-5)


@pytest.mark.parametrize("kind", ["gpt2", "t5-1.0", "t5-1.1"])
def test_recomputing_activations_changes_nothing_dropout_included(tiny_models, rows, kind):
    kept, recomputed = (
        learner(tiny_models[kind], gradient_checkpointing=each) for each in (False, True)
    )
    for step in range(2):
        assert kept.step(rows, ALL, step, 1e-3) == recomputed.step(rows, ALL, step, 1e-3)


@pytest.mark.parametrize("kind", ["gpt2", "t5-1.1"])
@pytest.mark.parametrize("precision", ["float32", "bfloat16", "float16"])
def test_every_family_learns_in_every_precision(tiny_models, rows, kind, precision):
    ours = learner(tiny_models[kind], precision=precision, micro_batch_size=7)
    losses = [ours.step(rows, ALL, step, 0.02).loss for step in range(30)]
    assert losses[-1] < 0.6 * losses[0]
    assert {each.dtype for each in ours.network.parameters()} == {torch.float32}


def test_an_overflow_in_float16_skips_the_update_and_halves_the_scale(tiny_models, rows):
    ours = learner(tiny_models["gpt2"], precision="float16")
    ours.scaler.load_state_dict(ours.scaler.state_dict() | {"scale": 2.0**40})
    before = ours.network.embedding.weight.clone()
    update = ours.step(rows, ALL, 0, 0.1)
    assert (update.gradient_norm, update.loss_scale) == (None, 2.0**39)
    assert ours.network.embedding.weight.equal(before)


@pytest.mark.parametrize("precision", ["float32", "float16"])
def test_a_loss_that_is_no_number_stops_at_once(tiny_models, rows, precision):
    ours = learner(tiny_models["gpt2"], precision=precision)
    ours.network.norm.bias.data[0] = torch.nan
    with pytest.raises(HeadsmithError, match="the loss is not a number at step 5"):
        ours.step(rows, ALL, 4, 0.1)
