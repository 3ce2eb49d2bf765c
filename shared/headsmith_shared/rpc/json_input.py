"""Reading a message from the JSON that a CMS really sends, and saying what is wrong with it."""

import json
from contextlib import suppress
from datetime import datetime
from typing import Any, TypeVar

from google.protobuf import json_format, message_factory
from google.protobuf.descriptor import FieldDescriptor as Field
from google.protobuf.message import Message

from headsmith_shared.errors import shorten

_EXPECTED = {
    Field.TYPE_STRING: "text in valid Unicode",
    Field.TYPE_BYTES: "text in base64",
    Field.TYPE_BOOL: "true or false",
    Field.TYPE_DOUBLE: "a number",
    Field.TYPE_INT32: "a whole number of 32 bits",
    Field.TYPE_INT64: "a whole number of 64 bits",
    Field.TYPE_UINT32: "a whole number from 0 to 4,294,967,295",
    Field.TYPE_MESSAGE: 'a time with its zone, such as "2026-01-31T12:00:00Z"',
}

Parsed = TypeVar("Parsed", bound=Message)


class BadJson(ValueError):
    """Raised with a short cause that names the field."""


def from_json(text: bytes, kind: type[Parsed]) -> Parsed:
    try:
        content = json.loads(text)
    except json.JSONDecodeError as error:
        raise BadJson(f"its syntax fails at line {error.lineno}, column {error.colno}") from None
    except UnicodeError:
        raise BadJson("it is not in UTF-8") from None
    except (RecursionError, ValueError):
        raise BadJson("it is nested too deeply, or has too long a number") from None
    return from_content(content, kind)


def from_content(content: object, kind: type[Parsed]) -> Parsed:
    """As proto JSON, but an id may be a number, and an empty object may be PHP's `[]`."""
    fields = _fields(content, kind.DESCRIPTOR, "", check_values=False)
    try:
        return json_format.ParseDict(fields, kind())
    except Exception:  # protobuf raises many kinds, even SystemError, and in Python's words.
        _fields(content, kind.DESCRIPTOR, "", check_values=True)
        raise BadJson("it sets fields that exclude each other") from None


def _fields(content: object, message: Any, path: str, check_values: bool) -> dict[str, Any]:
    if content == []:
        return {}
    if not isinstance(content, dict):
        raise BadJson(f"{path or 'it'} must be an object")
    fields = {}
    for key, value in content.items():
        field = message.fields_by_name.get(key := _quotable(key))
        if not (field := field or message.fields_by_camelcase_name.get(key)):
            known = ", ".join(message.fields_by_name) or "none"
            raise BadJson(f'{path or "it"} has no field "{shorten(key, 40)}". Its fields: {known}')
        place = f"{path}.{field.name}" if path else field.name
        if field.name in fields:
            raise BadJson(f"{place} is given twice")
        if value is None:
            continue
        if not field.is_repeated:
            fields[field.name] = _value(value, field, place, check_values)
        elif isinstance(value, list):
            fields[field.name] = [_value(each, field, place, check_values) for each in value]
        else:
            raise BadJson(f"{place} must be a list")
    return fields


def _value(value: object, field: Any, place: str, check_values: bool) -> object:
    if field.message_type and field.message_type.name != "Timestamp":
        return _fields(value, field.message_type, place, check_values)
    if field.message_type and isinstance(value, str) and value[10:11] == " ":
        with suppress(ValueError):  # As databases and pandas write a time.
            value = datetime.fromisoformat(value).isoformat()
    is_id = field.name.rpartition("_")[2] in ("id", "ids")
    if is_id and type(value) is float and value.is_integer() and abs(value) < 2**53:
        value = int(value)  # As pandas writes a column of ids that has a gap.
    if is_id and type(value) is int:
        return str(value)
    if check_values:
        holder = message_factory.GetMessageClass(field.containing_type)()
        try:
            json_format.ParseDict({field.name: [value] if field.is_repeated else value}, holder)
        except Exception:
            names = field.enum_type and f"one of {', '.join(field.enum_type.values_by_name)}"
            verb = "hold only" if field.is_repeated else "be"
            raise BadJson(f"{place} must {verb} {names or _EXPECTED[field.type]}") from None
    return value


def _quotable(key: str) -> str:
    """Without the lone surrogates that JSON allows and UTF-8 does not."""
    return key if key.isascii() else key.encode(errors="replace").decode()
