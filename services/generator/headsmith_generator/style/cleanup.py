"""From what a model wrote to a headline that can be shown."""

import regex

from headsmith_shared.text.lexicon import Language
from headsmith_shared.text.word_spans import QUOTE

_WRAPPERS = {*"\"\" '' “” ”” ‘’ „“ „” «» »« »» 「」 《》 __".split()}
_APOSTROPHE = regex.compile(r"(?<=\p{L})['’](?=\p{L})")
# What an instruction-tuned model dresses its answer in. "f**k" and "A**" are words.
# The search for a closing mark stops at the next opening one, or it would take quadratic time.
_EMPHASIS = regex.compile(
    r"(?<![\w*])(\*\*?|__|`)(?=[^\s*])((?:(?!(?<![\w*])\1\w).)+?)\1(?![\w*])|^\*\*(?=\w)"
)
_HEADLINE = "schlagzeile|überschrift|titre|titular|título|titolo|manchete|заголовок"
_LABEL = regex.compile(rf"^(?:#+ )?(?i:(?:headline|title|otsikko):|(?:titel|{_HEADLINE}) ?:) ")
_PREAMBLE = regex.compile(
    rf"""(?xi) :[*\s]*$
    | ^(?:sure|certainly|here(?:['’]s|\ is|\ are))\b .* \bheadlines?\b
    | ^¡?(?: (?:gerne?|natürlich|bien\ sûr|claro|por\ supuesto|certo|certamente|конечно) [,!]
           | hier\ (?:ist|sind) | voici | aquí\ (?:tienes?|están?) | ecco | aqui\ est(?:á|ão) | вот
        ) (?:\ \S+){{0,3}} \ (?:(?:{_HEADLINE})(?:n|s|es)?|titoli|заголовк[аи])
        (?: [.!]?$ | \ ?: | .* \b(?:artikel|article|artículo|articolo|artigo|стать[иею])\b )"""
)
_SPACE_BEFORE_MARK = regex.compile(r" (?=[,.](?:\s|$))")
# A mark that touches a word may be part of it: "BBB-", "A*", "–5C", "#MeToo".
_LOOSE_START = regex.compile(r"^(?:[\s,;:|]|[*#>\-–—]+ )+")
# Read backwards, since forwards it would start again at each mark of a run.
_LOOSE_END = regex.compile(r"(?r)(?:[\s,;:|(\[—]| [*\-–“‘]+)+$")
_NEVER_CLOSED = regex.compile(r"^['‘“](?=\p{L})(?!(?i:ndr))(?!.*\S['’”](?!\p{L}))")
# Not an ellipsis, and not the stop of "U.S." or "Inc.".
FULL_STOP = regex.compile(
    r"(?<!\.|\.\p{L}|\b(?:Inc|Corp|Co|Ltd|Jr|Sr|Jan|Feb|Aug|Sept|Oct|Nov|Dec|Mio|Mrd|UU|руб|тыс))"
    r"[.。]$"
)
# Not the apostrophe of "rock 'n' roll" or "'ndrangheta".
_OPENS_A_QUOTE = regex.compile(
    r"""(?<!\S)(?:["'‘“«„]|«\s)(?=[\p{L}¿¡])(?!(?i:n|em|til|ndr\w+)\b)"""
)
_CLOSES_FIRST = regex.compile(r"«[^«»]*».")
_LOWER_CASE_START = regex.compile(r"^\p{Ll}(?=[\p{Ll}'’]*(?:[\s,:\-]|$))")  # Not "iPhone".


def tidy(text: str, language: Language) -> str:
    """One line with no Markdown, wrapping quotes, loose marks or full stop. It may end up empty."""
    text = _SPACE_BEFORE_MARK.sub("", " ".join(text.split()))
    text = _trim(_LABEL.sub("", _EMPHASIS.sub(r"\2", text)))
    if _is_wrapped(text):
        text = _LABEL.sub("", text[1:-1].strip())
    text = _NEVER_CLOSED.sub("", text)
    if text.count('"') == 1 and not regex.search(r'\d"', text):
        text = " ".join(text.replace('"', "").split())
    text = _trim(text)
    return language.with_capital(text) if _LOWER_CASE_START.match(text) else text


def is_preamble(written: str) -> bool:
    """Whether the text only announces a headline, as "Here is a headline:" does."""
    return bool(_PREAMBLE.search(written))


def is_unclosed(text: str) -> bool:
    """Whether a quote or a bracket is left open."""
    has_open_quote = _OPENS_A_QUOTE.search(QUOTE.sub("", text))
    return bool(has_open_quote) or any(text.count(a) > text.count(b) for a, b in ("()", "[]"))


def _is_wrapped(text: str) -> bool:
    """Not if the two marks belong to different quotes, as in '"No" to "tolls"'."""
    if _CLOSES_FIRST.match(text):
        return False
    ends = text[:1] + text[1:][-1:]
    return ends in _WRAPPERS and set(ends).isdisjoint(
        _APOSTROPHE.sub("", QUOTE.sub("", text[1:-1]))
    )


def _trim(text: str) -> str:
    return FULL_STOP.sub("", _LOOSE_END.sub("", _LOOSE_START.sub("", text)))
