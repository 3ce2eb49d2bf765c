"""The story's text among a page builder's fields, most of which are settings."""

import json
import re
from contextlib import suppress

_NOT_THE_STORY = re.compile(
    r"(?i)^_(?!elementor_data)|caption|credit|(?<![a-z])(alt|bio|cta|css|seo|notes?)(?![a-z])"
    r"|description|excerpt|summary|teaser|social|twitter|facebook|rank_math|button|disclaimer"
    r"|internal|memo(?![a-z])|^(phone|tablet)$"
)
# Paragraphs of HTML, or a sentence of five words or more. PHP's serialised arrays are neither.
_PROSE = re.compile(
    r"(?s)(?![aOs]:\d+:)(?:.*?(?:<p[\s>]|<li[\s>]|。)|(?:\S+\s+){4}.*?[.!?…][\"'’”»)]*(?:\s|<|$))"
)


def prose_in(fields: object) -> str:
    """The paragraphs in these fields, in order. A field may be JSON that has more of them."""
    if isinstance(fields, str) and fields.startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return prose_in(json.loads(fields))
    if isinstance(fields, dict):
        fields = [value for key, value in fields.items() if not _NOT_THE_STORY.search(key)]
    if isinstance(fields, list):
        return "\n\n".join(filter(None, map(prose_in, fields)))
    return fields if isinstance(fields, str) and _PROSE.match(fields) else ""
