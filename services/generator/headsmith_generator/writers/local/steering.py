"""Telling a model that follows instructions what the editor and the slot want."""

import re
from dataclasses import replace

from headsmith_generator.rules.resolved import ResolvedRules
from headsmith_generator.writers.base import WritingTask
from headsmith_shared.model_store.manifest import ARTICLE, INSTRUCTION
from headsmith_shared.models.loader import LoadedModel
from headsmith_shared.models.prompt import Prompt
from headsmith_shared.prompts import build_prompt
from headsmith_shared.text.language import language_name

_BRANCH_TOKENS = 768  # Enough for the longest instructions, examples and headline together.
_HEADLINE_WORDS, _SENTENCE_WORDS = 9, 20
_CHARACTERS_A_WORD = 8  # More than is usual, since a model writes more words than it is allowed.
_PLACEHOLDER = re.compile(r"\{(\w+)\}")


class Steering:
    """Builds the prompts of steered tasks. They share their trunk with the model's usual one."""

    def __init__(self, model: LoadedModel) -> None:
        self._spec, self._network = model.manifest.steering_spec, model.network
        self._template = model.prompts
        if not self._template.invocation:  # Its own prompt has no place for an instruction.
            update = {"template": f"{ARTICLE}\n\n{INSTRUCTION}", "instructions": ("",)}
            self._template = model.prompted(model.prompts.spec.model_copy(update=update)).prompts

    def prompt_for(self, task: WritingTask) -> Prompt:
        room = self._network.prompt_room(task.settings.max_tokens)
        longest = min(_BRANCH_TOKENS, room // 2)
        prompt = build_prompt(self._template, task.excerpts[0], room - longest, task.brand)
        branches = (self._template.branch(each, longest) for each in self._requests(task))
        return replace(prompt, branches=tuple(branches))

    def _requests(self, task: WritingTask) -> list[str]:
        spec, rules = self._spec, task.rules
        if rules.own_headline:
            requests = spec.second_rewrite if task.is_retry else spec.rewrite
        else:
            requests = spec.second_write if task.is_retry else spec.write
        values = {
            "language": language_name(task.excerpts[0].text, self._template.languages or ("en",)),
            "kind": "sentence" if rules.slot.sentence else "headline",
            "words": str(_words_for(rules)),
            "headline": rules.own_headline,
            "slot": _line(spec.slot, rules.slot.instructions),
            "examples": _line(spec.examples, "\n".join(rules.slot.examples)),
            "instructions": _line(spec.instructions, rules.instructions),
            "required": _line(spec.required, ", ".join(f'"{each}"' for each in rules.required)),
        }
        # In one pass, so that braces in a user's text stay text.
        return [_PLACEHOLDER.sub(lambda e: values.get(e[1], e[0]), each) for each in requests]


def _line(wording: str, text: str) -> str:
    return wording.replace("{}", text) if text else ""


def _words_for(rules: ResolvedRules) -> int:
    """The length to ask for. A model counts words far better than characters."""
    if rules.slot.sentence:
        words = _SENTENCE_WORDS
    else:
        words = len(rules.own_headline.split()) or _HEADLINE_WORDS
    if rules.max_chars:
        words = min(words, rules.max_chars // _CHARACTERS_A_WORD)
    return max(words, rules.min_chars // _CHARACTERS_A_WORD * 3 // 2, 2)
