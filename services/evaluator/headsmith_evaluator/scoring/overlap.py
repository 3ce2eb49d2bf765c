"""ROUGE, BLEU and chrF against the published headline, from 0 to 100, in any script and case."""

import unicodedata
from collections import Counter
from collections.abc import Sequence

import regex
from ftfy.fixes import uncurl_quotes
from rapidfuzz.distance import LCSseq
from sacrebleu.metrics.bleu import BLEU
from sacrebleu.metrics.chrf import CHRF

from headsmith_shared.text.words import UNSPACED, words_of

METRICS = {
    "rouge1": "ROUGE-1",
    "rouge2": "ROUGE-2",
    "rougeL": "ROUGE-L",
    "bleu2": "BLEU-2",
    "chrf": "chrF",
}

_BLEU = BLEU(lowercase=True, tokenize="intl", max_ngram_order=2, effective_order=True, force=True)
_CHRF = CHRF(lowercase=True)
_UNSPACED = regex.compile(f"[{UNSPACED}]")


def overlap(headline: str, published: str) -> list[float]:
    """The headline's scores, in the order of `METRICS`."""
    ours, theirs = words_of(headline), words_of(published)
    return [
        rouge_n(ours, theirs, 1),
        rouge_n(ours, theirs, 2),
        rouge_l(ours, theirs),
        bleu2(headline, published),
        _CHRF.sentence_score(_plain(headline), [_plain(published)]).score,
    ]


def bleu2(headline: str, published: str) -> float:
    return min(100.0, _BLEU.sentence_score(_plain(headline), [_plain(published)]).score)


def corpus_scores(headlines: Sequence[str], published: Sequence[str]) -> dict[str, float]:
    """Corpus-level BLEU-2 and chrF, from counts pooled over all pairs as sacrebleu pools them."""
    ours = list(map(_plain, headlines))
    theirs = [list(map(_plain, published))]  # sacrebleu takes a list of reference sets.
    return {
        "corpus_bleu2": min(100.0, _BLEU.corpus_score(ours, theirs).score),
        "corpus_chrf": _CHRF.corpus_score(ours, theirs).score,
    }


def rouge_n(ours: Sequence[str], theirs: Sequence[str], n: int) -> float:
    a, b = (
        Counter(tuple(words[at : at + n]) for at in range(len(words) - n + 1))
        for words in (ours, theirs)
    )
    return _f_score((a & b).total(), a.total() + b.total())


def rouge_l(ours: Sequence[str], theirs: Sequence[str]) -> float:
    """ROUGE-L (Lin, 2004): the F1 score of the longest common subsequence of words."""
    return _f_score(LCSseq.similarity(ours, theirs), len(ours) + len(theirs))


def _f_score(shared: int, both_lengths: int) -> float:
    return 200 * shared / both_lengths if shared else 0.0


def _plain(text: str) -> str:
    """Straighten quotation marks, and put spaces into scripts without any, as BLEU needs them."""
    return _UNSPACED.sub(r" \g<0> ", uncurl_quotes(unicodedata.normalize("NFKC", text)))
