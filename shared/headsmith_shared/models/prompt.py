"""The prompt: an article set in a model's template. Training and serving both build it here."""

from collections.abc import Sequence
from dataclasses import dataclass

from headsmith_shared.errors import invalid_setting
from headsmith_shared.model_store.manifest import ARTICLE, BRAND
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
    def __init__(
        self,
        vocabulary: Vocabulary,
        template: str,
        article_tokens: int | None,
        brands: Sequence[str] = (),
    ) -> None:
        self._vocabulary = vocabulary
        self._article_tokens = article_tokens
        before, after = template.split(ARTICLE)
        self._space = _last_space(before)
        self._frames = {
            brand.casefold(): self._frame(before.removesuffix(" "), after, brand)
            for brand in ("", *brands)
        }
        # A headline that continues the template's text is set off from it, as a word would be.
        closing = self._frames[""][1]
        ends_in_text = closing and closing[-1] not in vocabulary.control_tokens
        self._headline_space = " " if ends_in_text and not after[-1:].isspace() else ""

    @property
    def template_tokens(self) -> int:
        return sum(map(len, self._frames[""]))

    def build(self, text: str, room: int, brand: str = "") -> Prompt:
        """A prompt of at most `room` tokens. The article is cut to fit, never the template."""
        before, after = self._frames.get(brand.strip().casefold(), self._frames[""])
        keep = min(room - len(before) - len(after), self._article_tokens or room)
        if keep < 1:
            raise invalid_setting(
                "the template and max_tokens leave no room for the article in the model's window",
            )
        start = text[: keep * _MAX_CHARACTERS_PER_TOKEN]
        article = respell(start, self._vocabulary)
        tokens = self._vocabulary.encode(self._space + article.text)
        truncated = len(tokens) > keep or len(start) < len(text)
        return Prompt(before + tokens[:keep] + after, truncated, article)

    def headline(self, text: str) -> list[int]:
        """The tokens with which the model would write a headline, without the end token."""
        return self._text(self._headline_space, text)

    def can_write(self, headline: str, prompt: Prompt) -> bool:
        """False if it needs stand-ins that the article would not turn back into its words."""
        written = self._vocabulary.decode(self.headline(headline))
        return bool(written.strip()) and fold(prompt.article.restore(written)) == fold(headline)

    def _frame(self, before: str, after: str, brand: str) -> tuple[list[int], list[int]]:
        opening, closing = self._vocabulary.frame
        first, last = self._filled(before, brand), self._filled(after, brand)
        if first[: len(opening)] != opening:
            first = opening + first
        if last[len(last) - len(closing) :] != closing:
            last = last + closing
        return first, last

    def _filled(self, part: str, brand: str) -> list[int]:
        """The brand is a user's text, so it is encoded apart from the template's markup."""
        *leading, rest = part.split(BRAND)
        tokens = []
        for markup in leading:
            tokens += self._vocabulary.encode_markup(markup.removesuffix(" "))
            tokens += self._text(_last_space(markup), brand) if brand else []
        return tokens + self._vocabulary.encode_markup(rest)

    def _text(self, space: str, text: str) -> list[int]:
        return self._vocabulary.encode(space + respell(text, self._vocabulary).text)


def _last_space(markup: str) -> str:
    """A space belongs to the token that follows it."""
    return " " if markup.endswith(" ") else ""
