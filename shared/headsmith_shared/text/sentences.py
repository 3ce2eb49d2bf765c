"""Sentences, by the abbreviations and punctuation of the text's language."""

import sentencex

from headsmith_shared.text.language import likeliest_language


def sentences_of(paragraph: str, language: str | None = None) -> list[str]:
    parts = sentencex.segment(language or likeliest_language(paragraph), paragraph)
    return [part.strip() for part in parts if part.strip()]


def first_sentence(text: str) -> str:
    """The end of a paragraph ends a sentence too, as it does in a lead with no full stop."""
    paragraph = " ".join(text.strip().partition("\n\n")[0].split())
    return next(iter(sentences_of(paragraph, likeliest_language(text))), "")
