"""The house style file. examples/style.toml describes it."""

import re
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
    model_validator,
)

from headsmith_shared.errors import first_problem, unreadable
from headsmith_shared.storage.files import AnyCase, read_toml
from headsmith_shared.text.article import MAX_HEADLINE_CHARACTERS

MAX_PHRASE_CHARACTERS, MAX_INSTRUCTION_CHARACTERS = 200, 500
_MOST_EXAMPLES = 5
_LENGTHS = {"max_chars", "min_chars"}
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f]")  # All but white space.


def _printable(phrase: str) -> str:
    """Such a banned phrase would fail every request."""
    if _CONTROL.search(phrase) or not phrase.split():
        raise ValueError("it has a control character")
    return phrase


Phrase = Annotated[
    str,
    StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_PHRASE_CHARACTERS),
    AfterValidator(_printable),
]


class _Table(BaseModel):
    """A table of the style file, in which an unknown key is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True)

    @model_validator(mode="before")
    @classmethod
    def _in_any_case(cls, table: object) -> object:
        return {key.lower(): each for key, each in table.items()} if type(table) is dict else table


class Slot(_Table):
    """One place where a text appears, such as a push alert, and the kind of text that suits it."""

    max_chars: int | None = Field(default=None, ge=1, le=MAX_HEADLINE_CHARACTERS)
    min_chars: int = Field(default=0, ge=0, le=MAX_HEADLINE_CHARACTERS)
    instructions: str = Field(default="", max_length=MAX_INSTRUCTION_CHARACTERS)
    examples: list[Phrase] = Field(default=[], max_length=_MOST_EXAMPLES)
    sentence: bool = False  # It holds a whole sentence, and not a headline.

    @model_validator(mode="after")
    def _leaves_room(self) -> Self:
        if self.max_chars and self.min_chars > self.max_chars:
            raise ValueError("min_chars is over max_chars")
        return self

    def over(self, default: "Slot") -> "Slot":
        """Its own settings replace the default's.

        The two lengths are replaced together, and an empty table is a slot of any length.
        """
        own = set(self.model_fields_set)
        if own & _LENGTHS or not own:
            own |= _LENGTHS
        return default.model_copy(update={name: getattr(self, name) for name in own})


class Style(_Table):
    """One brand's letter case, punctuation, word lists and slots."""

    case: Annotated[Literal["sentence", "title", "any"], AnyCase] = "any"
    quotes: Annotated[str, StringConstraints(pattern="^(any|[\"'‘’“”„«»‹›「」]{2})$"), AnyCase] = (
        "any"
    )
    final_punctuation: Annotated[Literal["any", "none", "no-full-stop", "full-stop"], AnyCase] = (
        "any"
    )
    banned: list[Phrase] = []
    spellings: list[Phrase] = []
    slots: dict[str, Slot] = {}

    def over(self, default: "Style") -> "Style":
        """Its own settings replace the default's. Lists and slots add to them."""
        slots = dict(default.slots)
        spellings = {name.casefold(): name for name in slots}
        for name, slot in self.slots.items():
            known = spellings.setdefault(name.casefold(), name)
            slots[known] = slot.over(slots.get(known, Slot()))
        own = {name: getattr(self, name) for name in self.model_fields_set} | {
            "banned": default.banned + self.banned,
            "spellings": default.spellings + self.spellings,
            "slots": slots,
        }
        return default.model_copy(update=own)


_BUILT_IN = Style.model_validate({"slots": read_toml(Path(__file__).with_name("slots.toml"))})


class HouseStyle(_Table):
    """The whole style file: a default style, and each brand's changes to it."""

    format_version: Literal[1] = 1
    default: Style = Style()
    brands: dict[str, Style] = {}

    def of(self, brand: str) -> Style:
        wanted = brand.strip().casefold()
        own = (style for name, style in self.brands.items() if name.casefold() == wanted)
        return next(own, Style()).over(self.default.over(_BUILT_IN))

    @cached_property
    def version(self) -> str:
        """A key that is left out is inherited, so it differs from one that is set to anything."""
        if not self.model_fields_set:
            return ""
        return sha256(self.model_dump_json(exclude_unset=True).encode()).hexdigest()[:12]

    @property
    def is_blank(self) -> bool:
        return not any(style.model_fields_set for style in (self.default, *self.brands.values()))

    @property
    def slots(self) -> dict[str, Slot]:
        """Over all brands. One that several have is as the default style or the first has it."""
        by_key = dict[str, tuple[str, Slot]]()
        for brand in ("", *self.brands):
            for name, slot in self.of(brand).slots.items():
                by_key.setdefault(name.casefold(), (name, slot))
        return dict(by_key.values())

    def sentence_slots(self, brand: str) -> list[str]:
        return [name for name, slot in self.of(brand).slots.items() if slot.sentence]


def read_house_style(path: Path | None) -> HouseStyle:
    if path is None:
        return HouseStyle()
    content = read_toml(path)
    if isinstance(version := content.get("format_version"), int) and version > 1:
        raise unreadable(path, f"format version {version} needs a newer Headsmith")
    try:
        house = HouseStyle.model_validate(content)
    except ValidationError as error:
        raise unreadable(path, first_problem(error)) from None
    if len({name.casefold() for name in house.brands}) < len(house.brands):
        raise unreadable(path, "two brands differ only in letter case")
    return house
