"""The editorial rules as a constraint on the search: lengths, phrases, bans and a prefix.

The constraint sees the model's own spelling. Tidying and house style can change a length by a
character or two, so the filter stage checks each finished headline against the rules again.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import regex
import torch

from headsmith_generator.analysis.phrases import Phrases, is_in_word
from headsmith_generator.writers.local.basic_constraint import BasicConstraint
from headsmith_generator.writers.local.token_index import lowered
from headsmith_generator.writers.local.tokenised_rules import RequiredPhrase, TokenisedRules
from headsmith_shared.decoding.constraint import LogitBias
from headsmith_shared.text.words import fold, length_of

# Logit biases, in nats, for a required phrase. The strong one applies at the start of a headline
# and inside the phrase, and the gentle one elsewhere, so that it comes in only where it reads well.
_STRONG_BIAS, _GENTLE_BIAS = 12.0, 4.0
# A beam dies if it has fewer characters to spare than this while a required phrase is missing.
_LEAST_SLACK = 5
_WORD_START = regex.compile(
    rb"(?<![a-z0-9\x80-\xff])|(?=[^a-z0-9\x80-\xff])|(?<=\xe2\x80[\x80-\xbf])|(?=[\xe3-\xe9])"
)


class _Phrases(NamedTuple):
    """What the required and the banned phrases ask of a beam's next token."""

    biases: Mapping[int, float] = {}
    wanted: tuple[int, ...] = ()  # The tokens that take a missing phrase further.
    reserved: int = 0  # The characters that the missing phrases need.
    goes_on: bool | None = None  # Whether the last word must go on or must not, if either.
    may_end: bool = True
    has_a_ban: bool = False
    has_yet_to_begin_one: bool = False


_NO_PHRASES = _Phrases()


class RulesConstraint(NamedTuple):
    """The `Constraint` that enforces a request's rules along one beam, on top of the basic one."""

    tokenised: TokenisedRules
    basic: BasicConstraint
    is_told: bool = False  # The prompt names the required phrases, so they need not come first.
    text: str = ""  # The basic constraint's, decoded.

    def after(self, token: int) -> "RulesConstraint":
        basic = self.basic.after(token)
        text = basic.text.decode(errors="replace").lstrip()
        return RulesConstraint(self.tokenised, basic, self.is_told, text)

    def logit_bias(self) -> LogitBias:
        tokenised, basic, masks = self.tokenised, self.basic.logit_bias(), self.basic.masks
        assert basic.banned is not None
        if len(self.basic.text) < len(tokenised.prefix):
            return LogitBias(masks.all_but(self._into_the_prefix()), basic.bias, may_end=False)
        length = length_of(self.text)
        if not tokenised.can_reach_min_chars(length, len(self.basic.tokens)):
            return LogitBias(masks.everything, may_end=False)

        phrases = self._phrases_so_far() if tokenised.has_phrases else _NO_PHRASES
        room = tokenised.index.longest
        if tokenised.max_chars is not None:
            room = tokenised.max_chars - length - phrases.reserved
        if phrases.has_a_ban or (phrases.has_yet_to_begin_one and room < _LEAST_SLACK):
            return LogitBias(masks.everything, may_end=False)

        may_end = basic.may_end and phrases.may_end and room >= 0 and self._can_end(length)
        # These tokens need no room: they fill the room reserved for a phrase, or end the headline.
        free = phrases.wanted + masks.end_tokens if may_end else phrases.wanted
        banned = tokenised.mask(basic.banned, max(0, room + (length == 0)), phrases.goes_on, free)
        bias = {**basic.bias, **phrases.biases} if phrases.biases else basic.bias
        return LogitBias(banned, bias, may_end, may_end and tokenised.max_chars is not None)

    def _phrases_so_far(self) -> _Phrases:
        tokenised = self.tokenised
        missing = [each for each in tokenised.required if not each.pattern.find(self.text)]
        biases, reserved, is_under_way = self._required_biases(missing)
        is_at_start = len(self.basic.text) <= len(tokenised.prefix)
        ends_in_a_ban = self._ends_in(tokenised.banned)
        goes_on = True if ends_in_a_ban else None  # A letter more will make it another word.
        if not ends_in_a_ban and any(self._ends_in(each.pattern) for each in tokenised.required):
            goes_on = False
        return _Phrases(
            biases=biases | dict.fromkeys(self._completing_a_ban(), -torch.inf),
            wanted=tuple(biases),
            reserved=reserved,
            goes_on=goes_on,
            may_end=not (missing or ends_in_a_ban),
            has_a_ban=bool(tokenised.banned.find(self.text)) and not ends_in_a_ban,
            has_yet_to_begin_one=bool(missing) and not (is_under_way or is_at_start),
        )

    def _into_the_prefix(self) -> list[int]:
        """The next token of the prefix, and any that begins with the rest of it (token healing)."""
        tokenised, done = self.tokenised, len(self.basic.tokens)
        rest = tokenised.prefix[len(self.basic.text) :]
        healed = tokenised.index.starting_with(rest) if b" " not in rest[1:] else ()
        unprintable = self.basic.masks.unprintable
        return [
            *tokenised.prefix_tokens[done : done + 1],
            *(each for each in healed if each not in unprintable),
        ]

    def _required_biases(self, missing: list[RequiredPhrase]) -> tuple[dict[int, float], int, bool]:
        """Biases toward missing phrases, the characters that they need, and if one has begun."""
        biases: dict[int, float] = {}
        lower, reserved, is_under_way = b" " + lowered(self.basic.text), 0, False
        for phrase in missing:
            begun = max(filter(lower.endswith, phrase.next_tokens), key=len, default=b"")
            reserved += phrase.length + 1 - length_of(begun.decode(errors="replace"))
            is_under_way |= bool(begun)
            opens = not self.text and not self.is_told
            strength = _STRONG_BIAS if begun.strip() or opens else _GENTLE_BIAS
            biases |= dict.fromkeys(phrase.next_tokens.get(begun, ()), strength)
        return biases, reserved, is_under_way

    def _completing_a_ban(self) -> Iterator[int]:
        if self.tokenised.completions:
            lower = lowered(self.basic.text)
            for opening in _WORD_START.finditer(lower):
                yield from self.tokenised.completions.get(lower[opening.start() :], ())

    def _ends_in(self, pattern: Phrases) -> bool:
        found = pattern.find(self.text)
        return bool(found and found.end == len(self.text) and is_in_word(self.text[-1]))

    def _can_end(self, length: int) -> bool:
        tokenised, text = self.tokenised, self.text.rstrip(" .,:;")
        return (
            length - (len(self.text) - len(text)) >= tokenised.rules.min_chars
            and len(self.basic.text.rstrip(b" .")) > len(tokenised.prefix.rstrip())
            and not tokenised.language.dangles(text)
            and not (tokenised.avoided and fold(text) in tokenised.avoided)
        )
