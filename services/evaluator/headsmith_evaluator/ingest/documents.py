"""Events in a JSON document, as a request's body or a file holds them."""

import json
from contextlib import suppress


def split_document(text: str) -> list[bytes] | None:
    """Split a JSON document into the payloads of its events, or return None if it is invalid.

    The document may be one event, a list of events, or {"events": [...]}.
    """
    with suppress(ValueError, RecursionError):
        content = json.loads(text)
        if isinstance(content, dict) and content.keys() == {"events"}:
            content = content["events"]
        events = content if isinstance(content, list) else [content]
        return [
            json.dumps(each, ensure_ascii=False).encode(errors="backslashreplace")
            for each in events
        ]
    return None
