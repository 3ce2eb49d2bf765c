"""The OpenAPI document of a server's HTTP routes, made from the protos and their comments."""

from collections.abc import Iterator, Sequence
from importlib.resources import files
from typing import Any, NamedTuple

from google.protobuf import descriptor_pb2
from google.protobuf.descriptor_pb2 import FieldDescriptorProto as Field

from headsmith_shared.rpc.wire import NULL_IF_UNSET

Schema = dict[str, Any]

_SCALARS: dict[int, Schema] = {
    Field.TYPE_STRING: {"type": "string"},
    Field.TYPE_BYTES: {"type": "string", "format": "byte"},
    Field.TYPE_BOOL: {"type": "boolean"},
    Field.TYPE_DOUBLE: {"type": "number", "format": "double"},
    Field.TYPE_FLOAT: {"type": "number", "format": "float"},
    Field.TYPE_INT32: {"type": "integer", "format": "int32"},
    Field.TYPE_UINT32: {"type": "integer", "format": "int64", "minimum": 0},
    Field.TYPE_INT64: {"type": "integer", "format": "int64"},
}
_ERROR_INFO = {name: {"type": "string"} for name in ("@type", "reason", "domain")}
_STATUS = {
    "type": "object",
    "description": "A google.rpc.Status. Its one detail has a `reason`, which never changes.",
    "properties": {
        "code": {"type": "integer", "format": "int32"},
        "message": {"type": "string"},
        "details": {"type": "array", "items": {"type": "object", "properties": _ERROR_INFO}},
    },
}


class Route(NamedTuple):
    """An RPC as the HTTP port serves it."""

    verb: str
    path: str
    rpc: str
    scopes: tuple[str, ...]


def openapi_document(routes: Sequence[Route]) -> Schema:
    protos = _Protos()
    paths = {each.path: {each.verb.lower(): protos.operation(each)} for each in routes}
    return {
        "openapi": "3.0.3",  # More generators read it than 3.1.
        "info": {"title": "Headsmith", "version": "v1"},
        "servers": [{"url": "/"}],
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": {"Status": _STATUS, **protos.schemas},
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


class _Protos:
    """The protos' definitions by name. `schemas` collects those that have been referred to."""

    def __init__(self) -> None:
        self.schemas: dict[str, Schema] = {}
        self._types: dict[str, tuple[Any, str, list[str]]] = {}  # With its members' comments.
        self._rpcs: dict[str, tuple[Any, str, str]] = {}  # With its comment and its service.
        # Unlike the generated modules, this file has the comments.
        stored = files("headsmith.v1").joinpath("descriptors.binpb").read_bytes()
        for file in descriptor_pb2.FileDescriptorSet.FromString(stored).file:
            self._add(file)

    def _add(self, file: descriptor_pb2.FileDescriptorProto) -> None:
        # A comment's path has the field numbers of descriptor.proto, in which members are 2.
        places = file.source_code_info.location
        comments = {tuple(each.path): " ".join(each.leading_comments.split()) for each in places}
        lists: list[tuple[int, Any, str]] = [
            (file.MESSAGE_TYPE_FIELD_NUMBER, file.message_type, "field"),
            (file.ENUM_TYPE_FIELD_NUMBER, file.enum_type, "value"),
        ]
        for number, types, members in lists:
            for at, each in enumerate(types):
                own = [comments[number, at, 2, n] for n in range(len(getattr(each, members)))]
                self._types[each.name] = each, comments[number, at], own
        for at, service in enumerate(file.service):
            for n, rpc in enumerate(service.method):
                comment = comments[file.SERVICE_FIELD_NUMBER, at, 2, n]
                self._rpcs[rpc.name] = rpc, comment, service.name.removesuffix("Service")

    def operation(self, route: Route) -> Schema:
        rpc, comment, service = self._rpcs[route.rpc]
        operation: Schema = {
            "operationId": rpc.name,
            "tags": [service],
            "description": f"{comment} A token needs the scope {' or '.join(route.scopes)}.",
            "responses": {
                "200": {"description": "The answer.", **_json(self._ref(rpc.output_type))},
                "default": {"description": "An error.", **_json(_ref_to("Status"))},
            },
        }
        if route.verb == "GET":
            return operation | {"parameters": list(self._parameters(rpc.input_type))}
        return operation | {"requestBody": {"required": True, **_json(self._ref(rpc.input_type))}}

    def _parameters(self, type_name: str) -> Iterator[Schema]:
        message, _, comments = self._types[_short(type_name)]
        for field, comment in zip(message.field, comments, strict=True):
            if field.type == Field.TYPE_MESSAGE:
                yield from self._parameters(field.type_name)
            else:
                about = {"description": comment, "required": "Required." in comment}
                yield {"name": field.name, "in": "query", "schema": _SCALARS[field.type], **about}

    def _ref(self, type_name: str) -> Schema:
        if (name := _short(type_name)) not in self.schemas:
            self.schemas[name] = {}  # A message may contain itself.
            self.schemas[name] = self._schema(*self._types[name])
        return _ref_to(name)

    def _schema(self, definition: Any, about: str, comments: list[str]) -> Schema:
        if isinstance(definition, descriptor_pb2.EnumDescriptorProto):
            names = [each.name for each in definition.value]
            lines = (f"- {name}: {text}" for name, text in zip(names, comments, strict=True))
            return {"type": "string", "enum": names, "description": "\n".join((about, "", *lines))}
        properties = {}
        for field, comment in zip(definition.field, comments, strict=True):
            schema = self._field(field, definition)
            schema = {"allOf": [schema]} if "$ref" in schema else schema  # A $ref has no siblings.
            nullable = {"nullable": True} if field.name in NULL_IF_UNSET else {}
            properties[field.name] = {**schema, **nullable, "description": comment}
        return {"type": "object", "description": about, "properties": properties}

    def _field(self, field: Field, holder: descriptor_pb2.DescriptorProto) -> Schema:
        for entry in holder.nested_type:  # Only a map's entry is nested.
            if entry.name == _short(field.type_name):
                return {"type": "object", "additionalProperties": _SCALARS[entry.field[1].type]}
        if field.type_name == ".google.protobuf.Timestamp":
            schema: Schema = {"type": "string", "format": "date-time"}
        else:
            schema = _SCALARS.get(field.type) or self._ref(field.type_name)
        return {"type": "array", "items": schema} if field.label == field.LABEL_REPEATED else schema


def _short(type_name: str) -> str:
    return type_name.rpartition(".")[2]


def _ref_to(name: str) -> Schema:
    return {"$ref": f"#/components/schemas/{name}"}


def _json(schema: Schema) -> Schema:
    return {"content": {"application/json": {"schema": schema}}}
