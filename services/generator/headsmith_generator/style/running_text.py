"""How a headline's word would be written within a sentence, in a language that has title case."""

from headsmith_generator.analysis.article_index import opens_clause
from headsmith_generator.analysis.headline_match import HeadlineMatch
from headsmith_shared.text.word_spans import Word

_USES_OF_A_SUBJECT = 3  # A name that the article has so often is meant wherever it stands.


def in_running_text(match: HeadlineMatch, at: int) -> str:
    """The word as it would stand within a sentence. The article knows its own names best."""
    word, language = match.words[at], match.language
    if word.text[1:] != word.text[1:].lower() and not match.is_all_caps:  # "NHS", "iPhone".
        return word.text
    if word.key == "i" or (len(word.key) == 1 and word.key not in language.function_words):
        return word.text
    is_telling = not (match.is_all_caps or match.is_title_case or opens_clause(match.text, word))
    if spelling := _beside_its_neighbour(match, at):
        return _cased_like(spelling, word)
    if _is_a_namesake(match, at, is_telling):
        return word.text.lower()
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


def _is_a_namesake(match: HeadlineMatch, at: int, is_telling: bool) -> bool:
    """Whether it is an ordinary word here, though the article has a name that is spelt like it."""
    word, language = match.words[at], match.language
    before = match.keys[at - 1] if at > 0 else ""
    after = match.keys[at + 1] if at + 1 < len(match.keys) else ""
    if word.key in language.verb_months:
        is_a_date = before in language.before_months or before.isdecimal() or after.isdecimal()
        is_a_verb = before in language.before_verbs or after in language.function_words
        return not is_a_date and (word.text.islower() or (is_a_verb and not is_telling))
    if word.key in language.pronoun_acronyms and not (is_telling or match.is_all_caps):
        if at > 0:
            return before not in language.articles
        return "?" in match.text or after in language.function_words
    return (
        word.text.islower()
        and before in language.before_verbs
        and language.can_be_lower_case(word.key)
        and language.can_be_verb(word.key)
        and match.article.spellings(word.key).total() < _USES_OF_A_SUBJECT
    )
