"""Mapping files, which describe a format with a path for each field. `mappings/` has our own."""

import re
from collections.abc import Callable, Mapping
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from jsonpath_ng.exceptions import JSONPathError
from jsonpath_ng.ext.parser import ExtendedJsonPathParser
from lxml import etree
from pydantic import BaseModel, BeforeValidator, ConfigDict, model_validator

from headsmith_shared.errors import invalid_setting, validating
from headsmith_shared.readers.elements import Element, markup_of
from headsmith_shared.readers.entries import EMPTY, FIELDS, Fields, NotAnArticle, Unreadable
from headsmith_shared.storage.files import AnyCase, read_toml

_SHIPPED = Path(__file__).with_name("mappings")
_Mark = Annotated[Literal["skip", "draft", "pretrain_only"], AnyCase]
_Paths = Annotated[
    list[str], BeforeValidator(lambda each: [each] if isinstance(each, str) else each)
]


class FormatMapping(BaseModel):
    """A validated mapping file. examples/mapping-json.toml explains its keys."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    format_version: Literal[1] = 1
    format: Annotated[Literal["xml", "json"], AnyCase]
    record: str = ""
    fields: dict[Annotated[str, AnyCase], _Paths]
    # For each of these, the paths whose values must all match their patterns.
    when: dict[_Mark, dict[str, re.Pattern[str]]] = {}
    has_markdown: bool = False
    without_body: str = ""  # The error for a record with no body. Without one, usual names serve.
    # Only for shipped mappings: a record that has all the keys of any of these lists is of this
    # format, and `within` is a key under which its fields may have their usual names.
    recognised_by: list[set[str]] = []
    within: str = ""

    @model_validator(mode="after")
    def _validate_fields(self) -> Self:
        if unknown := self.fields.keys() - set(FIELDS):
            raise ValueError(f"fields.{min(unknown)} is not one of {', '.join(FIELDS)}")
        if self.format == "xml" and not re.fullmatch(r"[\w.-]+", self.record):
            raise ValueError("record must be the name of the element that holds one article")
        return self

    @property
    def record_keys(self) -> tuple[str, ...]:
        """The keys that lead to a JSON document's array of articles."""
        return tuple(re.findall(r"[^.$\[\]*]+", self.record))

    def apply(self, record: Any) -> Fields:
        """A field comes from the first of its paths that finds anything."""
        find = partial(_FINDERS[self.format], record)
        fields: Fields = {"has_markdown": self.has_markdown}
        for mark, conditions in self.when.items():
            found = {path: str(next(iter(find(path)), "")) for path in conditions}
            fields[mark] = all(conditions[path].fullmatch(found[path]) for path in found)
            if mark == "skip" and fields[mark]:
                raise NotAnArticle(f"is of the kind {' '.join(found.values())[:60]}")
        for name, paths in self.fields.items():
            by_path = ([each for each in find(path) if each not in EMPTY] for path in paths)
            values = next(filter(None, by_path), [])
            fields[name] = values if name in ("body", "lead") else next(iter(values), None)
        if self.without_body and not fields["body"]:
            raise Unreadable(self.without_body)
        return fields


def load_mapping(path: Path) -> FormatMapping:
    with validating(f"{path}: "):
        mapping = FormatMapping.model_validate(read_toml(path))
    if not mapping.fields.get("body"):
        raise invalid_setting(f"{path}: fields.body is missing")
    for table, paths in (("fields", mapping.fields), ("when", mapping.when)):
        for name, each in [(key, each) for key, listed in paths.items() for each in listed]:
            try:
                _FINDERS[mapping.format](etree.Element("a"), each)
            except (etree.XPathError, JSONPathError) as error:
                cause = f"{table}.{name} is not a valid path: {error}"
                raise invalid_setting(f"{path}: {cause}") from None
    cause = f"has nothing at the mapping's body path, {mapping.fields['body'][0]}"
    return mapping.model_copy(update={"without_body": cause})


@cache
def shipped_mappings() -> Mapping[str, FormatMapping]:
    files = sorted(_SHIPPED.glob("*.toml"))
    return {each.stem: FormatMapping.model_validate(read_toml(each)) for each in files}


@lru_cache(maxsize=64)
def mapping_for(keys: frozenset[str]) -> FormatMapping | None:
    """The shipped mapping for a JSON record that has these keys, if there is one."""
    mappings = shipped_mappings().values()
    return next((m for m in mappings if any(map(keys.issuperset, m.recognised_by))), None)


def _find_in_xml(record: Element, path: str) -> list[str]:
    found = _xpath(path)(record)
    listed = found if isinstance(found, list) else [found]
    return [text for e in listed if (text := markup_of(e) if etree.iselement(e) else str(e))]


def _find_in_json(record: Any, path: str) -> list[Any]:
    return [each.value for each in _path(path).find(record)]


_FINDERS = {"xml": _find_in_xml, "json": _find_in_json}
_xpath = lru_cache(256)(etree.XPath)
_parser = cache(ExtendedJsonPathParser)
_path: Callable[[str], Any] = lru_cache(256)(lambda path: _parser().parse(path))
