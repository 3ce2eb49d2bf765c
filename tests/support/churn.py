"""A decoding state under random use, against the same model with no cache."""

import random

import torch

from headsmith_shared.models.family import CacheLayout, Prefill

SLOTS = CacheLayout(slots=3, prompt_tokens=56, rows=100)
GRAPHS = SLOTS._replace(graph_rows=4)


@torch.no_grad()
def churn(network, state, plain=None, **sizes):
    for step, rows in random_steps(network, state, **sizes):
        for logits, (prompt, written) in zip(step, rows, strict=True):
            expected = (plain or network)([prompt], [[*written, 0]])[0, -1]
            torch.testing.assert_close(logits, expected, atol=1e-3, rtol=0)


def random_steps(network, state, lengths=(1, 7, 50), widest=4):
    """Rows branch, die and reorder while slots come and go, and prompts come back."""
    dice, prompts, rows = random.Random(0), {}, []
    pool = [dice.choices(range(400), k=length) for length in lengths]
    for _ in range(20):
        for slot in [slot for slot in prompts if dice.random() < 0.2]:
            state.release(slot)
            del prompts[slot]
        batch = []  # (slot, parent, token, what the row has written)
        for slot in prompts:
            own = [index for index, row in enumerate(rows) if row[0] == slot]
            for parent in dice.choices(own, k=dice.randint(1, widest)):
                token = dice.randrange(400)
                batch.append((slot, parent, token, [*rows[parent][3], token]))
        new = {slot: dice.choice(pool) for slot in {*dice.sample(range(3), 2)} - prompts.keys()}
        list(state.prefill([Prefill(slot, prompt, 100) for slot, prompt in new.items()]))
        batch += [(slot, -1, network.first_token(prompt), []) for slot, prompt in new.items()]
        prompts |= new
        rows = sorted(batch, key=lambda row: row[0])

        slots, parents, tokens = torch.tensor([row[:3] for row in rows]).t()
        yield state.step(tokens, parents, slots), [(prompts[row[0]], row[3]) for row in rows]
