"""From an article to a model's prompt. Training and serving both use this, so the two agree.

It stands outside `models/`, which imports no text analysis.
"""

import re
from collections.abc import Sequence
from functools import partial

from headsmith_shared.models.prompt import USUAL_LANGUAGE, Prompt, PromptTemplate
from headsmith_shared.models.vocabulary import Vocabulary
from headsmith_shared.text.dateline import without_dateline
from headsmith_shared.text.language import language_name
from headsmith_shared.text.sentences import opening
from headsmith_shared.text.words import words_of

_ASCII_MARK = re.compile(rb"[^A-Za-z0-9\x80-\xff]")


def build_prompt(template: PromptTemplate, text: str, room: int, brand: str = "") -> Prompt:
    """A prompt of at most `room` tokens, with the language and sentences that the model wants."""
    language = language_name(text) if template.names_language else USUAL_LANGUAGE
    select = partial(opening, sentences=template.sentences) if template.sentences else None
    return template.fill(without_dateline(text), room, brand, language, select)


def words_by_token(prompt: Sequence[int], vocabulary: Vocabulary) -> list[str]:
    """The word that each token is a part of, in lower case. It is empty for a mark."""
    runs: list[list[bytes]] = []
    for token in prompt:
        piece = b" " if token in vocabulary.control_tokens else vocabulary.pieces[token]
        if not runs or _ASCII_MARK.search(runs[-1][-1][-1:] + piece[:1]):
            runs.append([])
        runs[-1].append(piece)
    words = ("".join(words_of(b"".join(run).decode(errors="ignore"))) for run in runs)
    return [word for word, run in zip(words, runs, strict=True) for _ in run]
