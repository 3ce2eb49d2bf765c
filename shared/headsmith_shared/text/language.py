"""Which language a text is in, and when it is clearly not in the expected one."""

from collections.abc import Collection
from functools import cache, lru_cache

import regex
from py3langid.langid import MODEL_FILE, LanguageIdentifier

_SAMPLE_CHARACTERS = 2000
# A text is clearly in another language if the expected ones have less probability than this.
_IMPLAUSIBLE = 0.001
# The words without capitals decide a text's language if there are this many, and they are clear.
_FEWEST_PLAIN_WORDS, _CLEAR, _FAR_LIKELIER = 3, 0.9, 2
# In so many characters, of which this share has no capitals, names cannot decide.
_LONG_SAMPLE, _MOSTLY = 600, 0.7
_CAPITALISED = regex.compile(r"\p{Lu}[\p{Lu}\p{Ll}\p{M}'’-]*")
_PLAIN_WORD = regex.compile(r"\p{Ll}{2,}")
# The identifier tells these apart poorly, and a model that declares one can read the others.
_CLOSELY_RELATED = ({"no", "nb", "nn"}, {"bs", "hr", "sr"}, {"id", "ms"}, {"zh", "yue", "wuu"})
_NAMES = dict(
    pair.split(":")
    for pair in """
    ar:Arabic bg:Bulgarian bn:Bengali ca:Catalan cs:Czech da:Danish de:German el:Greek en:English
    es:Spanish et:Estonian fa:Persian fi:Finnish fr:French he:Hebrew hi:Hindi hr:Croatian
    hu:Hungarian id:Indonesian is:Icelandic it:Italian ja:Japanese ko:Korean lt:Lithuanian
    lv:Latvian nb:Norwegian nl:Dutch no:Norwegian pl:Polish pt:Portuguese ro:Romanian ru:Russian
    sk:Slovak sl:Slovenian sr:Serbian sv:Swedish sw:Swahili ta:Tamil th:Thai tl:Tagalog tr:Turkish
    uk:Ukrainian ur:Urdu vi:Vietnamese zh:Chinese
    """.split()
)


@cache
def _identifier() -> LanguageIdentifier:
    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


@lru_cache(16)  # Several stages of a request ask about the same article.
def _ranking(sample: str) -> list[tuple[str, float]]:
    """The languages with their probabilities. Names say where a story is set, so they come last."""
    whole = list(_identifier().rank(sample))
    without_names = " ".join(_CAPITALISED.sub("", sample).split())
    is_mostly_plain = len(without_names) > max(_LONG_SAMPLE, _MOSTLY * len(sample))
    if is_mostly_plain or len(_PLAIN_WORD.findall(without_names)) < _FEWEST_PLAIN_WORDS:
        return whole
    plain = list(_identifier().rank(without_names))
    (code, share), (code_of_whole, share_of_whole) = plain[0], whole[0]
    if code == code_of_whole:
        return plain if share > share_of_whole else whole
    # A brief has too few words to be clear, but it may be clear that only its names are foreign.
    is_english = code == "en" and share > _FAR_LIKELIER * dict(plain)[code_of_whole]
    return plain if share >= _CLEAR or is_english else whole


def likeliest_language(text: str) -> str:
    return str(_identifier().classify(text[:_SAMPLE_CHARACTERS])[0])


def language_name(text: str, expected: Collection[str] = ("en",), known: str = "") -> str:
    """The English name of the text's language, for a prompt.

    A model follows a language's name far better than "the same language".
    """
    code = known if known in expected else language_given(text, expected)
    return _NAMES.get(code, "the article's own language")


def language_given(text: str, expected: Collection[str]) -> str:
    """The likeliest of the expected languages if one is plausible, or else the likeliest of all.

    The expected languages are preferred because a short text can look like any language.
    """
    ranking = _ranking(text[:_SAMPLE_CHARACTERS])
    plausible = (code for code, share in ranking if code in expected and share >= _IMPLAUSIBLE)
    return next(plausible, ranking[0][0])


def foreign_language(text: str, expected: Collection[str]) -> str | None:
    """The ISO 639 code of the text's language, if that is clearly none of `expected`."""
    if not expected:
        return None
    related = (group for group in _CLOSELY_RELATED if not group.isdisjoint(expected))
    accepted = set(expected).union(*related)
    ranking = _ranking(text[:_SAMPLE_CHARACTERS])
    shares = [share for language, share in ranking if language in accepted]
    # If `shares` is empty, the identifier does not know the expected languages, so it cannot tell.
    return ranking[0][0] if shares and sum(shares) < _IMPLAUSIBLE else None
