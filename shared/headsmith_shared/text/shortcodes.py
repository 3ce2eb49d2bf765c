"""Removing WordPress shortcodes and template tags, but not an editor's brackets such as "[sic]"."""

import re

_CODE = re.compile(r"\[(/?)([a-z][a-z0-9_-]{0,40})((?:[\s=][^\[\]]{0,2000})?/?)\]", re.IGNORECASE)
# These shortcodes enclose a caption or a URL, which is removed with them.
_MEDIA = frozenset(
    "audio caption embed gallery playlist vc_raw_html video vimeo wp_caption youtube".split()
)
# A page builder's module of text is a paragraph.
_END_OF_MODULE = re.compile(r"\[/(?:et_pb|vc_column|fusion)_text\]")
_ATTRIBUTES = re.compile(r"""\s+[\w-]{2,}=["'“”\w]|\s*/$""")
# The template tags of Hugo and Jekyll.
_TEMPLATE_TAG = re.compile(r"\{\{[<%][^{}]{0,2000}[>%]\}\}|\{%[^{}]{0,2000}%\}")


def strip_shortcodes(text: str) -> str:
    text = _END_OF_MODULE.sub("\\g<0>\n\n", text)
    cuts: list[tuple[int, int]] = []
    latest: dict[str, re.Match[str]] = {}  # A closing code belongs to the nearest opening one.
    for code in _CODE.finditer(text):
        name = code[2].lower()
        if code[1]:
            cuts.append(code.span())
            if opening := latest.pop(name, None):
                cuts.append((opening.start(), code.end()) if name in _MEDIA else opening.span())
            continue
        latest[name] = code
        is_media = name in _MEDIA and ("://" in code[3] or code[0] in ("[gallery]", "[playlist]"))
        if is_media or _ATTRIBUTES.match(code[3]):
            cuts.append(code.span())

    kept, position = [], 0
    for start, end in sorted(cuts):
        kept.append(text[position:start])
        position = max(position, end)
    return "".join(kept) + text[position:]


def strip_template_tags(text: str) -> str:
    return _TEMPLATE_TAG.sub("", text)
