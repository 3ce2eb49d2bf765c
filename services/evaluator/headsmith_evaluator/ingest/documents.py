"""Events in a JSON document, as a request's body or a file holds them."""

import json
from contextlib import suppress


def split_document(text: str) -> list[bytes] | None:
    """An event, a list of events or {"events": [...]}. None if the text is not one document."""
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
