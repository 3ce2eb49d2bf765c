"""The drafts of a pointer model, which can only copy."""

from collections.abc import Mapping
from dataclasses import replace

from headsmith_generator.writers.base import Draft
from headsmith_shared.text.words import words_of

_USUAL_WORDS = 7  # In a published headline.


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
            marked.append(replace(draft, salience=2 * shared / (len(words) + _USUAL_WORDS)))
        else:
            marked.append(replace(draft, ending="forced"))
    return marked
