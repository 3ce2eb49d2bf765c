"""The prepare stage: cleaning and indexing an article, and resolving its rules. It can be slow."""

from collections.abc import Sequence
from dataclasses import replace

from headsmith.v1 import generator_pb2 as pb
from headsmith_generator.analysis.article_index import ArticleIndex
from headsmith_generator.rules.resolved import ResolvedRules, resolve_rules
from headsmith_generator.style.house import HouseStyle
from headsmith_generator.writers.base import Writer
from headsmith_shared.errors import HeadsmithError, Reason
from headsmith_shared.text.article import Article
from headsmith_shared.text.cleaner import clean_article, is_binary
from headsmith_shared.text.language import foreign_language, language_given


def prepare(
    request: pb.GenerateRequest | pb.CheckRequest, house: HouseStyle, languages: tuple[str, ...]
) -> tuple[ArticleIndex, dict[str, ResolvedRules]]:
    """The indexed article, and the rules of each slot. A request that names none has one, ""."""
    brand, slots = request.article.brand, slots_of(request) or [""]
    rules = {slot: resolve_rules(house, brand, slot, request.rules) for slot in slots}
    if isinstance(request, pb.GenerateRequest):
        own = request.headline if request.headline.strip() else ""
        asked = " ".join(request.instructions.split())
        for slot, each in rules.items():
            rules[slot] = replace(each, own_headline=own, instructions=asked)
    return ArticleIndex(article_text(request, languages), languages), rules


def slots_of(request: pb.GenerateRequest | pb.CheckRequest) -> list[str]:
    several = request.slots if isinstance(request, pb.GenerateRequest) else ()
    return [request.slot] if request.slot else list(several)


def article_text(request: pb.GenerateRequest | pb.CheckRequest, languages: tuple[str, ...]) -> str:
    """The cleaned text. A headline can be checked in any language, but written only in these."""
    article = request.article
    if is_binary(article.lead) or is_binary(article.body):
        raise HeadsmithError(Reason.NOT_TEXT, "the article is binary data, not text or HTML")
    text = clean_article(Article(lead=article.lead, body=article.body)).text
    require_text(text)
    if not any(map(str.isalpha, text)):
        raise HeadsmithError(Reason.NOT_TEXT, "the article has no words")
    if isinstance(request, pb.GenerateRequest) and (
        fault := _language_fault(text, languages, request.allow_any_language)
    ):
        raise HeadsmithError(Reason.UNSUPPORTED_LANGUAGE, fault)
    return text


def require_text(*parts: str) -> None:
    if not any(each.strip() for each in parts):
        raise HeadsmithError(Reason.EMPTY_ARTICLE, "the article is empty: it has no text to read")


def _language_fault(text: str, languages: tuple[str, ...], allow_any: bool) -> str:
    """Why a model of these languages cannot read the text. Empty if it can."""
    if allow_any or not (language := foreign_language(text, languages)):
        return ""
    return (
        f"the article seems to be in the language '{language}', and the models here declare "
        f"only {', '.join(languages)}. Use an LLM server (--writer-url), add a model for that "
        "language (--extra-model) such as `headsmith train pointer` makes, or set "
        "allow_any_language (--allow-any-language) to try anyway"
    )


def writer_for(request: pb.GenerateRequest | pb.CheckRequest, writers: Sequence[Writer]) -> Writer:
    """The first extra model that declares the article's language, or else the main one.

    The main model comes first in `writers`, and keeps the first language that it declares.
    """
    declared = tuple(dict.fromkeys(code for each in writers for code in each.languages))
    # A first writer that declares no language takes any, so then none is expected or refused.
    expected = declared if writers[0].languages else ()
    text = article_text(request, expected)
    language = language_given(text, expected)
    if writers[0].languages[:1] == (language,):
        return writers[0]
    able = [each for each in (*writers[1:], writers[0]) if language in each.languages]
    if expected:  # A model can also read the languages that are closely related to its own.
        able += [each for each in writers if not foreign_language(text, each.languages)]
    return (*able, *writers)[0]
