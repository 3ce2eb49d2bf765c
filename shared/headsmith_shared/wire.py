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
    return json.dumps(_without_empty_ids(content), ensure_ascii=False)


def _without_empty_ids(value: Any) -> Any:
    """Token ids are only for raw requests. Elsewhere their empty lists are noise."""
    if isinstance(value, list):
        return [_without_empty_ids(item) for item in value]
    if isinstance(value, dict):
        return {
            name: _without_empty_ids(item)
            for name, item in value.items()
            if item or name not in ("prompt_ids", "token_ids")
        }
    return value


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def join_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
