"""A request's rules in one model's tokens, worked out once for all of its beams."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass

import regex
import torch
from torch import Tensor

from headsmith_generator.analysis.phrases import Phrases, are_alike, has_phrase
from headsmith_generator.rules.resolved import ResolvedRules, impossible
from headsmith_generator.style.house import MAX_PHRASE_CHARACTERS
from headsmith_generator.writers.local.token_index import TokenIndex, lowered
from headsmith_shared.models.loader import LoadedModel
from headsmith_shared.models.transliteration import Transliterated, transliterate
from headsmith_shared.text.lexicon import Language
from headsmith_shared.text.words import fold, length_of

_MOST_CHARACTERS_A_TOKEN = 7  # Over many tokens. English news has between 4 and 5.
_WORD_START = regex.compile(rb"\b\w|(?<![\w\x80-\xff])[^\w\s]")


@dataclass(frozen=True)
class RequiredPhrase:
    """A phrase that must appear, with the tokens that would take it further."""

    pattern: Phrases
    length: int
    next_tokens: dict[bytes, set[int]]  # By the part that is written, from the space before it.


class TokenisedRules:
    """A request's rules as patterns, tokens and token masks for one model."""

    def __init__(
        self,
        rules: ResolvedRules,
        model: LoadedModel,
        index: TokenIndex,
        language: Language,
        article: Transliterated,
        max_tokens: int,
    ) -> None:
        self.rules, self.index, self.language = rules, index, language
        self._model, self._max_tokens = model, max_tokens
        for text in rules.required:
            spelled = transliterate(text, model.vocabulary)
            back = spelled.restore(model.vocabulary.decode(model.prompts.headline(text)))
            if not has_phrase(back, text):
                raise impossible(f"the model's vocabulary cannot write {text!r}")
        self.required = [self._required(phrase) for phrase in rules.required]
        self.avoided = {fold(self._spelled(each)) for each in rules.avoided}
        self.max_chars = rules.max_chars and rules.max_chars - (
            rules.style.final_punctuation == "full-stop"
        )

        lists = [self._spelled_bans(each, article) for each in rules.ban_lists]
        self.banned, self.has_phrases = Phrases(*lists), bool(self.required) or any(lists)
        self.completions = defaultdict[bytes, list[int]](list)
        self._never: Tensor | None = None
        if any(lists):
            self._refuse_tokens_that_complete(lists, article)
        self._masks: dict[Hashable, Tensor] = {}

        self.prefix_tokens = model.prompts.headline(rules.prefix.strip()) if rules.prefix else []
        written = b"".join(model.vocabulary.pieces[token] for token in self.prefix_tokens)
        self.prefix = written + b" " if rules.prefix.endswith(" ") else written

    def mask(self, base: Tensor, room: int, goes_on: bool | None, free: tuple[int, ...]) -> Tensor:
        """`base`, plus banned words and tokens longer than `room`, but for the `free` tokens.

        `goes_on` says whether the last word must go on or must not, if either.
        """
        room = min(room, self.index.longest)
        limited = self.index.with_limit(base, room, free)
        if self._never is None and goes_on is None:
            return limited
        if (key := (limited, goes_on)) not in self._masks:
            self._masks[key] = mask = limited.clone()
            if self._never is not None:
                mask |= self._never
            if goes_on is not None:
                mask |= self.index.continue_a_word != goes_on
            mask[list(free)] = base[list(free)]
        return self._masks[key]

    def can_reach_min_chars(self, length: int, tokens: int) -> bool:
        """Whether a headline of this many characters and tokens still has time to grow enough."""
        growth = (self._max_tokens - tokens) * _MOST_CHARACTERS_A_TOKEN + self.index.longest
        return length + growth >= self.rules.min_chars

    def _refuse_tokens_that_complete(
        self, bans: list[tuple[str, ...]], article: Transliterated
    ) -> None:
        """Unless the banned word begins a longer one that may be needed.

        A ban on "slam" must leave "slams" and "Slamet" writable.
        """
        rules, index = self.rules, self.index
        needed = self._spelled(" ".join((article.text, *rules.required, rules.prefix + "a")))
        goes_on = _goes_on_in(lowered(needed.encode()))
        whole_words = []
        for phrase in (lowered(each.encode()) for spelled in bans for each in spelled):
            if not goes_on(phrase):
                whole_words += index.spelling(b" " + phrase)
                for cut in range(max(0, len(phrase) - index.most_bytes), len(phrase)):
                    if tokens := index.spelling(phrase[cut:]):
                        self.completions[phrase[:cut]] += tokens
        self._never = torch.zeros_like(index.continue_a_word)
        self._never[whole_words] = True

    def _spelled_bans(self, bans: tuple[str, ...], article: Transliterated) -> tuple[str, ...]:
        """A transliteration is banned only where it stands for the word: "čity" spares "city"."""
        spellings = ((phrase, self._spelled(phrase)) for phrase in bans)
        return tuple(
            each for phrase, each in spellings if each and are_alike(article.restore(each), phrase)
        )

    def _spelled(self, text: str) -> str:
        return " ".join(transliterate(text, self._model.vocabulary).text.split())

    def _required(self, phrase: str) -> RequiredPhrase:
        vocabulary, phrase = self._model.vocabulary, self._spelled(phrase)
        next_tokens = defaultdict[bytes, set[int]](set)
        spellings = {phrase, phrase[0].title() + phrase[1:]}
        if phrase.islower():
            spellings.add(phrase.title())
        for spelling in spellings:
            for tokens in (
                vocabulary.encode(" " + spelling),
                self._model.prompts.headline(spelling),
            ):
                written = b""
                for token in tokens:
                    if written or vocabulary.pieces[token].startswith(b" "):
                        next_tokens[lowered(written)].add(token)
                    else:
                        written = b" "
                    written += vocabulary.pieces[token]
        return RequiredPhrase(Phrases((phrase,)), length_of(phrase), dict(next_tokens))


def _goes_on_in(text: bytes) -> Callable[[bytes], bool]:
    """A test of whether a phrase starts at a word of the text, and has a letter after it there."""
    longest = 4 * MAX_PHRASE_CHARACTERS + 1
    suffixes = sorted(text[at.start() : at.start() + longest] for at in _WORD_START.finditer(text))

    def goes_on(phrase: bytes) -> bool:
        return any(
            bisect_left(suffixes, phrase + first) < bisect_left(suffixes, phrase + after)
            for first, after in ((b"a", b"{"), (b"\x80", b"\xe0"))
        )

    return goes_on
