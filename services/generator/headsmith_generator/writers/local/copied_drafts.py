"""The drafts of a pointer model, which can only copy."""

from collections.abc import Mapping
from dataclasses import replace

import regex

from headsmith_generator.writers.base import Draft
from headsmith_shared.text.words import words_of

_USUAL_WORDS = 7  # In a published headline.
_LEAST_LOG_PROBABILITY = -3  # A less likely clause is mostly from a later sentence, and vague.
_OPENS_A_SENTENCE = r"(?:^|[.!?:]\W* )\W*"
_ENDS_A_CLAUSE = r"""(?:["”»]?[.,;:!?]*$|["”»]?[.,;:!?]\S? | [–—-] )"""


def copied_drafts(drafts: list[Draft], source: str, chances: Mapping[str, float]) -> list[Draft]:
    """Add each one's expected ROUGE-1, from each word's chance of being in the real headline.

    A rule or the diversity penalty can push a beam into half a word, or a token that `source`
    lacks. Such a draft is marked as forced.
    """
    known_words, known_characters, marked = set(words_of(source)), set(source.lower()), []
    for draft in drafts:
        words = words_of(draft.text)
        if set(words) <= known_words and set(draft.text.lower()) <= known_characters:
            shared = sum(chances.get(each, 0) for each in set(words))
            salience = 2 * shared / (len(words) + _USUAL_WORDS)
            is_likely = draft.log_probability > _LEAST_LOG_PROBABILITY
            is_whole = is_likely and _is_an_opening_clause(draft.text, source)
            marked.append(replace(draft, salience=salience, may_be_fragment=not is_whole))
        else:
            marked.append(replace(draft, ending="forced"))
    return marked


def _is_an_opening_clause(text: str, source: str) -> bool:
    """Whether it runs from a sentence's start to a punctuation mark. Most other cuts are broken."""
    clause = regex.escape(text.strip().rstrip(".,;:"))
    pattern = _OPENS_A_SENTENCE + clause + _ENDS_A_CLAUSE
    return bool(regex.search(pattern, " ".join(source.split())))
