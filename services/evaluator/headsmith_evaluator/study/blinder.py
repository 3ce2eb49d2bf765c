"""Removing what would tell a rater who wrote a headline, or where an article appeared."""

from collections.abc import Iterable, Sequence

import regex

from headsmith_shared.text.article import Article

MASK = "[publisher]"

_QUOTES = str.maketrans(dict.fromkeys('"“”„‟«»‹›‘’‚`´', "'") | {"…": "..."})
# Genre labels are removed. "Fact check:" and ", explained" change the meaning, so they stay.
_GENRES = (
    "exclusive|breaking(?: news)?|watch|video|listen|photos?|in pictures|opinion|op-ed|editorial|"
    "column|analysis|explainer|factbox|live(?: updates| blog)?|special report|as it happened"
)
_LABEL = regex.compile(
    rf"^(?:(?:\[publisher\] )?(?i:{_GENRES}) ?[:|] |(?:UPDATE|WRAPUP|REFILE|CORRECTED) ?\d*[-:] ?)"
    rf"| – (?i:{_GENRES})$| ?[(\[](?i:{_GENRES})[)\]]| \| .{{1,40}}$"
)
# A model may end a headline with the name of any outlet from its training data.
_SIGNATURE = regex.compile(
    r"^\[publisher\]: |(?: –| ?:) (?:[Tt]he )?\[publisher\]$"
    r"| – (?:\w+\.(?:com|org|net|co\.uk)|(?:\p{Lu}\w+ ){1,4}(?:Times|Post|Journal|News))$"
)
_DASH = regex.compile(r" ?(?:—|--) ?| [-–] ")
_DOTTED = regex.compile(r"\b(?:\p{Lu}\.){2,}")
# "Paris, France (Reuters) - " or "ST. PAUL, Minn. — ", but not "The Court of Justice (ECJ) — ".
_DATELINE = regex.compile(
    r"(?m)^(?:(?:\p{Lu}[\p{L}.,/']* ){0,8}\((?:\[publisher\]|AP|AFP|UPI|Reuters|dpa|STT)\)[ –—-]*"
    r"|\p{Lu}{2}[\p{Lu}./' -]{2,40}(?:, \p{Lu}[\p{L}. ]{1,20})?(?: ?[–—]| ?--| -) ?(?=[\p{Lu}']))"
)
_WORD = regex.compile(r"\p{L}[\p{L}\p{M}]*(?:'\p{L}+)?")
_SMALL_WORDS = set("a an and as at but by for in nor of on or the to vs".split())
_GENERIC = {"news", "online", "daily", "com"}


class Blinder:
    """Masks the publisher in one article, and gives its headlines a uniform style."""

    def __init__(self, article: Article, also_masked: Sequence[str]) -> None:
        self._publisher = _any_of([*_names(article), *also_masked])
        self.text = _DATELINE.sub("", self._masked(article.text.translate(_QUOTES)))
        self._words = set(_WORD.findall(self.text))

    def headline(self, headline: str, *, title_case: bool) -> str:
        text = _DASH.sub(" – ", " ".join(headline.translate(_QUOTES).split()))
        text = _SIGNATURE.sub("", self._masked(text))
        text = _SIGNATURE.sub("", _LABEL.sub("", _LABEL.sub("", text))) or text
        text = _DOTTED.sub(lambda letters: letters[0].replace(".", ""), text)
        is_all_caps = text.isupper() and " " in text
        text = _WORD.sub(lambda word: self._without_all_caps(word[0], is_all_caps), text)
        text = regex.sub(r"(?<!\.)[.。]$", "", text)
        if title_case:
            text = _WORD.sub(_titled, text).replace(MASK.title(), MASK)
        return regex.sub(r"(?<=^'?)\p{Ll}(?!\p{Lu})", lambda letter: letter[0].title(), text)

    def is_in_title_case(self, headline: str) -> bool:
        """Whether the headline capitalises most words that the article writes in lower case."""
        words = _WORD.findall(headline.translate(_QUOTES))[1:]
        ordinary = [
            w
            for w in words
            if len(w) > 3 and w.lower() in self._words and w.title() not in self._words
        ]
        capitalised = sum(word.istitle() for word in ordinary)
        return capitalised >= 2 and capitalised > len(ordinary) / 2

    def _masked(self, text: str) -> str:
        # A match in lower case, such as "guardian", is an ordinary word and stays.
        return self._publisher.sub(
            lambda m: m[0] if regex.fullmatch(r"[\p{Ll} ]+", m[0]) else MASK, text
        )

    def _without_all_caps(self, word: str, is_all_caps: bool) -> str:
        """Rewrite a word in capitals as the article writes it, unless it is an abbreviation."""
        if not word.isupper() or word in self._words or (len(word) < 4 and not is_all_caps):
            return word
        as_in_article = (each for each in (word.lower(), word.capitalize()) if each in self._words)
        return next(as_in_article, word.lower() if is_all_caps else word)


def _titled(word: regex.Match[str]) -> str:
    text, before = word[0], word.string[: word.start()]
    if regex.search(r"[\d.]$", before) or text[1:] != text[1:].lower():  # "5th", ".com", "iPhone".
        return text
    opens = not before.strip("'") or before.endswith((": ", " '", "– ", "? ", ". "))
    is_small = text.lower() in _SMALL_WORDS and not opens and word.end() < len(word.string)
    return text.lower() if is_small else text[0].upper() + text[1:]


def _names(article: Article) -> list[str]:
    """The names to mask: "BBC News" and its short forms, such as "BBC", and the site's host."""
    words = regex.sub(r"(?i)^the ", "", article.brand).split()
    names = [" ".join(words), " ".join(word for word in words if word.lower() not in _GENERIC)]
    if article.brand.lower().startswith("the ") and len(words) > 1:
        names.append(f"the {words[-1]}")
    host = regex.match(r"\w+://(?:www\.)?([\w.-]+)", article.url)
    return [*names, *(host.groups() if host else ())]


def _any_of(names: Iterable[str]) -> regex.Pattern[str]:
    """A pattern that matches any of the names, with or without their spaces.

    It includes endings such as "Politics", ".com" or a grammatical case's.
    """
    longest_first = sorted({name.strip() for name in names} - {""}, key=len, reverse=True)
    patterns = [
        " ?".join(map(regex.escape, name.split())) + (r"\p{L}*" if len(name) > 8 else "")
        for name in longest_first
    ]
    endings = r"(?:\p{Lu}\p{Ll}+)*(?:\.(?:com|org))?"
    return regex.compile(rf"(?<!\w)(?i:{'|'.join(patterns) or '(?!)'}){endings}(?![\p{{L}}\d])")
