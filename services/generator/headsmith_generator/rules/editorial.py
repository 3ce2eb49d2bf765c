"""A brief as a constraint on the search: lengths, required and banned words, and a prefix.

It sees the model's own spelling, before tidying and restyling, which can change a length by a
character or two. So a finished headline is held against the brief once more.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import regex
import torch

from headsmith_generator.rules.headline import HeadlineRules
from headsmith_generator.rules.phrases import is_in_word
from headsmith_generator.rules.pieces import lowered
from headsmith_generator.rules.tokenised import TokenisedBrief, Wanted
from headsmith_shared.decoding.constraint import LogitBias
from headsmith_shared.text.words import fold, length_of

# In nats. A required phrase is drawn to the start. Later it is only nudged in, where it reads well.
_STRONG_PULL, _GENTLE_PULL = 12.0, 4.0
# With less room than this before a phrase that is still to come, it could only be tacked on.
_LEAST_SLACK = 5
_OPENING = regex.compile(
    rb"(?<![a-z0-9\x80-\xff])|(?=[^a-z0-9\x80-\xff])|(?<=\xe2\x80[\x80-\xbf])|(?=[\xe3-\xe9])"
)


@dataclass(frozen=True)
class EditorialRules:
    shared: TokenisedBrief
    basic: HeadlineRules

    def after(self, token: int) -> "EditorialRules":
        return EditorialRules(self.shared, self.basic.after(token))

    def logit_bias(self) -> LogitBias:
        shared, basic, masks = self.shared, self.basic.logit_bias(), self.basic.masks
        assert basic.banned is not None
        if len(self.basic.text) < len(shared.prefix):
            return LogitBias(masks.all_but(self._into_the_prefix()), basic.bonus, may_end=False)

        length = length_of(self._text)
        missing = [each for each in shared.wanted if not each.pattern.search(self._text)]
        pulls, owed, is_under_way = self._pulls(missing)
        room = (
            shared.pieces.longest if shared.max_chars is None else shared.max_chars - length - owed
        )
        is_too_late = missing and room < _LEAST_SLACK and not (is_under_way or self._is_at_start)
        ends_in_a_ban = self._ends_in(shared.banned)
        if is_too_late or (shared.banned.search(self._text) and not ends_in_a_ban):
            return LogitBias(masks.all_but([]), may_end=False)

        may_end = (
            basic.may_end
            and not (missing or ends_in_a_ban)
            and room >= 0
            and self._is_whole(length)
        )
        banned = shared.mask(basic.banned, max(0, room + (length == 0))).clone()
        if ends_in_a_ban:  # A letter more will make it another word.
            banned |= ~shared.pieces.continue_a_word
        elif any(self._ends_in(each.pattern) for each in shared.wanted):
            banned |= shared.pieces.continue_a_word
        # These need no room: they pay off what is owed, or end the headline.
        free = [*pulls, *masks.end_tokens * may_end]
        banned[free] = basic.banned[free]
        bonus = {**basic.bonus, **pulls, **dict.fromkeys(self._completing_a_ban(), -torch.inf)}
        return LogitBias(
            banned, bonus, may_end, offers_ending=may_end and shared.max_chars is not None
        )

    @property
    def _is_at_start(self) -> bool:
        return len(self.basic.text) <= len(self.shared.prefix)

    @cached_property
    def _text(self) -> str:
        return self.basic.text.decode(errors="replace").lstrip()

    def _into_the_prefix(self) -> list[int]:
        """Its tokens in turn. But its end may begin a longer token, as "Counc" is."""
        shared, done = self.shared, len(self.basic.tokens)
        rest = shared.prefix[len(self.basic.text) :]
        healed = shared.pieces.starting_with(rest) if b" " not in rest[1:] else ()
        illegible = self.basic.masks.illegible
        return [
            *shared.prefix_tokens[done : done + 1],
            *(each for each in healed if each not in illegible),
        ]

    def _pulls(self, missing: list[Wanted]) -> tuple[dict[int, float], int, bool]:
        """Bonuses that lead to the missing phrases, the room they need, and if one is begun."""
        pulls: dict[int, float] = {}
        lower, owed, is_under_way = b" " + lowered(self.basic.text), 0, False
        for wanted in missing:
            begun = max(filter(lower.endswith, wanted.next_tokens), key=len, default=b"")
            owed += wanted.length + 1 - length_of(begun.decode(errors="replace"))
            is_under_way |= bool(begun)
            pull = _STRONG_PULL if begun.strip() or not self._text else _GENTLE_PULL
            pulls |= dict.fromkeys(wanted.next_tokens.get(begun, ()), pull)
        return pulls, owed, is_under_way

    def _completing_a_ban(self) -> Iterator[int]:
        if self.shared.completions:
            lower = lowered(self.basic.text)
            for opening in _OPENING.finditer(lower):
                yield from self.shared.completions.get(lower[opening.start() :], ())

    def _ends_in(self, pattern: regex.Pattern[str]) -> bool:
        found = pattern.search(self._text)
        return bool(found and found.end() == len(self._text) and is_in_word(self._text[-1]))

    def _is_whole(self, length: int) -> bool:
        shared, text = self.shared, self._text.rstrip(" .,:;")
        return (
            length - (len(self._text) - len(text)) >= shared.brief.min_chars
            and len(self.basic.text.rstrip(b" .")) > len(shared.prefix.rstrip())
            and not shared.language.dangles(text)
            and not (shared.avoided and fold(text) in shared.avoided)
        )
