"""Whether a headline says anything, or is only a label such as "Election results in Virginia"."""

from itertools import pairwise

from headsmith_generator.facts.matching import Match

_MOST_SENTENCES = 20


def is_label(match: Match) -> bool:
    """A guess that it has no verb. Always false for a language whose verbs we cannot tell."""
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
