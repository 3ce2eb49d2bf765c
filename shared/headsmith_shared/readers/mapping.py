"""Mapping files, which describe an in-house XML or JSON format with a path for each field."""

import re
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, Self

import jsonpath_ng.ext.parser
from jsonpath_ng.exceptions import JSONPathError
from lxml import etree
from pydantic import BaseModel, ConfigDict, model_validator

from headsmith_shared.errors import validating
from headsmith_shared.readers.entries import FIELDS, Fields, Unreadable
from headsmith_shared.storage.files import read_toml


class FormatMapping(BaseModel):
    """A validated mapping file: where the records are, and each field's XPath or JSONPath."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    format_version: Literal[1] = 1
    format: Literal["xml", "json"]
    record: str = ""
    fields: dict[str, str]

    @model_validator(mode="after")
    def _validate_paths(self) -> Self:
        if unknown := self.fields.keys() - set(FIELDS):
            raise ValueError(f"fields.{min(unknown)} is not one of {', '.join(FIELDS)}")
        if "body" not in self.fields:
            raise ValueError("fields.body is missing")
        if self.format == "xml" and not re.fullmatch(r"[\w.-]+", self.record):
            raise ValueError("record must be the name of the element that holds one article")
        for name, path in self.fields.items():
            try:
                if self.format == "xml":
                    compiled_xpath(path)(etree.Element("trial"))
                else:
                    compiled_json_path(path)
            except (etree.XPathError, JSONPathError) as error:
                raise ValueError(f"fields.{name} is not a valid path: {error}") from None
        return self

    @property
    def record_keys(self) -> tuple[str, ...]:
        """The keys that lead to a JSON document's array of articles."""
        return tuple(re.findall(r"[^.$\[\]*]+", self.record))

    def apply(self, find: Callable[[str], list[Any]]) -> Fields:
        """A record's fields, given what each path finds in it."""
        fields = {}
        for name, path in self.fields.items():
            values = find(path)
            fields[name] = values if name in ("body", "lead") else next(iter(values), None)
        if not fields["body"]:
            raise Unreadable(f"has nothing at the mapping's body path, {self.fields['body']}")
        return fields


def load_mapping(path: Path) -> FormatMapping:
    with validating(f"{path}: "):
        return FormatMapping.model_validate(read_toml(path))


@lru_cache
def compiled_xpath(path: str) -> etree.XPath:
    return etree.XPath(path)


@lru_cache
def compiled_json_path(path: str) -> Any:
    return jsonpath_ng.ext.parser.parse(path)
