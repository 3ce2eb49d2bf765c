"""Splitting text into sentences, by the abbreviations and punctuation of its language."""

from itertools import islice

import regex
import sentencex

from headsmith_shared.text.language import likeliest_language

# Initials and abbreviations after which sentencex would end a sentence.
_RUSSIAN_ABBREVIATION = regex.compile(r"(?<![\w-])(?:[А-ЯЁ]|[Дд]ж|им|ст|т\. ?[ек])\.\s*$")
_RUSSIAN_NUMBER_ABBREVIATION = regex.compile(r"\b(?:млн|млрд|трлн)\.\s*$")
# Finnish opens and closes a quote with the same mark, so sentencex attaches an opening mark to the
# previous sentence.
_STRANDED_QUOTE = regex.compile(r"""(?<=\s)[”"]$""")
# A time runs on into its day, date or time zone. Before another capital, it ends its sentence.
_TIME = regex.compile(r"\d ?[ap]\.m\.\s*$", regex.IGNORECASE)
_DAY_OR_ZONE = regex.compile(
    r"\s*(?:(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day\b(?!['’])|[A-Z]{1,3}T\b|UTC\b|\(|\p{Ll}"
    r"|(?:Eastern|Central|Mountain|Pacific)\b|\p{Lu}\p{L}+ time\b"
    r"|(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*\.? \d)"
)
# RIA's agencies open each article with a dateline that looks like a sentence: "Москва, 1 дек — РИА
# Новости."
_DATELINE = regex.compile(
    r"(?i)^.{0,60}?\d \p{L}{3,8}\.? ?[-–—] ?(?:риа|р-спорт|прайм|рапси)\b[^.]{0,60}\.\s+(?=\S)"
)


def sentences_of(paragraph: str, language: str | None = None) -> list[str]:
    language, sentences = language or likeliest_language(paragraph), list[str]()
    for part in sentencex.segment(language, paragraph):
        ending = sentences[-1][-16:] if sentences else ""
        is_mid_time = _TIME.search(ending) and _DAY_OR_ZONE.match(part)
        if is_mid_time or (language == "ru" and _continues_in_russian(ending, part)):
            sentences[-1] += part
        elif language == "fi" and _STRANDED_QUOTE.search(ending):
            sentences[-1:] = sentences[-1][:-1], ending[-1] + part
        else:
            sentences.append(part)
    return [each.strip() for each in sentences if each.strip()]


def _continues_in_russian(ending: str, following: str) -> bool:
    may_continue = following.lstrip()[:1].islower() and _RUSSIAN_NUMBER_ABBREVIATION.search(ending)
    return bool(may_continue or _RUSSIAN_ABBREVIATION.search(ending))


def opening(text: str, sentences: int) -> str:
    """The text's first sentences, joined into one paragraph. A paragraph break ends a sentence."""
    language, text = likeliest_language(text), _DATELINE.sub("", text, count=1)
    paragraphs = (" ".join(each.split()) for each in text.split("\n\n"))
    found = (sentence for each in paragraphs for sentence in sentences_of(each, language))
    return " ".join(islice(found, sentences))


def first_sentence(text: str) -> str:
    return opening(text, 1)
