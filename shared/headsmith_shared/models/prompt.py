"""The prompt: an article set in a model's template. Training and serving both build it here."""

from dataclasses import dataclass

from headsmith_shared.errors import invalid_setting
from headsmith_shared.model_store.manifest import ARTICLE
from headsmith_shared.models.spelling import Respelled, respell
from headsmith_shared.models.vocabulary import Vocabulary
from headsmith_shared.text.words import fold

# Far more than real text averages. It spares tokenising a megabyte to keep 500 tokens.
_MAX_CHARACTERS_PER_TOKEN = 16


@dataclass(frozen=True)
class Prompt:
    tokens: list[int]
    truncated: bool
    article: Respelled  # The start of the article, as the model can spell it.


class PromptBuilder:
    def __init__(self, vocabulary: Vocabulary, template: str, article_tokens: int | None) -> None:
        self._vocabulary = vocabulary
        self._article_tokens = article_tokens
        before, after = template.split(ARTICLE)
        # A space belongs to the token that follows it.
        self._space = " " if before.endswith(" ") else ""
        opening, closing = vocabulary.frame
        self._before = vocabulary.encode_markup(before.removesuffix(" "))
        self._after = vocabulary.encode_markup(after)
        if self._before[: len(opening)] != opening:
            self._before = opening + self._before
        if self._after[len(self._after) - len(closing) :] != closing:
            self._after = self._after + closing
        # A headline that continues the template's text is set off from it, as a word would be.
        ends_in_text = self._after and self._after[-1] not in vocabulary.control_tokens
        self._headline_space = " " if ends_in_text and not after[-1:].isspace() else ""

    @property
    def template_tokens(self) -> int:
        return len(self._before) + len(self._after)

    def build(self, text: str, room: int) -> Prompt:
        """A prompt of at most `room` tokens. The article is cut to fit, never the template."""
        keep = min(room - self.template_tokens, self._article_tokens or room)
        if keep < 1:
            raise invalid_setting(
                "the template and max_tokens leave no room for the article in the model's window",
            )
        start = text[: keep * _MAX_CHARACTERS_PER_TOKEN]
        article = respell(start, self._vocabulary)
        tokens = self._vocabulary.encode(self._space + article.text)
        truncated = len(tokens) > keep or len(start) < len(text)
        return Prompt(self._before + tokens[:keep] + self._after, truncated, article)

    def headline(self, text: str) -> list[int]:
        """The tokens with which the model would write a headline, without the end token."""
        return self._vocabulary.encode(self._headline_space + respell(text, self._vocabulary).text)

    def can_write(self, headline: str, prompt: Prompt) -> bool:
        """False if it needs stand-ins that the article would not turn back into its words."""
        written = self._vocabulary.decode(self.headline(headline))
        return bool(written.strip()) and fold(prompt.article.restore(written)) == fold(headline)
