"""Choosing the sentences that hold an article's news, for a model that cannot read them all."""

import math
from collections import Counter
from itertools import chain, takewhile

import regex

from headsmith_shared.text.split_article import SplitArticle

_ENDS_A_SENTENCE = regex.compile(r"""[.!?…。]["'’”»)\]]*$""")
_TIME = regex.compile(
    r"^\[?([012]?\d)(?::|\.(?=\d\d ?[ap]))([0-5]\d)(?i: ?([ap])\.?m\b\.?|\b)"
    r"(?: (?:[A-Z]{1,2}T|CEST|UTC)\b)?\]?(?:[ :–—-]+|$)"
)
_LEAST_ENTRIES = 3  # A live blog has this many timed entries, and they make up most of it.
_HALF_WAY = 20  # A sentence this far into the article needs twice the score to be chosen.


def news_of(article: SplitArticle, characters: int) -> str:
    """At most so many characters of the article's most central sentences, in their own order."""
    if entries := _newest_first(article.text):
        return "\n".join(entries)[:characters]
    sentences = list(map(article.without_dateline, range(len(article.sentences))))
    # A sentence that stands twice, as a gallery's captions do, counts once.
    distinct = sorted({text: at for at, text in reversed(list(enumerate(sentences)))}.values())
    prose = [at for at in distinct if _is_prose(sentences[at])]
    if 2 * sum(len(sentences[at]) for at in prose) < sum(len(sentences[at]) for at in distinct):
        prose = distinct  # These are notes or a list, and not a finished story.
    keys = {at: set(article.keys[at]) for at in prose}
    counts = Counter(chain.from_iterable(keys.values()))
    worth = {key: article.language.weight(key) * math.log(count) for key, count in counts.items()}

    def centrality(at: int) -> float:
        """How much a sentence is about what the other sentences keep coming back to."""
        shared = math.fsum(map(worth.__getitem__, keys[at]))
        return shared / math.sqrt(len(keys[at]) + 1)

    scores = {at: centrality(at) / (1 + place / _HALF_WAY) for place, at in enumerate(prose)}
    chosen, room = list[int](), characters
    for at in sorted(prose, key=scores.__getitem__, reverse=True):
        if len(sentences[at]) < room or not chosen:
            chosen.append(at)
            room -= len(sentences[at]) + 1
    return " ".join(sentences[at] for at in sorted(chosen))


def _is_prose(sentence: str) -> bool:
    """Bylines, subheadings, links and most captions do not end as a sentence does."""
    return bool(_ENDS_A_SENTENCE.search(sentence)) and not sentence.isupper()


def _newest_first(text: str) -> list[str]:
    """A live blog's entries without their times. Any other article has none."""
    entries: list[tuple[int, list[str]]] = []  # Each has its minute of the day, and its lines.
    for line in text.splitlines():
        if found := _TIME.match(line):
            hour = int(found[1])
            if found[3]:
                hour = hour % 12 + (12 if found[3].lower() == "p" else 0)
            entries.append((60 * hour + int(found[2]), [line[found.end() :]]))
        elif entries:
            entries[-1][1].append(line)
    texts = [" ".join(filter(None, lines)) for _, lines in sorted(entries, reverse=True)]
    introduction = "".join(takewhile(lambda line: not _TIME.match(line), text.splitlines()))
    is_live = len(texts) >= _LEAST_ENTRIES and sum(map(len, texts)) > 3 * len(introduction)
    return texts if is_live else []
