"""A request's rules in one model's tokens, worked out once for all of its beams."""

from collections import defaultdict
from dataclasses import dataclass

import regex
import torch
from torch import Tensor

from headsmith_generator.analysis.language import Language
from headsmith_generator.analysis.phrases import pattern_of
from headsmith_generator.rules.resolved import ResolvedRules, impossible
from headsmith_generator.writers.local.token_index import TokenIndex, lowered
from headsmith_shared.models.loader import LoadedModel
from headsmith_shared.models.transliteration import Transliterated, transliterate
from headsmith_shared.text.words import fold, length_of


@dataclass(frozen=True)
class RequiredPhrase:
    """A phrase that must appear, with the tokens that would take it further."""

    pattern: regex.Pattern[str]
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
    ) -> None:
        self.rules, self.index, self.language = rules, index, language
        self._model = model
        for text in rules.required:
            spelled = transliterate(text, model.vocabulary)
            back = spelled.restore(model.vocabulary.decode(model.prompts.headline(text)))
            if not pattern_of((text,)).search(back):
                raise impossible(f"the model's vocabulary cannot write {text!r}")
        self.required = [self._required(phrase) for phrase in rules.required]
        self.avoided = {fold(self._spelled(each)) for each in rules.avoided}
        self.max_chars = rules.max_chars and rules.max_chars - (
            rules.style.final_punctuation == "full-stop"
        )

        # Ban a transliteration only where it stands for the word: a ban on "čity" spares "city".
        spellings = ((phrase, self._spelled(phrase)) for phrase in rules.banned)
        banned = {
            each
            for phrase, each in spellings
            if each and pattern_of((phrase,)).search(article.restore(each))
        }
        self.banned = pattern_of(tuple(sorted(banned)))
        # A token that would complete a banned word is refused, unless the word begins a longer one
        # that we may need: a ban on "slam" must leave "slams" and "Slamet" writable.
        needed = lowered(
            self._spelled(" ".join((article.text, *rules.required, rules.prefix + "a"))).encode()
        )
        self.completions = defaultdict[bytes, list[int]](list)
        whole_words = []
        for phrase in (lowered(each.encode()) for each in banned):
            if not regex.search(rb"\b" + regex.escape(phrase) + rb"[a-z\x80-\xdf]", needed):
                whole_words += index.spelling(b" " + phrase)
                for cut in range(len(phrase)):
                    self.completions[phrase[:cut]] += index.spelling(phrase[cut:])
        self._never = torch.zeros_like(index.continue_a_word)
        self._never[whole_words] = True
        self._masks: dict[tuple[int, int], Tensor] = {}

        self.prefix_tokens = model.prompts.headline(rules.prefix.strip()) if rules.prefix else []
        written = b"".join(model.vocabulary.pieces[token] for token in self.prefix_tokens)
        self.prefix = written + b" " * rules.prefix.endswith(" ")

    def mask(self, base: Tensor, room: int) -> Tensor:
        """`base`, plus banned words and tokens longer than `room`. It is cached by `id(base)`."""
        key = id(base), min(room, self.index.longest)
        if key not in self._masks:
            self._masks[key] = base | self._never | (self.index.lengths > key[1])
        return self._masks[key]

    def _spelled(self, text: str) -> str:
        return " ".join(transliterate(text, self._model.vocabulary).text.split())

    def _required(self, phrase: str) -> RequiredPhrase:
        vocabulary, phrase = self._model.vocabulary, self._spelled(phrase)
        next_tokens = defaultdict[bytes, set[int]](set)
        for spelling in {
            phrase,
            phrase[0].upper() + phrase[1:],
            *[phrase.title()] * phrase.islower(),
        }:
            for tokens in (
                vocabulary.encode(" " + spelling),
                self._model.prompts.headline(spelling),
            ):
                written = b""
                for token in tokens:
                    if written or vocabulary.pieces[token].startswith(b" "):
                        next_tokens[lowered(written)].add(token)
                    written += (
                        b" " * (not written and not vocabulary.pieces[token].startswith(b" "))
                        + vocabulary.pieces[token]
                    )
        return RequiredPhrase(pattern_of((phrase,)), length_of(phrase), dict(next_tokens))
