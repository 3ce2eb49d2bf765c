"""What a headline leads on, going by its words and by where the article has them."""

from typing import Literal

from headsmith_generator.analysis.headline_match import HeadlineMatch
from headsmith_shared.text.word_spans import QUOTE

Angle = Literal["news", "detail", "quote", "consequence"]

_OPENING_SENTENCES = 3
_LEADING_WORDS = 5
_MOSTLY = 0.6
_SHORTEST_QUOTE = 3  # Words. Fewer are more often a term than what someone said.


def angle_of(match: HeadlineMatch) -> Angle:
    language = match.language
    quotes = [each["said"].split() for each in QUOTE.finditer(match.text)]
    words = {*match.keys, *map(language.lemma, match.keys)}
    if words & language.speaking or any(len(each) >= _SHORTEST_QUOTE for each in quotes):
        return "quote"
    if _leads_on_the_opening(match):
        return "news"
    if words & language.ensuing:
        return "consequence"
    return "detail"


def _leads_on_the_opening(match: HeadlineMatch) -> bool:
    """Of its first words that the article has, whether most are from the article's opening."""
    firsts = [
        min(sentences)
        for key, sentences in zip(match.keys, match.sentences_with, strict=True)
        if sentences and match.language.is_content(key)
    ][:_LEADING_WORDS]
    return sum(at < _OPENING_SENTENCES for at in firsts) > _MOSTLY * len(firsts) or not firsts
