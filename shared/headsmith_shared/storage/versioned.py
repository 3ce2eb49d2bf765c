"""JSON files that carry a format version, and are read only if this release knows it."""

import json
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from headsmith_shared.errors import first_problem, unreadable
from headsmith_shared.storage.files import read_bytes

Stored = TypeVar("Stored", bound=BaseModel)


def read_versioned(path: Path, kind: type[Stored]) -> Stored:
    return parse_versioned(path, read_bytes(path), kind)


def parse_versioned(path: object, text: bytes, kind: type[Stored]) -> Stored:
    """`kind` has a `format_version` field, whose default is the newest that can be read."""
    try:
        content = json.loads(text)
        version = content.get("format_version") if isinstance(content, dict) else None
        if isinstance(version, int) and version > kind.model_fields["format_version"].default:
            raise unreadable(path, f"format version {version} needs a newer Headsmith")
        return kind.model_validate(content)
    except ValidationError as error:
        raise unreadable(path, f"is damaged: {first_problem(error)}") from None
    except (ValueError, RecursionError) as error:
        raise unreadable(path, f"is damaged: {error}") from None
