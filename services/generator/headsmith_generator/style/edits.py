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
from headsmith_generator.style.running_text import in_running_text
from headsmith_generator.style.sentence_case import in_sentence_case
from headsmith_shared.text.lexicon import Language
from headsmith_shared.text.word_spans import QUOTE

_APOSTROPHE = regex.compile(
    r"""(?x) (?<=\p{L})['’](?=\p{L}) | (?<=s)['’](?=\x20)
    | ['‘’](?=n['’]\x20) | (?<=\x20['‘’]n)['’]                        # rock 'n' roll
    | (?<![\p{L}\p{N}]) ['‘’] (?= \d0s\b | (?:\d\d|(?i:em|til))\b [^'’]* $ )  # '90s, class of '92
    """
)
# As in "5m" and "Amazon.com".
_IS_JOINED = regex.compile(r"(?:\d|\p{L}\.)$")
_ELISION = regex.compile(r"""(?<=\p{L})['’](?=[\p{L}\d"«“])""")
_LONGEST_SYLLABLE = 4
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
        *_spellings(headline, style, article.language),
        *_quotes(headline, style.quotes, article.language, typed),
        *_ending(headline, style.final_punctuation),
        *_case(headline, style.case, article),
    ):
        if all(edit.end <= other.start or other.end <= edit.start for other in edits):
            edits.append(edit)
    return [edit for edit in edits if edit.text != headline[edit.start : edit.end]]


def _spellings(headline: str, style: Style, language: Language) -> Iterator[Edit]:
    for start, end, _, spelling in Phrases(tuple(style.spellings)).find_all(headline):
        # "wellbeing" and "de Gaulle" take a capital where any word would. "iPhone" never does.
        is_first = not any(map(str.isalnum, headline[:start]))
        takes_capital = is_first or (style.case == "title" and spelling.islower())
        text = spelling
        if takes_capital and spelling.split()[0].islower():
            text = language.with_capital(spelling)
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
        text = in_running_text(match, at)
        if text.islower() and "." not in text and _takes_a_capital(match, at, case):
            text = article.language.with_capital(text)
        if text != word.text:
            yield Edit(word.start, word.end, text, f"In the house’s {case} case this is “{text}”.")


def _takes_a_capital(match: HeadlineMatch, at: int, case: str) -> bool:
    word, language = match.words[at], match.language
    if at == 0:
        return True
    if opens_clause(match.text, word):
        # After a colon or a dash, a sentence-case headline keeps what it has.
        return word.is_capitalised or case == "title"
    if case != "title" or _ends_a_given_name(match, at):
        return False
    if word.key not in language.minor_words or at == len(match.words) - 1:
        return True
    return f"{language.lemma(match.keys[at - 1])} {word.key}" in language.phrasal_verbs


def _ends_a_given_name(match: HeadlineMatch, at: int) -> bool:
    """As in "Kim Jong-un" and "Ban Ki-moon", but not in "Leeds-made" or "UK-wide"."""
    word, language = match.words[at], match.language
    if match.text[word.start - 1] != "-" or not match.is_known_name(match.words[at - 1]):
        return False
    if len(word.key) > _LONGEST_SYLLABLE or language.is_participle(word.key):
        return False
    return len(word.key) < 3 or (at > 1 and match.is_known_name(match.words[at - 2]))
