"""Telling a model that follows instructions what the editor and the slot want."""

from dataclasses import replace

from headsmith_generator.rules.resolved import ResolvedRules
from headsmith_generator.writers.base import WritingTask
from headsmith_shared.model_store.manifest import ARTICLE, INSTRUCTION, LANGUAGE
from headsmith_shared.models.loader import LoadedModel
from headsmith_shared.models.prompt import Prompt
from headsmith_shared.prompts import build_prompt
from headsmith_shared.text.language import language_name

_BRANCH_TOKENS = 768  # Enough for the longest instructions, examples and headline together.
_HEADLINE_WORDS, _SENTENCE_WORDS = 9, 18
_CHARACTERS_A_WORD = 7  # More than is usual, since a model writes more words than it is allowed.


class Steering:
    """Builds the prompts of steered tasks. They share their trunk with the model's usual one."""

    def __init__(self, model: LoadedModel) -> None:
        self._spec, self._network = model.manifest.steering_spec, model.network
        spec = model.prompts.spec
        if not model.prompts.invocation:  # Its own prompt has no place for an instruction.
            update = {"template": f"{ARTICLE}\n\n{INSTRUCTION}", "instructions": ("",)}
            spec = spec.model_copy(update=update)
        self._for_headlines = model.prompted(spec).prompts
        # That begins the reply with "Headline:", after which a model never writes a sentence.
        self._for_sentences = model.prompts_for_questions(spec)

    def prompt_for(self, task: WritingTask) -> Prompt:
        template = self._for_sentences if task.rules.slot.sentence else self._for_headlines
        room = self._network.prompt_room(task.settings.max_tokens)
        longest = min(_BRANCH_TOKENS, room // 2)
        lines, words = self._lines(task.rules), _words_for(task.rules)
        language = language_name(
            task.excerpts[0].text, template.languages or ("en",), task.language
        )
        branches = []
        for each in self._requests(task):
            request = each.replace(LANGUAGE, language).replace("{words}", str(words))
            request = request.replace("{fewer}", str(max(2, words * 3 // 4)))
            branches.append(template.branch(lines + request, longest))
        room -= max(map(len, branches))
        prompt = build_prompt(template, task.excerpts[0], room, task.brand)
        return replace(prompt, branches=tuple(branches))

    def _lines(self, rules: ResolvedRules) -> str:
        spec = self._spec
        parts = (
            (spec.slot, rules.slot.instructions),
            (spec.examples, "\n".join(rules.slot.examples)),
            (spec.required, ", ".join(f'"{each}"' for each in rules.required)),
            (spec.instructions, rules.instructions),
            (spec.own_headline, " ".join(rules.own_headline.split())),
        )
        return "".join(wording.replace("{}", text) for wording, text in parts if text)

    def _requests(self, task: WritingTask) -> tuple[str, ...]:
        if task.rules.own_headline:
            requests = self._spec.version
        elif task.rules.slot.sentence:
            requests = self._spec.sentence
        else:
            requests = self._spec.headline
        return requests.second if task.is_retry else requests.first


def _words_for(rules: ResolvedRules) -> int:
    """The length to ask for. A model counts words far better than characters."""
    usual = _SENTENCE_WORDS if rules.slot.sentence else _HEADLINE_WORDS
    words = len(rules.own_headline.split()) or usual
    if rules.max_chars:
        words = min(words, rules.max_chars // _CHARACTERS_A_WORD)
    return max(words, rules.min_chars // _CHARACTERS_A_WORD * 3 // 2, 2)
