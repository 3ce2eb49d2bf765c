"""All that a request and its brand's house style ask of a headline."""

import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from headsmith.v1 import generator_pb2 as pb
from headsmith_generator.facts.warnings import warning
from headsmith_generator.rules.phrases import is_in_word, pattern_of
from headsmith_generator.style.house import MAX_PHRASE_CHARACTERS, HouseStyle, Slot, Style
from headsmith_shared.errors import HeadsmithError, Reason, invalid_setting, shorten
from headsmith_shared.text.article import MAX_HEADLINE_CHARACTERS
from headsmith_shared.text.words import characters_of, length_of

_MOST_REQUIRED, _MOST_BANNED, _MOST_AVOIDED = 8, 1000, 64


@dataclass(frozen=True)
class Brief:
    style: Style
    max_chars: int | None = None
    min_chars: int = 0
    required: tuple[str, ...] = ()
    banned: tuple[str, ...] = ()
    prefix: str = ""
    avoided: tuple[str, ...] = ()

    @property
    def narrows(self) -> bool:
        """Whether it may leave a search with too few headlines."""
        return any(
            (self.max_chars, self.min_chars, self.required, self.banned, self.prefix, self.avoided)
        )

    def breaches(self, headline: str) -> Iterator[pb.Warning]:
        length, end = length_of(headline.strip()), len(headline)
        if self.max_chars and length > self.max_chars:
            over = end - len("".join(characters_of(headline.lstrip())[self.max_chars :]))
            message = f"It has {length} characters, and the limit is {self.max_chars}."
            yield warning(pb.WARNING_KIND_LENGTH, headline, over, end, message)
        if length < self.min_chars:
            message = f"It has {length} characters, and needs {self.min_chars}."
            yield warning(pb.WARNING_KIND_LENGTH, headline, end, end, message)
        for found in pattern_of(self.banned).finditer(headline):
            yield warning(pb.WARNING_KIND_BANNED, headline, *found.span(), "“{}” is banned.")
        for phrase in self.required:
            if not pattern_of((phrase,)).search(headline):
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


def brief_for(house: HouseStyle, brand: str, slot_name: str, rules: pb.Rules) -> Brief:
    """Where the request and the slot both set a length, the stricter holds."""
    style = house.of(brand)
    slot = _slot(style, slot_name)
    if rules.HasField("max_chars") and not 1 <= rules.max_chars <= MAX_HEADLINE_CHARACTERS:
        raise invalid_setting(f"rules.max_chars must be from 1 to {MAX_HEADLINE_CHARACTERS:,}")
    if not 0 <= rules.min_chars <= MAX_HEADLINE_CHARACTERS:
        raise invalid_setting(f"rules.min_chars must be from 0 to {MAX_HEADLINE_CHARACTERS:,}")
    [prefix] = _phrases("prefix", [rules.prefix] * bool(rules.prefix.strip()), 1) or [""]
    brief = Brief(
        style,
        max_chars=min(filter(None, (rules.max_chars, slot.max_chars)), default=None),
        min_chars=max(rules.min_chars, slot.min_chars),
        required=_phrases("require", rules.require, _MOST_REQUIRED),
        banned=_phrases("ban", rules.ban, _MOST_BANNED)
        + _phrases("ban", style.banned, len(style.banned)),
        prefix=prefix + " " * bool(prefix and rules.prefix[-1].isspace()),
        avoided=_phrases("avoid", rules.avoid, _MOST_AVOIDED, MAX_HEADLINE_CHARACTERS),
    )
    if contradiction := _contradiction(brief):
        raise impossible(contradiction)
    return brief


def impossible(cause: str) -> HeadsmithError:
    return HeadsmithError(Reason.IMPOSSIBLE_RULES, f"the rules cannot be met: {cause}")


def _slot(style: Style, name: str) -> Slot:
    slots = {each.casefold(): slot for each, slot in style.slots.items()}
    if name and name.casefold() not in slots:
        known = f"this brand's are {', '.join(style.slots)}" if slots else "--style defines them"
        raise invalid_setting(f"there is no slot {shorten(name, 40)!r}: {shorten(known)}")
    return slots.get(name.casefold(), Slot()) if name else Slot()


def _phrases(
    name: str, given: Sequence[str], most: int, longest: int = MAX_PHRASE_CHARACTERS
) -> tuple[str, ...]:
    if len(given) > most:
        raise invalid_setting(f"rules.{name} has {len(given):,} entries; the limit is {most:,}")
    phrases = [" ".join(unicodedata.normalize("NFC", each).split()) for each in given]
    for phrase in phrases:
        if not 1 <= len(phrase) <= longest or any(unicodedata.category(c) == "Cc" for c in phrase):
            raise invalid_setting(
                f"rules.{name} takes text of 1 to {longest:,} characters, "
                f"unlike {shorten(phrase, 40)!r}"
            )
    return tuple(dict.fromkeys(phrases))


def _contradiction(brief: Brief) -> str:
    banned = pattern_of(brief.banned)
    for phrase in brief.required:
        if found := banned.search(phrase):
            return f"{phrase!r} is required, and {found[0]!r} is banned"
    # Its last word may yet grow into another.
    for found in banned.finditer(brief.prefix):
        if found.end() < len(brief.prefix) or not is_in_word(brief.prefix[-1]):
            return f"the prefix has {found[0]!r}, which is banned"
    if brief.max_chars is None:
        return ""
    if brief.min_chars > brief.max_chars:
        return f"the least length, {brief.min_chars}, is over the greatest, {brief.max_chars}"
    parts = [brief.prefix.strip()] if brief.prefix else []
    for phrase in sorted(brief.required, key=len, reverse=True):
        last_word = brief.prefix.rpartition(" ")[2].casefold()
        if last_word and phrase.casefold().startswith(last_word) and parts[0] == brief.prefix:
            parts[0] += phrase[len(last_word) :]
        elif not any(pattern_of((phrase,)).search(part) for part in parts):
            parts.append(phrase)
    needed = length_of(" ".join(parts)) + (parts == [brief.prefix.strip()])
    if needed > brief.max_chars:
        what = shorten(" and ".join(map(repr, parts)))
        return f"{what} would take {needed} characters, and the limit is {brief.max_chars}"
    return ""
