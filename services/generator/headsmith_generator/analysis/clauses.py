"""How a headline's words hang together, as far as that can be told without parsing it."""

from itertools import pairwise

from headsmith_generator.analysis.headline_match import HeadlineMatch

_MOST_SENTENCES = 20
_MOST_WORDS = 200  # Of a sentence.
_REACH = 2  # Neighbours may stand this many telling words apart in the article.


def leaps_in(match: HeadlineMatch) -> int:
    """How many neighbouring words of the headline are never close, and in order, in the article.

    Most false headlines are true words wrongly joined. "The court sentenced five people to death"
    has every word of "Court sentenced to death", but only by a leap.
    """
    found = [
        at
        for at, word in enumerate(match.words)
        if match.sentences_with[at] and match.language.weight(word.key)
    ]
    return sum(not _are_adjacent(match, one, other) for one, other in pairwise(found))


def _are_adjacent(match: HeadlineMatch, one: int, other: int) -> bool:
    article, reach = match.article, _REACH + other - one - 1
    wanted = [article.inflections(match.keys[at]) for at in (one, other)]
    for sentence in sorted(match.sentences_with[one] & match.sentences_with[other])[
        :_MOST_SENTENCES
    ]:
        keys = list(filter(match.language.weight, article.keys[sentence][:_MOST_WORDS]))
        firsts, seconds = ([i for i, key in enumerate(keys) if key in each] for each in wanted)
        # One that is there under another name cannot be placed.
        if not (firsts and seconds) or any(0 < b - a <= reach for a in firsts for b in seconds):
            return True
    return False


def lacks_verb(match: HeadlineMatch) -> bool:
    """Whether the headline seems to have no verb, like "Election results". English only."""
    language = match.language
    if not language.auxiliaries:
        return False
    return not any(
        word.key in language.auxiliaries or (at and _is_verb(match, at))
        for at, word in enumerate(match.words)
    )


def _is_verb(match: HeadlineMatch, at: int) -> bool:
    """Many nouns can be verbs, so the article's use of the word decides, if it has the word."""
    word, language, article = match.words[at], match.language, match.article
    if not language.can_be_verb(word.key) or (word.is_capitalised and not match.is_title_case):
        return False
    if match.words[at - 1].key in language.minor_words:  # A noun follows "the" or "of".
        return False
    subject = match.words[at - 1]
    follows_a_name = match.text[subject.end : word.start] == " " and match.is_known_name(subject)
    if not match.sentences_with[at] or (
        follows_a_name and word.key.endswith("s") and word != match.words[-1]
    ):
        return True
    inflections = article.inflections(word.key)
    uses = (
        (before, key)
        for sentence in sorted(match.sentences_with[at])[:_MOST_SENTENCES]
        for before, key in pairwise(article.keys[sentence])
        if key in inflections
    )
    return any(
        language.is_participle(key) or before in language.auxiliaries for before, key in uses
    )
