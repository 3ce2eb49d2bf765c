"""Stand-ins for characters that a vocabulary lacks, and the way back from them.

T5 cannot write "Łódź". Left alone it would read "<unk>ód<unk>" and write "ód". So it reads
"Lódz", and where it writes that word, the article's spelling is put back. Signs that carry a
figure's meaning are read as words, or "<2%" would become "2%".
"""

import unicodedata
from dataclasses import dataclass

import regex
from anyascii import anyascii

from headsmith_shared.models.vocabulary import Vocabulary

# With currency signs and digits, so that "₩1" comes back from "W1".
_WORD = regex.compile(r"[\p{L}\p{M}\p{Sc}\d]+")
_SIGNS = {
    "<": "less than",
    "≤": "at most",
    "≥": "at least",
    "≠": "is not",
    "~": "about",
    "≈": "about",
    "±": "plus or minus",
    "^": "to the power of",
}
_IN_A_FIGURE = regex.compile(
    rf"[{''.join(_SIGNS)}](?= ?[-−\p{{Sc}}]?\d)|≠|(?<=\d)[¼-¾⅐-⅞]|(?<=\d)⁻?[⁰¹²³⁴-⁹]+"
)


@dataclass(frozen=True)
class Transliterated:
    """A text in characters that a vocabulary has, with the way back to its original words."""

    text: str
    originals: dict[str, str]  # The article's spelling, by lower-cased stand-in.

    def restore(self, headline: str) -> str:
        def original(match: regex.Match[str]) -> str:
            written = match[0]
            if (word := self.originals.get(written.lower())) is None:
                return written
            if written.isupper() and len(written) > 1:
                return word.upper()
            return word[0].upper() + word[1:] if written[0].isupper() else word

        return _WORD.sub(original, headline) if self.originals else headline


def transliterate(text: str, vocabulary: Vocabulary) -> Transliterated:
    lacking = {each for each in set(text) if not (each.isspace() or vocabulary.can_spell(each))}
    if not lacking:
        return Transliterated(text, {})
    text = _IN_A_FIGURE.sub(lambda m: m[0] if lacking.isdisjoint(m[0]) else _in_words(m[0]), text)

    words = {word: _stand_in(word, lacking) for word in _WORD.findall(text)}
    # A stand-in that the article also uses as a word of its own is left as written.
    plain = {word.lower() for word, changed in words.items() if changed == word}
    originals = {new.lower(): old for old, new in words.items() if new.lower() not in plain}
    # An emoji's ASCII form is its name, which would put words in the article's mouth.
    others = {ord(c): " " if unicodedata.category(c) == "So" else anyascii(c) for c in lacking}
    return Transliterated(_WORD.sub(lambda word: words[word[0]], text).translate(others), originals)


def _in_words(sign: str) -> str:
    if sign in _SIGNS:
        return f" {_SIGNS[sign]} "
    digits = anyascii(sign).strip()
    return f" {digits}" if "/" in digits else f" {_SIGNS['^']} {digits}"


def _stand_in(word: str, lacking: set[str]) -> str:
    """One word again, in one script, so that it can be found in a headline."""
    if lacking.isdisjoint(word):
        return word
    is_latin = not regex.search(r"[^\p{Latin}\p{Common}\p{Inherited}]", word)
    spelled = "".join(c if is_latin and c not in lacking else anyascii(c) for c in word)
    return "".join(_WORD.findall(spelled)) or word
