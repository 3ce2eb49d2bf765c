"""Bringing a headline's case, quotation marks and final punctuation into line with a style."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import regex

from headsmith_generator.analysis.article_index import ArticleIndex, opens_clause
from headsmith_generator.analysis.headline_match import HeadlineMatch
from headsmith_generator.analysis.phrases import Phrases
from headsmith_generator.style.cleanup import FULL_STOP
from headsmith_generator.style.house import Style
from headsmith_generator.style.quote_marks import marks_for
from headsmith_generator.style.sentence_case import in_sentence_case
from headsmith_shared.text.lexicon import Language
from headsmith_shared.text.word_spans import QUOTE, Word

_APOSTROPHE = regex.compile(
    r"(?<=\p{L})['’](?=\p{L})|(?<=s)['’](?= )|['‘’](?=n['’] )|(?<= ['‘’]n)['’]"
)
# As in "5m" and "Amazon.com".
_IS_JOINED = regex.compile(r"(?:\d|\p{L}\.)$")
_ELISION = regex.compile(r"""(?<=\p{L})['’](?=[\p{L}\d"«“])""")
_PART = regex.compile(r"[^'’]+")
_FINAL_MARKS = regex.compile(r"[!?]+$")
_ENDS_A_SENTENCE = regex.compile(r"""[.!?…。]["'’”»]?$""")


class Edit(NamedTuple):
    """A replacement for a span of a headline, with the reason to show an editor."""

    start: int
    end: int
    text: str
    reason: str


def uniform_style(style: Style, headlines: list[str], article: ArticleIndex) -> Style:
    """The style, with whatever it leaves open settled by what most of these headlines do.

    A set then looks as if one desk wrote it, and a model that has learned a case keeps it.
    A language that has one way to write headlines gets that instead, whatever the model wrote.
    """
    settled = {}
    if article.language.has_headline_style:
        if style.case == "any":
            settled["case"] = "sentence"
        if style.quotes == "any":
            settled["quotes"] = marks_for(article)
        return style.model_copy(update=settled)
    if style.case == "any" and article.language.minor_words:  # Only then is there a title case.
        titled = sum(HeadlineMatch(each, article).is_title_case for each in headlines)
        settled["case"] = "title" if 2 * titled > len(headlines) else "sentence"
    quotes = (quote for each in headlines for quote in QUOTE.finditer(each))
    marks = Counter(quote[0][0] + quote[0][-1] for quote in quotes)
    if style.quotes == "any" and marks:
        settled["quotes"] = marks.most_common(1)[0][0]
    return style.model_copy(update=settled)


def restyle(headline: str, style: Style, article: ArticleIndex, typed: Sequence[range] = ()) -> str:
    for edit in sorted(edits_for(headline, style, article, typed), reverse=True):
        headline = headline[: edit.start] + edit.text + headline[edit.end :]
    return headline


def edits_for(
    headline: str, style: Style, article: ArticleIndex, typed: Sequence[range] = ()
) -> list[Edit]:
    """The edits that bring a headline into the style. No two overlap.

    The quotation marks and apostrophes in the `typed` spans are left as an editor typed them.
    """
    edits: list[Edit] = []
    for edit in (
        *_spellings(headline, style),
        *_quotes(headline, style.quotes, article.language, typed),
        *_ending(headline, style.final_punctuation),
        *_case(headline, style.case, article),
    ):
        if all(edit.end <= other.start or other.end <= edit.start for other in edits):
            edits.append(edit)
    return [edit for edit in edits if edit.text != headline[edit.start : edit.end]]


def _spellings(headline: str, style: Style) -> Iterator[Edit]:
    for start, end, _, spelling in Phrases(tuple(style.spellings)).find_all(headline):
        # "wellbeing" and "de Gaulle" take a capital where any word would. "iPhone" never does.
        is_first = not any(map(str.isalnum, headline[:start]))
        takes_capital = is_first or (style.case == "title" and spelling.islower())
        text = spelling
        if takes_capital and spelling.split()[0].islower():
            text = spelling[0].upper() + spelling[1:]
        yield Edit(start, end, text, f"The house writes “{text}”.")


def _quotes(
    headline: str, marks: str, language: Language, typed: Sequence[range]
) -> Iterator[Edit]:
    if marks == "any":
        return

    def is_typed(*places: int) -> bool:
        return any(place in span for span in typed for place in places)

    for quote in QUOTE.finditer(headline):
        if not is_typed(quote.start(), quote.end() - 1):
            yield from _marks(quote, marks, language)
        if inner_marks := language.quotes.get(marks):
            for inner in QUOTE.finditer(headline, *quote.span("said")):
                if not is_typed(inner.start(), inner.end() - 1):
                    yield from _marks(inner, inner_marks, language)
    apostrophe = "'" if marks.isascii() else "’"
    for found in (_ELISION if language.elisions else _APOSTROPHE).finditer(headline):
        if not is_typed(found.start()):
            yield Edit(*found.span(), apostrophe, f"The house writes apostrophes as {apostrophe}.")


def _marks(quote: regex.Match[str], marks: str, language: Language) -> Iterator[Edit]:
    """The two ends of a quote. In French, the spaces within belong to the marks."""
    reason = f"The house writes quotes as {marks[0]}…{marks[1]}."
    (start, end), said = quote.span("said"), quote["said"]
    space = language.space_in_quotes if marks == "«»" else ""
    if space and said[0] == said[-1] == "\u202f":  # The narrow no-break space is as good.
        space = said[0]
    if language.has_headline_style and not said.isspace():
        start += len(said) - len(said.lstrip())
        end -= len(said) - len(said.rstrip())
    yield Edit(quote.start(), start, marks[0] + space, reason)
    yield Edit(end, quote.end(), space + marks[1], reason)


def _ending(headline: str, wanted: str) -> Iterator[Edit]:
    text = headline.rstrip()
    if wanted in ("none", "no-full-stop") and (stop := FULL_STOP.search(text)):
        yield Edit(*stop.span(), "", "The house ends a headline without a full stop.")
    if wanted == "none" and (marks := _FINAL_MARKS.search(text)):
        yield Edit(*marks.span(), "", "The house ends a headline without punctuation.")
    if wanted == "full-stop" and not _ENDS_A_SENTENCE.search(text):
        yield Edit(len(text), len(text), ".", "The house ends a headline with a full stop.")


def _case(headline: str, case: str, article: ArticleIndex) -> Iterator[Edit]:
    if case == "any":
        return
    if case == "sentence" and article.language.has_headline_style:
        for word, text in in_sentence_case(headline, article):
            reason = f"In the house’s sentence case this is “{text}”."
            # The apostrophe of "aujourd'hui" may have an edit of its own.
            for old, new in zip(_PART.finditer(word.text), _PART.findall(text), strict=True):
                yield Edit(word.start + old.start(), word.start + old.end(), new, reason)
        return
    match = HeadlineMatch(headline, article)
    for at, word in enumerate(match.words):
        if not word.text[0].isalpha() or _IS_JOINED.search(headline, 0, word.start):
            continue
        text = _in_running_text(match, at)
        if text.islower() and "." not in text:
            is_minor = word.key in article.language.minor_words and 0 < at < len(match.words) - 1
            # After a colon or a dash, a sentence-case headline keeps what it has.
            opens = opens_clause(headline, word) and (word.is_capitalised or case == "title")
            # As in "Kim Jong-un".
            is_minor |= (
                at > 0
                and headline[word.start - 1] == "-"
                and match.is_known_name(match.words[at - 1])
                and len(word.key) < 5
            )
            if at == 0 or opens or (case == "title" and not is_minor):
                text = text[0].upper() + text[1:]
        if text != word.text:
            yield Edit(word.start, word.end, text, f"In the house’s {case} case this is “{text}”.")


def _in_running_text(match: HeadlineMatch, at: int) -> str:
    """The word as it would stand within a sentence. The article knows its own names best."""
    word, language = match.words[at], match.language
    if word.text[1:] != word.text[1:].lower() and not match.is_all_caps:  # "NHS", "iPhone".
        return word.text
    if word.key == "i" or (len(word.key) == 1 and word.key not in language.function_words):
        return word.text
    is_telling = not (match.is_all_caps or match.is_title_case or opens_clause(match.text, word))
    if spelling := _beside_its_neighbour(match, at):
        return _cased_like(spelling, word)
    # A stray capital, as in "BA Profits drop", is on a word that the article has in lower case.
    is_ordinary = all(map(str.islower, match.article.spellings(word.key) or ["Unknown"]))
    if is_telling and word.is_capitalised and (language.is_name(word.key) or not is_ordinary):
        return word.text
    if spelling := _in_article(match, at):
        return _cased_like(spelling, word)
    following = match.words[at + 1].key if at + 1 < len(match.words) else ""
    starts_a_name = (
        word.key in language.name_starts
        and following
        and not match.sentences_with[at]
        and language.is_name(following)
    )
    if word.is_capitalised and (
        language.is_name(word.key) or starts_a_name or language.capitalises_nouns
    ):
        return word.text.capitalize()
    return word.text.lower()


def _beside_its_neighbour(match: HeadlineMatch, at: int) -> str | None:
    """As the article writes it next to the same word: "Harbour Bridge", but "the bridge"."""
    keys = match.keys
    found = (
        pair.most_common(1)[0][0].split(" ")[at - first]
        for first in (at - 1, at)
        if 0 <= first < len(keys) - 1
        # "Harbour Bridge to" says nothing of another "bridge to".
        and (first < at or keys[at + 1] not in match.language.function_words)
        and (pair := match.article.spellings(keys[first], keys[first + 1]))
    )
    return min(filter(None, found), default=None)  # A capital sorts first.


def _in_article(match: HeadlineMatch, at: int) -> str | None:
    key = match.words[at].key
    alone = match.article.spellings(key)
    if key in match.language.function_words:  # "May", "Will" or "US" only if it is never "may".
        is_always_a_name = (
            alone
            and len(key) > 1
            and key not in match.language.minor_words
            and not any(map(str.islower, alone))
        )
        return (
            next(iter(alone))
            if alone and is_always_a_name and match.words[at].is_capitalised
            else None
        )
    if not alone:
        return None
    # An ordinary word may have its capital only as a part of some name.
    is_ordinary = not match.language.is_name(key)
    lower = next((each for each in alone if each.islower()), None)
    if (is_ordinary or lower) and not match.article.is_lone_name(key):
        return lower or key
    return alone.most_common(1)[0][0]


def _cased_like(model: str, word: Word) -> str:
    if model.casefold() == word.text.casefold():
        return model
    if model.isupper():
        return word.text.upper()
    return word.text.capitalize() if model[0].isupper() else word.text.lower()
