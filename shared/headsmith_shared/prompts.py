"""From an article to a model's prompt. Serving, scoring and training all use this.

It stands outside `models/`, which imports no text analysis.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from headsmith_shared.models.prompt import USUAL_LANGUAGE, Prompt, PromptTemplate
from headsmith_shared.models.vocabulary import Vocabulary
from headsmith_shared.text.dateline import without_dateline
from headsmith_shared.text.excerpt import Excerpt, ExcerptSpec, excerpt_of
from headsmith_shared.text.language import language_name
from headsmith_shared.text.sentences import opening
from headsmith_shared.text.words import words_of

_ASCII_MARK = re.compile(rb"[^A-Za-z0-9\x80-\xff]")


def build_prompt(
    template: PromptTemplate, article: str | Excerpt, room: int, brand: str = ""
) -> Prompt:
    """A prompt of at most `room` tokens, with the excerpt and the language that the model wants.

    `article` is the cleaned text. A server gives its `excerpt_of` that, which a worker has made.
    """
    whole = article if isinstance(article, str) else article.text
    if isinstance(article, str):
        article = excerpt_of(article, excerpt_spec(template), template.languages)
    language = USUAL_LANGUAGE
    if template.names_language:
        language = language_name(whole, template.languages or ("en",), article.language)
    select = partial(opening, sentences=template.sentences) if template.sentences else None
    prompt = template.fill(without_dateline(article.text), room, brand, language, select)
    return replace(prompt, truncated=prompt.truncated or article.is_partial)


def excerpt_spec(template: PromptTemplate) -> ExcerptSpec:
    spec = template.spec
    return ExcerptSpec(spec.news_characters, spec.opening_characters, spec.later_characters)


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
