"""A model whose next-token logits a test dictates."""

import threading
from dataclasses import replace

import torch
from torch import nn

from headsmith_shared.models.family import HeadlineModel


class ScriptedModel(HeadlineModel):
    """`script(prompt, written)` returns logits. While `gate` is clear, steps wait."""

    window = 512
    suits_int8 = False

    def __init__(self, script, vocabulary_size, end_token):
        super().__init__()
        self.script, self.vocabulary_size, self.end_token = script, vocabulary_size, end_token
        self.anchor = nn.Parameter(torch.zeros(1))
        self.gate = threading.Event()
        self.gate.set()
        self.prefilled = []
        self.prefill_layers = lambda prefills: iter(())  # The pauses of a prefill.
        self.steps = []  # For each step, the prompt of each row.

    def decoding_state(self, layout):
        self.state = ScriptedState(self)
        return self.state

    def first_token(self, prompt):
        return 0

    def prompt_room(self, headline_tokens):
        return self.window

    def state_bytes(self, tokens):
        return tokens

    from_config = load_checkpoint = checkpoint_tensors = forward = None


class ScriptedState:
    def __init__(self, model):
        self.model, self.prompts, self.rows = model, {}, []

    def prefill(self, prefills):
        for slot, prompt, *_ in prefills:
            assert slot not in self.prompts
            self.prompts[slot] = tuple(prompt)
            self.model.prefilled.append(tuple(prompt))
        return self.model.prefill_layers(prefills)

    def step(self, tokens, parents, slots):
        prompts = [self.prompts[slot] for slot in slots.tolist()]
        self.model.steps.append(prompts)
        assert self.model.gate.wait(30)
        self.rows = [
            () if parent < 0 else (*self.rows[parent], token)
            for token, parent in zip(tokens.tolist(), parents.tolist(), strict=True)
        ]
        return torch.stack(list(map(self.model.script, prompts, self.rows)))

    def tokens_read(self, slot):
        return len(self.prompts[slot])

    def release(self, slot):
        del self.prompts[slot]

    def reset(self):
        self.prompts.clear()


def with_script(model, script):
    """A loaded model with its own tokenizer and prompt, but scripted logits."""
    network = model.network
    return replace(model, network=ScriptedModel(script, network.vocabulary_size, network.end_token))


def reciting(model, headlines, others=-30.0):
    """A model that wants to write these headlines, each with its logit."""
    size, end = model.network.vocabulary_size, model.network.end_token
    paths = {
        (*model.vocabulary.encode_markup(text), end): logit for text, logit in headlines.items()
    }

    def script(_prompt, written):
        logits = others - torch.arange(size) / size
        matches = [path for path in paths if path[: len(written)] == written]
        for path in sorted(matches, key=paths.get):
            logits[path[len(written)]] = paths[path]
        if not matches:
            logits[end] = 0
        return logits

    return with_script(model, script)
