"""Warnings about true words that mislead: a dropped hedge or denial, or the wrong subject.

The grader sees the first two itself. These rules serve where it does not run, as in Finnish.
"""

from collections.abc import Iterator, Sequence
from itertools import dropwhile

import regex

from headsmith.v1 import generator_pb2 as pb
from headsmith_generator.analysis.headline_match import HeadlineMatch
from headsmith_generator.analysis.phrases import Phrases
from headsmith_generator.analysis.spans import warning
from headsmith_shared.errors import shorten

# A question or a quote leaves a claim open.
_OPEN_CLAIM = regex.compile(r"""\?|(?<!\w)['"‘“]""")
_CLAUSE_END = regex.compile(r"[,;:—–()]|--")
_QUOTED_CHARACTERS = 240
_LONGEST_SENTENCE = 1000  # Characters. A longer one is a list or a table, and slow to search.


def unsupported(
    headline: str,
    finding: str,
    sentence: str,
    kind: "pb.WarningKind.ValueType" = pb.WARNING_KIND_UNSUPPORTED,
) -> pb.Warning:
    """A warning about the whole headline, with the sentence that an editor should read."""
    found = warning(kind, headline, 0, len(headline), "")
    found.message = f"{finding} Read: “{shorten(sentence, _QUOTED_CHARACTERS)}”"
    return found


def dropped_hedges(match: HeadlineMatch, evidence: int) -> Iterator[pb.Warning]:
    """Whether the evidence puts a word such as "may" or "former" before what the headline says."""
    article, language = match.article, match.language
    sentence, words = article.sentences[evidence], article.words[evidence]
    own = set(match.keys)
    claimed = [word.key for word in match.words if language.is_content(word.key)]
    if len(sentence) > _LONGEST_SENTENCE or not Phrases(language.hedge_phrases).find(sentence):
        return
    for hedge in language.hedges:
        if own & hedge.kept_by or (hedge.kept_by_doubt and _OPEN_CLAIM.search(match.text)):
            continue
        for found in Phrases(hedge.phrases).find_all(sentence):
            clause = _CLAUSE_END.search(sentence, found.end)
            end = clause.start() if clause else len(sentence)
            after = [word for word in words if found.end <= word.start < end]
            governed = next((w.key for w in after if language.is_content(w.key)), "")
            # A word that the sentence also has without the hedge is not in doubt.
            is_single = sum(article.same(governed, each.key) for each in words) == 1
            if (
                is_single
                and found.text != "May"
                and any(article.same(governed, key) for key in claimed)
            ):
                yield unsupported(match.text, f"It drops the article’s “{found.text}”.", sentence)
                return


def dropped_disputes(match: HeadlineMatch, evidence: int) -> Iterator[pb.Warning]:
    """Whether the headline is all from a clause after words such as "denied reports that"."""
    article, language = match.article, match.language
    sentence, words = article.sentences[evidence], article.words[evidence]
    if len(sentence) > _LONGEST_SENTENCE:
        return
    disputes = (each for each in words if each.key.startswith(language.disputing))
    dispute = next(disputes, None)
    if not dispute or any(each.key.startswith(language.disputing) for each in match.words):
        return
    later = (each for each in words if each.start > dispute.start)
    clause = list(dropwhile(lambda each: each.key not in language.complementisers, later))
    claimed = [
        word.key
        for word, sentences in zip(match.words, match.sentences_with, strict=True)
        if evidence in sentences and language.is_content(word.key)
    ]
    if claimed and all(any(article.same(key, each.key) for each in clause) for key in claimed):
        dropped = sentence[dispute.start : dispute.end]
        yield unsupported(match.text, f"It drops the article’s “{dropped}”.", sentence)


def has_wrong_subject(match: HeadlineMatch, required: Sequence[str]) -> bool:
    """Whether a required name opens the headline, and is not in the sentence that has the rest.

    A name in the first sentence is the story's own subject, which later ones may only call "it".
    """
    name = Phrases(tuple(required)).find(match.text)
    if not name or name.start or name.text.islower():
        return False
    named, rest = set[int](), list[set[int]]()
    for word, sentences in zip(match.words, match.sentences_with, strict=True):
        if word.start < name.end:
            named |= sentences
        elif sentences and match.language.is_content(word.key):
            rest.append(sentences)
    held = {at: sum(at in each for each in rest) for at in sorted(set[int]().union(*rest))}
    most = max(held.values(), default=0)
    best = [at for at in held if held[at] == most]
    is_apart = bool(named and best) and named.isdisjoint([0, *best])
    return is_apart and match.is_known_name(match.words[0])
