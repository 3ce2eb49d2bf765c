"""A model's prompt template, in its tokens. `headsmith_shared.prompts` puts an article into it."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from headsmith_shared.errors import invalid_setting
from headsmith_shared.model_store.manifest import ARTICLE, BRAND, INSTRUCTION, LANGUAGE, PromptSpec
from headsmith_shared.models.transliteration import Transliterated, transliterate
from headsmith_shared.models.vocabulary import Vocabulary

# Far more than real text averages. It spares tokenising a megabyte to kept 500 tokens.
_MAX_CHARACTERS_PER_TOKEN = 16
_FILLING_TOKENS = 16  # For a brand and a language.
_CLOSING_TAG = re.compile(r"</\w+>")
USUAL_LANGUAGE = "English"


@dataclass(frozen=True)
class Prompt:
    """The tokens that a model reads before it writes a headline, as a trunk and its branches."""

    trunk: list[int]  # It ends with the article, or else is the whole prompt.
    branches: tuple[list[int], ...]  # One for each instruction, or none if the prompt is flat.
    system_tokens: int  # How many of the trunk's first tokens come before any user's text.
    truncated: bool
    article: Transliterated  # The start of the article, as the model can spell it.
    article_tokens: list[int]  # Those of it that the trunk has.

    @property
    def tokens(self) -> list[int]:
        """The flat prompt, with the first instruction."""
        return self.trunk + self.branches[0] if self.branches else self.trunk


class _Frame(NamedTuple):
    """A template's tokens: before the article, between it and the instruction, and after that."""

    before: list[int]
    line_end: list[int]  # What ends the article's last line, in a tree. It is part of the trunk.
    between: list[int]
    after: list[int]


class PromptTemplate:
    """Turns text into a model's prompt tokens, and a headline into its target tokens."""

    def __init__(
        self,
        vocabulary: Vocabulary,
        template: str,
        spec: PromptSpec | None = None,
        languages: tuple[str, ...] = (),
        *,
        is_tree: bool = False,
    ) -> None:
        """`spec` has all but the template. If `is_tree`, what follows the article is a branch."""
        spec = spec or PromptSpec()
        self._vocabulary, self._template, self._is_tree = vocabulary, template, is_tree
        self._article_tokens, self.sentences = spec.article_tokens, spec.sentences
        self.spec = spec
        self.languages = languages
        self._instructions = (spec.instructions if INSTRUCTION in template else None) or ("",)
        self.names_language = any(LANGUAGE in each for each in (template, *self._instructions))
        self._brands = {brand.casefold(): brand for brand in spec.brands}
        self._frame, self._branches = cache(self._frame_for), cache(self._branches_for)
        before, after = template.split(ARTICLE)
        self._space = _last_space(before)
        tag = _CLOSING_TAG.match(after.lstrip())
        self._closing_tag = tag[0] if tag else ""
        self._instruction_space = (
            _last_space(after.partition(INSTRUCTION)[0]) if INSTRUCTION in after else ""
        )
        # A headline that continues the template's text is set off from it, as a word would be.
        closing = self._branches("", USUAL_LANGUAGE)[0]
        ends_in_text = closing and closing[-1] not in vocabulary.control_tokens
        self._headline_space = " " if ends_in_text and not after[-1:].isspace() else ""

    @property
    def template_tokens(self) -> int:
        """With all of its branches."""
        frame, branches = self._frame("", USUAL_LANGUAGE), self._branches("", USUAL_LANGUAGE)
        return len(frame.before) + len(frame.line_end) + sum(map(len, branches))

    @property
    def invocation(self) -> list[int]:
        """What every branch starts with, if the prompt is a tree and takes an instruction."""
        takes_instructions = self._is_tree and INSTRUCTION in self._template
        return self._frame("", USUAL_LANGUAGE).between if takes_instructions else []

    def longest(self, room: int) -> int:
        """About the most tokens that a prompt will have."""
        return min(room, self.template_tokens + _FILLING_TOKENS + (self._article_tokens or room))

    def fill(
        self,
        text: str,
        room: int,
        brand: str = "",
        language: str = USUAL_LANGUAGE,
        select: Callable[[str], str] | None = None,
    ) -> Prompt:
        """A prompt of at most `room` tokens. The text is cut to fit, never the template.

        `select` chooses what to read from as much of the text as could fit.
        """
        brand = self._brands.get(brand.strip().casefold(), "")
        before, line_end, _, _ = self._frame(brand, language)
        branches = self._branches(brand, language)
        taken = len(before) + len(line_end) + max(map(len, branches))
        kept = min(room - taken, self._article_tokens or room)
        if kept < 1:
            raise invalid_setting(
                "the template and max_tokens leave no room for the article in the model's window",
            )
        start = text[: kept * _MAX_CHARACTERS_PER_TOKEN]
        if select:
            start, text = select(start), " ".join(text.split())
        is_cut = len(start) < len(text)
        if self._closing_tag:  # What follows it would be taken for an instruction.
            start = start.replace(self._closing_tag, " ")
        article = transliterate(start, self._vocabulary)
        tokens = self._vocabulary.encode_recent(self._space + article.text)
        truncated, read = is_cut or len(tokens) > kept, tokens[:kept]
        trunk = before + read + line_end
        if self._is_tree and all(branches):
            return Prompt(trunk, branches, len(before), truncated, article, read)
        return Prompt(trunk + branches[0], (), 0, truncated, article, read)

    def branch(self, instruction: str, most_tokens: int) -> list[int]:
        """The branch for an instruction, which is text. If it is too long, its start is cut."""
        _, _, between, after = self._frame("", USUAL_LANGUAGE)
        room = max(1, most_tokens - len(between) - len(after))
        return between + self._text(self._instruction_space, instruction)[-room:] + after

    @property
    def closing_tokens(self) -> int:
        """How many tokens follow the instruction in a branch."""
        return len(self._frame("", USUAL_LANGUAGE).after)

    def article_in(self, prompt: Prompt) -> str:
        """The text that the model reads of the article."""
        return prompt.article.restore(self._vocabulary.decode(prompt.article_tokens))

    def headline(self, text: str) -> list[int]:
        """The tokens with which the model would write a headline, without the end token."""
        return self._text(self._headline_space, text)

    def _branches_for(self, brand: str, language: str) -> tuple[list[int], ...]:
        _, _, between, after = self._frame(brand, language)
        branches = []
        for instruction in self._instructions:
            text = instruction.replace(LANGUAGE, language)
            branches.append(
                between + (self._text(self._instruction_space, text) if text else []) + after
            )
        return tuple(branches)

    def _frame_for(self, brand: str, language: str) -> _Frame:
        before, rest = self._template.replace(LANGUAGE, language).split(ARTICLE)
        between, _, after = rest.rpartition(INSTRUCTION)
        start, closing = self._vocabulary.frame
        first, last = self._filled(before.removesuffix(" "), brand), self._filled(after, brand)
        if first[: len(start)] != start:
            first = start + first
        if last[len(last) - len(closing) :] != closing:
            last = last + closing
        # In a prompt that is tokenised whole, a line break joins the article's last mark. Were it
        # part of the invocation, PEFT would not find that, and would leave an adapter off.
        line_end = ""
        if self._is_tree and between.strip():
            line_end = between.removesuffix(between.lstrip("\n"))
        between = between.removeprefix(line_end).removesuffix(" ")
        return _Frame(first, self._filled(line_end, brand), self._filled(between, brand), last)

    def _filled(self, part: str, brand: str) -> list[int]:
        """The brand is a user's text, so it is encoded apart from the template's markup."""
        *leading, rest = part.split(BRAND)
        tokens = []
        for markup in leading:
            tokens += self._vocabulary.encode_markup(markup.removesuffix(" "))
            tokens += self._text(_last_space(markup), brand) if brand else []
        return tokens + self._vocabulary.encode_markup(rest)

    def _text(self, space: str, text: str) -> list[int]:
        return self._vocabulary.encode(space + transliterate(text, self._vocabulary).text)


def _last_space(markup: str) -> str:
    """A space belongs to the token that follows it."""
    return " " if markup.endswith(" ") else ""
