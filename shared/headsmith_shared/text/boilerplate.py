"""Removing boilerplate from an article: captions, credits, editors' notes and promotions."""

import re

_NOTE = (
    r"editor(?:s|['’]s|s['’])? notes?|notes? to editors|eds?\.? note|eds|editorial note"
    r"|toimituksen huomautus|anmerkung der redaktion|примечание редакции|от редакции"
    r"|nota de la redacción|note de la rédaction"
)
_CAPTION = (
    r"(?:file )?photo(?:graph)?s?(?: credit| caption)?|(?:image|media|picture) (?:caption|credit)"
    r"|caption|foto|kuva(?:teksti)?|фото"
)
# These labels can also open a sentence, so they match only when a few words of credit follow.
_SHORT_CREDIT = r"(?i:image|picture|bilde?): ?\S+(?: \S+){0,2}"
_AGENCY_CREDIT = r"\((?:AP Photo|Photo by|Photo:|Image:|REUTERS/)[^()]{0,120}\)\.?$"

_LABELLED = re.compile(rf"[(\[*]*(?:(?:{_CAPTION}) ?:|(?:{_NOTE}) ?(?::|[-–—] ))", re.IGNORECASE)
# As AP and the BBC open their captions, and as links to other stories open.
_OPENING = re.compile(
    r"FILE ?[-–—] |In this (?=.{0,30}(?:\d{4}|file|undated)).{0,45}\b(?:photo|image)"
    r"(?:,| (?:provided|released|taken|made|from)\b)"
    r"|Image (?:copyright|caption|source) [^a-z]|Media (?:playback is unsupported|caption) "
    r"|\(? ?(?:READ(?: MORE| ALSO)?|RELATED|SEE ALSO|WATCH|PHOTOS|Read more|Related|See also): "
)
_CREDITED = re.compile(_AGENCY_CREDIT)
# Lines that feeds add at the end. WordPress's would give away the headline.
_TRAILER = r"(?:Continue reading|Read more)\W*|The post .+ appeared first on .+"
_PROMOTION = (
    r"(?i:advertisement|story continue[sd] below):?|Follow .{1,60} on Twitter\b.{0,40}"
    r"|(?i:(?:click here|sign up|subscribe) (?:for|to) (?:get )?(?:our|.{0,40}newsletter)).{0,80}"
)
_EMBED = r"https?://[!-~]+"  # On a line of its own, WordPress shows the video or post there.
_WHOLE_LINE = re.compile(f"{_SHORT_CREDIT}|{_TRAILER}|{_PROMOTION}|{_EMBED}")
_NOTE_IN_BRACKETS = re.compile(
    rf"[(\[](?:{_NOTE}|related) ?:[^()\[\]]{{0,600}}[)\]]", re.IGNORECASE
)
# A longer line probably runs on into the story, so it is kept even if it starts as boilerplate.
_MAX_LINE_CHARACTERS = 600


def strip_boilerplate(text: str) -> str:
    lines = _NOTE_IN_BRACKETS.sub("", text).split("\n")
    kept = "\n".join(line for line in lines if not _is_boilerplate(line))
    # In a text that has lost its line breaks, the story follows its caption on the same line.
    return text if not kept.strip() and _OPENING.match(text) else kept


def _is_boilerplate(line: str) -> bool:
    if len(line) > _MAX_LINE_CHARACTERS:
        return False
    credited = ")" in line[-2:] and _CREDITED.search(line)
    is_labelled = _LABELLED.match(line) or _OPENING.match(line)
    return bool(credited or is_labelled or _WHOLE_LINE.fullmatch(line))
