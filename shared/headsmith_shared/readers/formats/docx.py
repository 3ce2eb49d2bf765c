"""A Word document, which is one article. Tracked changes are accepted, and comments left out."""

import re
from typing import IO

from headsmith_shared.errors import shorten
from headsmith_shared.readers.entries import Fields, Unreadable
from headsmith_shared.readers.formats import plain_text
from headsmith_shared.text.markup import strip_markup

MAIN_PART = re.compile(r"word/document\d*\.xml")
NOT_PARSED = ("word/media/", "word/embeddings/", "word/fonts/")
_STYLES = """
p.Title => h1:fresh
p[style-name='Title'] => h1:fresh
p[style-name='Headline'] => h1:fresh
p[style-name='Subtitle'] => summary:fresh
p[style-name='Standfirst'] => summary:fresh
p[style-name='Caption'] => !
"""


def fields(file: IO[bytes]) -> Fields:
    import mammoth  # It takes a while to import.

    options = {"style_map": _STYLES, "include_embedded_style_map": False}
    try:
        html = mammoth.convert_to_html(file, convert_image=lambda _: [], **options).value
    except Exception as error:  # It can raise any error for a damaged file.
        raise Unreadable(f"the Word document is damaged ({shorten(error, 100)})") from None
    html = re.split(r'<ol><li id="(?:foot|end)note-', html)[0]
    # A slug or a byline may stand above the title, but a heading further down is no title.
    if not (top := re.match(r"((?:<p>.{0,150}?</p>){0,3}?)<h1>(.*?)</h1>", html)):
        return plain_text.fields(re.sub(r"\n{3,}", "\n\n", strip_markup(html)))
    lead = re.match(r"(?:<summary>.*?</summary>)*", rest := html[top.end() :])
    assert lead
    return {"title": top[2], "lead": lead[0], "body": top[1] + rest[lead.end() :]}
