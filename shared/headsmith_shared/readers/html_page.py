"""A saved web page: the story, without the site around it."""

import re
from collections.abc import Iterator

from headsmith_shared.readers.entries import Entry, Found, Unreadable
from headsmith_shared.readers.source import Source
from headsmith_shared.text.article import Article
from headsmith_shared.text.words import fold


def recognises(source: Source) -> bool:
    """A mere fragment of HTML is all story, and is read as text."""
    opening = source.opening
    return opening.startswith("<") and bool(re.search(r"(?i)<(html|head|body)[\s>]", opening))


def read(source: Source) -> Iterator[Entry]:
    import trafilatura  # It takes half a second to import.

    page = re.sub(r"^\s*<\?xml[^>]*>", "", source.whole_text())
    story = trafilatura.extract(page, include_comments=False, include_tables=False)
    if not story:
        raise Unreadable("found no article text in this page")
    title = trafilatura.extract_metadata(page, extensive=False).title or ""
    paragraphs = story.split("\n")
    if len(paragraphs) > 1 and fold(paragraphs[0]) == fold(title):
        del paragraphs[0]
    yield Found(source.name, Article(title=title, body="\n\n".join(paragraphs)))
