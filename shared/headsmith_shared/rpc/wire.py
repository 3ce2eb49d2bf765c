"""How errors and messages look on the wire, for servers and clients alike."""

import ipaddress
import json
from typing import Any

from google.protobuf import json_format
from google.protobuf.message import Message
from google.rpc import code_pb2, error_details_pb2, status_pb2

from headsmith_shared.errors import HeadsmithError

ERROR_DOMAIN = "headsmith"
STATUS_DETAILS_KEY = "grpc-status-details-bin"
_ONLY_IF_RAW = ("prompt_ids", "token_ids")
NULL_IF_UNSET = ("winner", "winner_arm_id")


def to_status(error: HeadsmithError) -> status_pb2.Status:
    status = status_pb2.Status(code=code_pb2.Code.Value(error.code), message=error.message)
    status.details.add().Pack(error_details_pb2.ErrorInfo(reason=error.reason, domain=ERROR_DOMAIN))
    return status


def reason_of(serialised_status: bytes) -> str | None:
    info = error_details_pb2.ErrorInfo()
    details = status_pb2.Status.FromString(serialised_status).details
    return info.reason if any(detail.Unpack(info) for detail in details) else None


def to_json(message: Message) -> str:
    """One line of proto JSON, with the .proto's field names and with zero values spelled out."""
    content = json_format.MessageToDict(
        message, preserving_proto_field_name=True, always_print_fields_with_no_presence=True
    )
    return json.dumps(_plainer(content, message.DESCRIPTOR), ensure_ascii=False)


def _plainer(content: Any, message: Any) -> Any:
    """Counts as numbers, and a missing winner as null. Proto JSON parsers accept both."""
    if not isinstance(content, dict) or message.full_name.startswith("google."):
        return content
    for field in message.fields:
        name, value = field.name, content.get(field.name)
        if name in _ONLY_IF_RAW and not value:
            del content[name]
        elif name in NULL_IF_UNSET:
            content[name] = value
        elif field.type == field.TYPE_INT64 and isinstance(value, str):
            content[name] = int(value)
        elif field.message_type and not field.message_type.GetOptions().map_entry:
            for item in (value or []) if field.is_repeated else [value]:
                _plainer(item, field.message_type)
    return content


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def join_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
