"""What a taste can be about. Each feature is scaled so that a difference of 1 is easy to notice.

None of them measures how sensational or how certain a headline is, so no taste can ask for that.
"""

from itertools import pairwise

from headsmith_generator.analysis.article_index import ArticleIndex, opens_clause
from headsmith_generator.analysis.headline_match import HeadlineMatch
from headsmith_generator.angles import angle_of
from headsmith_generator.ranking import Candidate, Reranker
from headsmith_shared.text.lexicon import Language
from headsmith_shared.text.word_spans import QUOTE, words_in

_USUAL_WORDS, _MOST_WORDS = 9, 21
_SENTENCES_SEARCHED = 20  # For the signs that a name is a person's.
# These say whose claim something is. A brand may learn to want them more, but never less.
CAUTIOUS = ("attributes", "says")
# How a verdict names a liking for a feature, and a dislike of it.
WORDING = {
    "length": ("longer headlines", "shorter headlines"),
    "long_words": ("long words", "short words"),
    "small_words": ("full phrasing", "clipped phrasing"),
    "colon": ("a colon", "no colon"),
    "clauses": ("a second clause", "one clause"),
    "question": ("a question", "no question"),
    "quote": ("a quote", "no quote"),
    "figure": ("a figure", "no figure"),
    "says": ("what someone says", "what happened over what was said"),
    "names": ("more names", "fewer names"),
    "opens_on_a_name": ("a name first", "no name first"),
    "person": ("a person's name", "no person's name"),
    "copied": ("the article's own wording", "fresh wording"),
    "lead": ("the first sentence's news", "news from further down"),
    "specific": ("specific words", "general words"),
}


def manner_of(headline: str, language: Language) -> dict[str, float]:
    """What the words alone tell, so that it is known of a desk's own headlines too."""
    words = words_in(headline)
    keys = [each.key for each in words]
    length = (min(len(words), _MOST_WORDS) - _USUAL_WORDS) / 4
    return {
        "length": length,
        "unusual_length": length**2 / 2,
        "long_words": sum(map(len, keys)) / max(1, len(keys)) / 2,
        "small_words": 5
        * sum(each in language.function_words for each in keys)
        / max(1, len(keys)),
        "colon": ": " in headline,
        "clauses": ", " in headline or "; " in headline,
        "question": "?" in headline,
        "quote": bool(QUOTE.search(headline)),
        "figure": any(each.is_figure for each in words),
        "says": not language.speaking.isdisjoint(map(language.lemma, keys)),
        "attributes": any(each.startswith(language.attributing) for each in keys),
    }


def substance_of(candidate: Candidate, reranker: Reranker, main_writer: str) -> dict[str, float]:
    """What only the article and the writer can tell. It is stored with each generation."""
    match, ranked = candidate.findings.match, reranker.features(candidate)
    article, angle = match.article, angle_of(match)
    names = [e.key for e in match.words if e.is_capitalised and match.is_known_name(e)]
    return {
        "names": min(len(names), 6) / 2,
        "opens_on_a_name": match.keys[:1] == names[:1],
        "person": any(_is_a_person(each, article) for each in names),
        "copied": 2 * _share_copied(match),
        "lead": 2 * ranked["lead"],
        "topical": 2 * ranked["topical"],
        "specific": 2 * ranked["specific"],
        "consensus": 5 * ranked["consensus"],
        "second_writer": candidate.draft.writer != main_writer,
        "angle_detail": angle == "detail",
        "angle_quote": angle == "quote",
        "angle_consequence": angle == "consequence",
    }


def _share_copied(match: HeadlineMatch) -> float:
    """Of its pairs of neighbouring words, those that the article has too."""
    pairs = list(pairwise(match.keys))
    return sum(match.article.has_pair(*each) for each in pairs) / max(1, len(pairs))


def _is_a_person(key: str, article: ArticleIndex) -> bool:
    """Whether the article has the name after a title or a first name, and never after "the"."""
    language, is_a_surname = article.language, False
    for at in sorted(article.capitalised.get(key, ()))[:_SENTENCES_SEARCHED]:
        for before, word in pairwise(article.words[at]):
            if word.key != key or word.is_acronym:
                continue
            if before.key in language.articles:
                return False
            if before.key in language.titles:
                return True
            is_adjacent = article.sentences[at][before.end : word.start] == " "
            is_a_name = language.is_name(before.key) or (
                not opens_clause(article.sentences[at], before) and language.is_name(key)
            )
            is_a_surname |= is_adjacent and before.is_capitalised and is_a_name
    return is_a_surname
