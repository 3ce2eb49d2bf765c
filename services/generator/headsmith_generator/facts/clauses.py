"""How a headline's words hang together, as far as that can be told without parsing it."""

from itertools import pairwise

from headsmith_generator.facts.matching import Match

_MOST_SENTENCES = 20
_MOST_WORDS = 200  # Of a sentence.
_REACH = 2  # Neighbours may stand this many telling words apart in the article.


def leaps_in(match: Match) -> int:
    """Neighbouring words that the article has, but never close together and in that order.

    Most false headlines are true words wrongly joined. "The court sentenced five people to death"
    has every word of "Court sentenced to death", but only by a leap.
    """
    found = [
        at
        for at, word in enumerate(match.words)
        if match.places[at] and match.language.weight(word.key)
    ]
    return sum(not _follows(match, one, other) for one, other in pairwise(found))


def _follows(match: Match, one: int, other: int) -> bool:
    source, reach = match.source, _REACH + other - one - 1
    for sentence in sorted(match.places[one] & match.places[other])[:_MOST_SENTENCES]:
        keys = [
            word.key
            for word in source.words[sentence][:_MOST_WORDS]
            if match.language.weight(word.key)
        ]
        firsts, seconds = (
            [place for place, key in enumerate(keys) if source.same(key, match.words[at].key)]
            for at in (one, other)
        )
        # One that is there under another name cannot be placed.
        if not (firsts and seconds) or any(0 < b - a <= reach for a in firsts for b in seconds):
            return True
    return False


def is_label(match: Match) -> bool:
    """A guess that it has no verb, as "Election results in Virginia" has none. English only."""
    language = match.language
    if not language.auxiliaries:
        return False
    return not any(
        word.key in language.auxiliaries or (at and _is_verb(match, at))
        for at, word in enumerate(match.words)
    )


def _is_verb(match: Match, at: int) -> bool:
    """Many nouns can be verbs, so the article's use of the word decides, if it has the word."""
    word, language, source = match.words[at], match.language, match.source
    if not language.can_be_verb(word.key) or (word.is_capitalised and not match.is_title_case):
        return False
    if match.words[at - 1].key in language.minor_words:  # A noun follows "the" or "of".
        return False
    subject = match.words[at - 1]
    follows_a_name = match.text[subject.end : word.start] == " " and match.is_known_name(subject)
    if not match.places[at] or (
        follows_a_name and word.key.endswith("s") and word != match.words[-1]
    ):
        return True
    uses = (
        (before.key, other.key)
        for sentence in sorted(match.places[at])[:_MOST_SENTENCES]
        for before, other in pairwise(source.words[sentence])
        if source.same(other.key, word.key)
    )
    return any(
        language.is_participle(key) or before in language.auxiliaries for before, key in uses
    )
