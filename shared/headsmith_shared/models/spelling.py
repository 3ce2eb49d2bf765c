"""Stand-ins for characters that a vocabulary lacks, and the way back from them.

T5 cannot write "Łódź". Left alone it would read "<unk>ód<unk>" and write "ód". So it reads
"Lódz", and where it writes that word, the article's spelling is put back.
"""

import unicodedata
from dataclasses import dataclass

import regex
from anyascii import anyascii

from headsmith_shared.models.vocabulary import Vocabulary

_WORD = regex.compile(r"[\p{L}\p{M}]+")


@dataclass(frozen=True)
class Respelled:
    text: str
    originals: dict[
        str, str
    ]  # The article's spelling of each changed word, by lower-cased stand-in.

    def restore(self, headline: str) -> str:
        def original(match: regex.Match[str]) -> str:
            written = match[0]
            word = self.originals.get(written.lower(), written)
            if written.isupper() and len(written) > 1:
                return word.upper()
            return word[0].upper() + word[1:] if written[0].isupper() else word

        return _WORD.sub(original, headline) if self.originals else headline


def respell(text: str, vocabulary: Vocabulary) -> Respelled:
    stand_ins = {
        ord(character): _stand_in(character)
        for character in set(text)
        if not character.isascii() and not vocabulary.can_spell(character)
    }
    if not stand_ins:
        return Respelled(text, {})
    words = {word: word.translate(stand_ins) for word in _WORD.findall(text)}
    # A stand-in that the article also uses as a word of its own is left as written.
    plain = {word.lower() for word, changed in words.items() if changed == word}
    originals = {new.lower(): old for old, new in words.items() if new.lower() not in plain}
    return Respelled(text.translate(stand_ins), originals)


def _stand_in(character: str) -> str:
    # An emoji's stand-in is its name, which would put words in the article's mouth.
    return " " if unicodedata.category(character) == "So" else anyascii(character)
