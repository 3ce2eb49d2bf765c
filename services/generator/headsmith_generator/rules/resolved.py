"""A request's rules, merged with those of its brand's house style and its slot."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from headsmith.v1 import generator_pb2 as pb
from headsmith_generator.analysis.article_index import ArticleIndex
from headsmith_generator.analysis.phrases import Phrases, has_phrase, is_in_word
from headsmith_generator.analysis.spans import warning
from headsmith_generator.style.edits import edits_for
from headsmith_generator.style.house import MAX_PHRASE_CHARACTERS, HouseStyle, Slot, Style
from headsmith_shared.errors import HeadsmithError, Reason, invalid_setting, shorten
from headsmith_shared.text.article import MAX_HEADLINE_CHARACTERS
from headsmith_shared.text.words import characters_of, length_of

_MOST_REQUIRED, _MOST_BANNED, _MOST_AVOIDED = 8, 1000, 64
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


@dataclass(frozen=True)
class ResolvedRules:
    """All that one request and the house style ask of a headline."""

    style: Style
    max_chars: int | None = None
    min_chars: int = 0
    required: tuple[str, ...] = ()
    # The request's and the house's stay apart, so that the house's is compiled only once.
    ban_lists: tuple[tuple[str, ...], ...] = ()
    prefix: str = ""
    avoided: tuple[str, ...] = ()
    slot: Slot = field(default_factory=Slot)
    own_headline: str = ""  # The editor's, as it was given. Versions of it are wanted.
    instructions: str = ""  # The editor's.

    @cached_property
    def banned(self) -> tuple[str, ...]:
        return sum(self.ban_lists, ())

    @cached_property
    def bans(self) -> Phrases:
        return Phrases(*self.ban_lists)

    @property
    def is_restrictive(self) -> bool:
        """Whether any rule limits what can be written, beyond the style."""
        return any(
            (self.max_chars, self.min_chars, self.required, self.banned, self.prefix, self.avoided)
        )

    @property
    def is_steered(self) -> bool:
        """Whether more is wanted than a plain headline, which a writer must be told in words."""
        slot = self.slot
        of_slot = slot.instructions or slot.examples or slot.sentence
        return bool(of_slot or self.own_headline or self.instructions)

    def violations(self, headline: str) -> Iterator[pb.Warning]:
        length, end = length_of(headline.strip()), len(headline)
        if self.max_chars and length > self.max_chars:
            over = end - len("".join(characters_of(headline.lstrip())[self.max_chars :]))
            message = f"It has {length} characters, and the limit is {self.max_chars}."
            yield warning(pb.WARNING_KIND_LENGTH, headline, over, end, message)
        if length < self.min_chars:
            message = f"It has {length} characters, and needs {self.min_chars}."
            yield warning(pb.WARNING_KIND_LENGTH, headline, end, end, message)
        for found in self.bans.find_all(headline):
            yield warning(
                pb.WARNING_KIND_BANNED, headline, found.start, found.end, "“{}” is banned."
            )
        for phrase in self.required:
            if not has_phrase(headline, phrase):
                yield pb.Warning(
                    kind=pb.WARNING_KIND_MISSING,
                    start=end,
                    end=end,
                    message=f"It lacks “{phrase}”.",
                )
        if not headline.startswith(self.prefix):
            yield pb.Warning(
                kind=pb.WARNING_KIND_MISSING, message=f"It does not start with “{self.prefix}”."
            )

    def warnings_for(self, headline: str, article: ArticleIndex) -> list[pb.Warning]:
        """Where a given headline breaks these rules or departs from the house style."""
        return [*self.violations(headline)] + [
            warning(pb.WARNING_KIND_STYLE, headline, edit.start, edit.end, edit.reason)
            for edit in edits_for(headline, self.style, article)
        ]


def resolve_rules(
    house: HouseStyle, brand: str, slot_name: str, requested: pb.Rules
) -> ResolvedRules:
    """Merge the rules, and refuse any that conflict. Of two lengths, the stricter holds."""
    style = house.of(brand)
    slot = _slot(style, slot_name)
    if slot.sentence:  # The house's case and ending are for headlines.
        style = style.model_copy(update={"case": "sentence", "final_punctuation": "full-stop"})
    if requested.HasField("max_chars") and not 1 <= requested.max_chars <= MAX_HEADLINE_CHARACTERS:
        raise invalid_setting(f"rules.max_chars must be from 1 to {MAX_HEADLINE_CHARACTERS:,}")
    if not 0 <= requested.min_chars <= MAX_HEADLINE_CHARACTERS:
        raise invalid_setting(f"rules.min_chars must be from 0 to {MAX_HEADLINE_CHARACTERS:,}")
    prefix = ""
    if requested.prefix.strip():
        prefix = "".join(_phrases("prefix", [requested.prefix], 1))
    if prefix and requested.prefix[-1].isspace():
        prefix += " "
    rules = ResolvedRules(
        style,
        max_chars=min(filter(None, (requested.max_chars, slot.max_chars)), default=None),
        min_chars=max(requested.min_chars, slot.min_chars),
        required=_phrases("require", requested.require, _MOST_REQUIRED),
        ban_lists=(
            _phrases("ban", requested.ban, _MOST_BANNED),
            _phrases("ban", style.banned, len(style.banned)),
        ),
        prefix=prefix,
        avoided=_phrases("avoid", requested.avoid, _MOST_AVOIDED, MAX_HEADLINE_CHARACTERS),
        slot=slot,
    )
    if contradiction := _contradiction(rules):
        raise impossible(contradiction)
    return rules


def impossible(cause: str) -> HeadsmithError:
    return HeadsmithError(Reason.IMPOSSIBLE_RULES, f"the rules cannot be met: {cause}")


def _slot(style: Style, name: str) -> Slot:
    slots = {each.casefold(): slot for each, slot in style.slots.items()}
    if name and name.casefold() not in slots:
        known = shorten(", ".join(style.slots), 400)
        raise invalid_setting(f"there is no slot {shorten(name, 40)!r}: this brand's are {known}")
    return slots.get(name.casefold(), Slot()) if name else Slot()


def _phrases(
    name: str, given: Sequence[str], most: int, longest: int = MAX_PHRASE_CHARACTERS
) -> tuple[str, ...]:
    if len(given) > most:
        raise invalid_setting(f"rules.{name} has {len(given):,} entries; the limit is {most:,}")
    phrases = [" ".join(unicodedata.normalize("NFC", each).split()) for each in given]
    for phrase in phrases:
        if not 1 <= len(phrase) <= longest or _CONTROL.search(phrase):
            raise invalid_setting(
                f"rules.{name} takes text of 1 to {longest:,} characters, "
                f"unlike {shorten(phrase, 40)!r}"
            )
    return tuple(dict.fromkeys(phrases))


def _contradiction(rules: ResolvedRules) -> str:
    for phrase in rules.required:
        if found := rules.bans.find(phrase):
            return f"{phrase!r} is required, and {found.text!r} is banned"
    # Its last word may yet grow into another.
    for found in rules.bans.find_all(rules.prefix):
        if found.end < len(rules.prefix) or not is_in_word(rules.prefix[-1]):
            return f"the prefix has {found.text!r}, which is banned"
    if rules.max_chars is None:
        return ""
    if rules.min_chars > rules.max_chars:
        return f"the least length, {rules.min_chars}, is over the greatest, {rules.max_chars}"
    parts = [rules.prefix.strip()] if rules.prefix else []
    for phrase in sorted(rules.required, key=len, reverse=True):
        last_word = rules.prefix.rpartition(" ")[2].casefold()
        if last_word and phrase.casefold().startswith(last_word) and parts[0] == rules.prefix:
            parts[0] += phrase[len(last_word) :]
        elif not any(has_phrase(part, phrase) for part in parts):
            parts.append(phrase)
    needed = length_of(" ".join(parts)) + (parts == [rules.prefix.strip()])
    if needed > rules.max_chars:
        what = shorten(" and ".join(map(repr, parts)))
        return f"{what} would take {needed} characters, and the limit is {rules.max_chars}"
    return ""
