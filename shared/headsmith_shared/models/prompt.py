"""A model's prompt template, in its tokens. `headsmith_shared.prompts` puts an article into it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

from headsmith_shared.errors import invalid_setting
from headsmith_shared.model_store.manifest import ARTICLE, BRAND, LANGUAGE
from headsmith_shared.models.transliteration import Transliterated, transliterate
from headsmith_shared.models.vocabulary import Vocabulary

# Far more than real text averages. It spares tokenising a megabyte to kept 500 tokens.
_MAX_CHARACTERS_PER_TOKEN = 16
_FILLING_TOKENS = 16  # For a brand and a language.
USUAL_LANGUAGE = "English"


@dataclass(frozen=True)
class Prompt:
    """The tokens that a model reads before it writes a headline."""

    tokens: list[int]
    truncated: bool
    article: Transliterated  # The start of the article, as the model can spell it.


class PromptTemplate:
    """Turns text into a model's prompt tokens, and a headline into its target tokens."""

    def __init__(
        self,
        vocabulary: Vocabulary,
        template: str,
        article_tokens: int | None,
        brands: Sequence[str] = (),
        sentences: int | None = None,
    ) -> None:
        self._vocabulary, self._template = vocabulary, template
        self._article_tokens, self.sentences = article_tokens, sentences
        self.names_language = LANGUAGE in template
        self._brands = {brand.casefold(): brand for brand in brands}
        self._frame = cache(self._frame_for)
        before, after = template.split(ARTICLE)
        self._space = _last_space(before)
        # A headline that continues the template's text is set off from it, as a word would be.
        closing = self._frame("", USUAL_LANGUAGE)[1]
        ends_in_text = closing and closing[-1] not in vocabulary.control_tokens
        self._headline_space = " " if ends_in_text and not after[-1:].isspace() else ""

    @property
    def template_tokens(self) -> int:
        return sum(map(len, self._frame("", USUAL_LANGUAGE)))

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
        before, after = self._frame(self._brands.get(brand.strip().casefold(), ""), language)
        kept = min(room - len(before) - len(after), self._article_tokens or room)
        if kept < 1:
            raise invalid_setting(
                "the template and max_tokens leave no room for the article in the model's window",
            )
        start = text[: kept * _MAX_CHARACTERS_PER_TOKEN]
        if select:
            start, text = select(start), " ".join(text.split())
        article = transliterate(start, self._vocabulary)
        tokens = self._vocabulary.encode(self._space + article.text)
        truncated = len(tokens) > kept or len(start) < len(text)
        return Prompt(before + tokens[:kept] + after, truncated, article)

    def headline(self, text: str) -> list[int]:
        """The tokens with which the model would write a headline, without the end token."""
        return self._text(self._headline_space, text)

    def _frame_for(self, brand: str, language: str) -> tuple[list[int], list[int]]:
        before, after = self._template.replace(LANGUAGE, language).split(ARTICLE)
        start, closing = self._vocabulary.frame
        first, last = self._filled(before.removesuffix(" "), brand), self._filled(after, brand)
        if first[: len(start)] != start:
            first = start + first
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
        return self._vocabulary.encode(space + transliterate(text, self._vocabulary).text)


def _last_space(markup: str) -> str:
    """A space belongs to the token that follows it."""
    return " " if markup.endswith(" ") else ""
