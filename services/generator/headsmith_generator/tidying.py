"""From what a model wrote to a headline that can be shown."""

import regex

from headsmith_shared.text.words import UNSPACED

_LAST_WORD = regex.compile(rf"(?r)[^\s{UNSPACED}]*$")
_WRAPPED = regex.compile(r"""^(?:"([^"]*)"|“([^“”]*)”|'([^']*)')$""")
_SPACE_BEFORE_MARK = regex.compile(r" (?=[,.](?:\s|$))")
# A mark that touches a word may be part of it: "BBB-", "A*", "–5C", "#MeToo".
_LOOSE_ENDS = regex.compile(r"^(?:[\s,;:|]|[*#>\-–—]+ )+|(?:[\s,;:|(\[“‘—]| [*\-–]+)+$")
_NEVER_CLOSED = regex.compile(r"^['‘“](?=\p{L})(?!.*\S['’”](?!\p{L}))")
# Not an ellipsis, and not the stop of "U.S." or "Inc.".
_FULL_STOP = regex.compile(r"(?<!\.|\.\p{L}|\b(?:Inc|Corp|Co|Ltd|Jr|Sr))[.。]$")
_LOWER_CASE_START = regex.compile(r"^\p{Ll}(?=[\p{Ll}'’]*(?:[\s,:\-]|$))")  # Not "iPhone".


def tidy(text: str, *, finished: bool) -> str:
    """One line with no wrapping quotes, loose punctuation or full stop. It may end up empty."""
    if not finished:  # It was cut off, so its last word or character may be half of one.
        text = _LAST_WORD.sub("", text, count=1)
    text = _SPACE_BEFORE_MARK.sub("", " ".join(text.split()))
    text = _trim(text)
    if wrapped := _WRAPPED.match(text):
        text = "".join(wrapped.groups(""))
    text = _NEVER_CLOSED.sub("", text)
    if text.count('"') == 1 and not regex.search(r'\d"', text):
        text = " ".join(text.replace('"', "").split())
    return _LOWER_CASE_START.sub(lambda letter: letter[0].upper(), _trim(text))


def _trim(text: str) -> str:
    return _FULL_STOP.sub("", _LOOSE_ENDS.sub("", text))
