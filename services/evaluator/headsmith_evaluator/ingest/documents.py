"""Events in a JSON document, as a request's body or a file holds them."""

import json
from contextlib import suppress

from headsmith.v1.evaluator_pb2 import RecordRequest
from headsmith_shared.rpc.json_input import from_content


def split_document(text: str) -> list[bytes] | None:
    """Split a JSON document into the payloads of its events, or return None if it is invalid.

    The document may be one event, a list of events, or a `RecordRequest`.
    """
    with suppress(ValueError, RecursionError):
        content = json.loads(text)
        others: list[bytes] = []
        if isinstance(content, dict) and content and content.keys() <= {"events", "payloads"}:
            request = from_content({"payloads": content.get("payloads")}, RecordRequest)
            content, others = content.get("events") or [], list(request.payloads)
        events = content if isinstance(content, list) else [content]
        return [
            json.dumps(each, ensure_ascii=False).encode(errors="backslashreplace")
            for each in events
        ] + others
    return None
