"""Telling a German noun from a verb or an adjective that is spelled alike."""

import regex

from headsmith_shared.text.lexicon import Language

_ADJECTIVE_ENDING = regex.compile(r"e[mnrs]?$")
_LIKE_AN_ADJECTIVE = regex.compile(r"(?:ig|isch|lich|bar|sam|los|haft|iert|end)(?:e[mnrs]?)?$")


def is_noun(
    key: str, before: str, following: str, in_article: list[bool], language: Language
) -> tuple[bool, bool]:
    """Whether a word is a noun or a name, and whether that is sure.

    `before` is the key of the word before, and `following` is the next word in its right case.
    `in_article` says, for each of the article's uses of the word, whether it has a capital.
    """
    can_be_lower, can_be_noun = language.can_be_lower_case(key), language.can_be_capitalised(key)
    if not can_be_lower:
        if in_article:
            may_be_a_verb = key.endswith("en")
            return 2 * sum(in_article) >= len(in_article), all(in_article) and not may_be_a_verb
        return can_be_noun or not _LIKE_AN_ADJECTIVE.search(key), False
    if not can_be_noun and not any(in_article):
        is_nominalised = before in ("beim", "zum", "das", "vom") and key.endswith("en")
        if is_nominalised and not following:
            return True, False
        return False, bool(in_article) and before not in language.before_nouns
    if len(set(in_article)) == 1:
        if in_article[0] and _is_adjective(key, language) and following[:1].isupper():
            return False, False
        if in_article[0] or before not in language.before_nouns or following[:1].isupper():
            return in_article[0], False
    return _is_noun_here(key, before, following, language), False


def _is_noun_here(key: str, before: str, following: str, language: Language) -> bool:
    """For a word that can be either, by its neighbours and its form."""
    if key in language.nouns:
        return True
    if key in language.number_words or key in language.negations:
        return False
    if _is_adjective(key, language):
        return not following[:1].isupper()
    if before in language.before_nouns:
        return True
    lemma = language.lemma(key)
    if _is_adjective(before, language):  # Unless that is the subject: "Studierende lernen das…".
        return lemma != key or following not in language.before_nouns
    # A headline has no use for other forms of a verb, such as "ich frage" and "streik!".
    is_third_person = key.endswith("t") and lemma.startswith(key[:-1]) and lemma != f"{key}en"
    return lemma != key and not is_third_person


def _is_adjective(key: str, language: Language) -> bool:
    """Whether it is declined as one is before a noun."""
    if not _ADJECTIVE_ENDING.search(key) or not language.can_be_lower_case(key):
        return False
    lemma = language.lemma(key)
    if lemma == key or key in language.function_words:
        return False
    is_participle = regex.search(r"(?:t|nd|en)e[mnrs]?$", key) and len(key) > len(lemma)
    return not lemma.endswith("n") or key.startswith(lemma) or bool(is_participle)
