"""The numbers and names of an article, which a headline must be free to copy whole."""

from bisect import bisect_left

import regex

_NUMBER = r"\d+(?:(?:[.,:/\-–]| (?=\d{3}\b))\d+)*"
_NAME_PART = r"\p{Lu}[\p{L}\p{M}\d]*"
_NAME = rf"{_NAME_PART}(?:(?:[ \-'’&]|\. ?(?=\p{{Lu}}\b)){_NAME_PART})*(?:(?<=\.\p{{Lu}})\.)?"
_SPAN = regex.compile(rf"{_NUMBER}|{_NAME}")
_LONGEST = 64  # Bytes. Anything longer is a run of capitalised words, not a name.


class Copyable:
    """An article's numbers and names, which the repeat penalty must not stop a beam copying."""

    def __init__(self, article: str) -> None:
        spans = set()
        for span in _SPAN.findall(article):
            # "Visiting Bora Bora" may open a sentence, so a name can start at any of its words.
            words = [span] if span[0].isdigit() else span.split(" ")
            for first in range(len(words)):
                spans.add(" ".join(words[first : first + 8]).encode()[:_LONGEST])
        self._spans, self._initials = sorted(spans), {span[0] for span in spans}

    def begins(self, text: bytes) -> bool:
        """Whether some number or name starts with `text`."""
        index = bisect_left(self._spans, text)
        return index < len(self._spans) and self._spans[index].startswith(text)

    def under_way(
        self, copies: tuple[bytes, ...], written: bytes, piece: bytes
    ) -> tuple[bytes, ...]:
        """The numbers and names that are half copied once `piece` follows `written`."""
        if not copies and self._initials.isdisjoint(piece):
            return ()
        text = written[-1:] + piece
        word_starts = (
            text[at:]
            for at in range(len(text) - len(piece), len(text))
            if text[at] in self._initials and (at == 0 or not _within_word(text[at - 1 : at + 1]))
        )
        return tuple(filter(self.begins, [*(copy + piece for copy in copies), *word_starts]))


def _within_word(pair: bytes) -> bool:
    # "1,000" is under way in "€1,000" and "x1,000", but "000" does not begin anew in "1000".
    return pair[:1].isdigit() if pair[1:].isdigit() else pair[:1].isalpha()
