"""Sentences, by the abbreviations and punctuation of the text's language."""

from itertools import islice

import regex
import sentencex

from headsmith_shared.text.language import likeliest_language

# Initials and abbreviations after which sentencex would end a sentence.
_GOES_ON_IN_RUSSIAN = regex.compile(r"(?<![\w-])(?:[А-ЯЁ]|Дж|им|ст|т\. ?[ек])\.\s*$")


def sentences_of(paragraph: str, language: str | None = None) -> list[str]:
    language, sentences = language or likeliest_language(paragraph), list[str]()
    for part in sentencex.segment(language, paragraph):
        if language == "ru" and sentences and _GOES_ON_IN_RUSSIAN.search(sentences[-1][-16:]):
            sentences[-1] += part
        else:
            sentences.append(part)
    return [each.strip() for each in sentences if each.strip()]


def opening(text: str, sentences: int) -> str:
    """The first so many sentences, as one paragraph. The end of a paragraph ends a sentence too."""
    language = likeliest_language(text)
    paragraphs = (" ".join(each.split()) for each in text.split("\n\n"))
    found = (sentence for each in paragraphs for sentence in sentences_of(each, language))
    return " ".join(islice(found, sentences))


def first_sentence(text: str) -> str:
    return opening(text, 1)
