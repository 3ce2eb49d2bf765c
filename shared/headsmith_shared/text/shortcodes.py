"""WordPress shortcodes and the like. An editor's brackets, as in "[sic]", are not among them."""

import re

_CODE = re.compile(r"\[(/?)([a-z][a-z0-9_-]{0,40})((?:[\s=][^\[\]]{0,2000})?/?)\]", re.IGNORECASE)
# What these enclose is a caption or an address, not the story.
_MEDIA = frozenset("audio caption embed gallery playlist video vimeo wp_caption youtube".split())
_WITH_ATTRIBUTE = re.compile(r"""=["'“”\w]|https?://|/$""")


def strip_shortcodes(text: str) -> str:
    codes = list(_CODE.finditer(text)) if "[" in text else []
    last_closing = {code[2].lower(): code.start() for code in codes if code[1]}
    kept, position, inside = [], 0, None
    for code in codes:
        closes, name = bool(code[1]), code[2].lower()
        if inside:
            if closes and name == inside:
                position, inside = code.end(), None
            continue
        encloses = not closes and last_closing.get(name, -1) > code.start()
        stands_alone = _WITH_ATTRIBUTE.search(code[3]) or code[0] in ("[gallery]", "[playlist]")
        if closes or encloses or stands_alone:
            kept.append(text[position : code.start()])
            position = code.end()
            inside = name if encloses and name in _MEDIA and "/" not in code[3][-1:] else None
    return "".join(kept) + text[position:]
