"""A brief in one model's tokens and spelling, worked out once for all of a request's beams."""

from collections import defaultdict
from dataclasses import dataclass

import regex
import torch
from torch import Tensor

from headsmith_generator.facts.language import Language
from headsmith_generator.rules.brief import Brief, impossible
from headsmith_generator.rules.phrases import pattern_of
from headsmith_generator.rules.pieces import Pieces, lowered
from headsmith_shared.models.loader import LoadedModel
from headsmith_shared.models.transliteration import Transliterated, transliterate
from headsmith_shared.text.words import fold, length_of


@dataclass(frozen=True)
class Wanted:
    pattern: regex.Pattern[str]
    length: int
    next_tokens: dict[bytes, set[int]]  # By what has been written of it, from the space before it.


class TokenisedBrief:
    def __init__(
        self,
        brief: Brief,
        model: LoadedModel,
        pieces: Pieces,
        language: Language,
        article: Transliterated,
    ) -> None:
        self.brief, self.pieces, self.language = brief, pieces, language
        self._model = model
        for text in brief.required:
            spelled = transliterate(text, model.vocabulary)
            back = spelled.restore(model.vocabulary.decode(model.prompts.headline(text)))
            if not pattern_of((text,)).search(back):
                raise impossible(f"the model's vocabulary cannot write {text!r}")
        self.wanted = [self._wanted(phrase) for phrase in brief.required]
        self.avoided = {fold(self._spelled(each)) for each in brief.avoided}
        self.max_chars = brief.max_chars and brief.max_chars - (
            brief.style.final_punctuation == "full-stop"
        )

        # A stand-in is banned only where it stands for the word: a ban on "čity" spares "city".
        spellings = ((phrase, self._spelled(phrase)) for phrase in brief.banned)
        banned = {
            each
            for phrase, each in spellings
            if each and pattern_of((phrase,)).search(article.restore(each))
        }
        self.banned = pattern_of(tuple(sorted(banned)))
        # A token that would complete a banned word is refused, unless the word begins a longer one
        # that we may need: a ban on "slam" must leave "slams" and "Slamet" writable.
        needed = lowered(
            self._spelled(" ".join((article.text, *brief.required, brief.prefix + "a"))).encode()
        )
        self.completions = defaultdict[bytes, list[int]](list)
        whole_words = []
        for phrase in (lowered(each.encode()) for each in banned):
            if not regex.search(rb"\b" + regex.escape(phrase) + rb"[a-z\x80-\xdf]", needed):
                whole_words += pieces.spelling(b" " + phrase)
                for cut in range(len(phrase)):
                    self.completions[phrase[:cut]] += pieces.spelling(phrase[cut:])
        self._never = torch.zeros_like(pieces.continue_a_word)
        self._never[whole_words] = True
        self._masks: dict[tuple[int, int], Tensor] = {}

        self.prefix_tokens = model.prompts.headline(brief.prefix.strip()) if brief.prefix else []
        written = b"".join(model.vocabulary.pieces[token] for token in self.prefix_tokens)
        self.prefix = written + b" " * brief.prefix.endswith(" ")

    def mask(self, illegible: Tensor, room: int) -> Tensor:
        """`illegible` is one of a few tensors that last as long as the model."""
        key = id(illegible), min(room, self.pieces.longest)
        if key not in self._masks:
            self._masks[key] = illegible | self._never | (self.pieces.lengths > key[1])
        return self._masks[key]

    def _spelled(self, text: str) -> str:
        return " ".join(transliterate(text, self._model.vocabulary).text.split())

    def _wanted(self, phrase: str) -> Wanted:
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
        return Wanted(pattern_of((phrase,)), length_of(phrase), dict(next_tokens))
