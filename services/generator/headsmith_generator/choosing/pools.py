"""A slot's pool of true headlines, and the one that a taste puts first.

A server and the gate of a retrain both call `order_for`, so the gate sees what editors would get.
"""

from collections.abc import Mapping

from headsmith.v1.events_pb2 import Pool, PoolEntry
from headsmith_generator.choosing.features import manner_of, substance_of
from headsmith_generator.ranking import Candidate, Reranker
from headsmith_shared.model_store.taste import LetterCase, Taste
from headsmith_shared.text.article import MAIN_SLOT, MAX_POOL_ENTRIES, slot_key
from headsmith_shared.text.lexicon import language_of
from headsmith_shared.text.words import overlap_of, words_of

# A taste may put a headline first only if it is about as safe as the ranking's own first.
_SUPPORT_SLACK, _GUILT_SLACK = 0.03, 0.01


def pool_of(
    chosen: list[Candidate], others: list[Candidate], reranker: Reranker, main_writer: str
) -> Pool:
    pool = Pool(set_size=min(len(chosen), MAX_POOL_ENTRIES))
    for each in [*chosen, *others][:MAX_POOL_ENTRIES]:
        substance, findings = substance_of(each, reranker, main_writer), each.findings
        pool.language = findings.match.language.code
        pool.feature_names[:] = substance
        pool.entries.add(
            text=each.draft.text,
            points=reranker.score(each),
            support=findings.support,
            guilt=findings.guilt,
            good=findings.good,
            is_warned_of=bool(findings.warnings),
            features=substance.values(),
        )
    return pool


def features_of(entry: PoolEntry, pool: Pool) -> dict[str, float]:
    stored = dict(zip(pool.feature_names, entry.features, strict=True))
    return stored | manner_of(entry.text, language_of(pool.language))


def in_case(entry: PoolEntry, case: LetterCase) -> str:
    spellings = {"sentence": entry.in_sentence_case, "title": entry.in_title_case}
    return spellings.get(case) or entry.text


def is_for(taste: Taste, slot: str) -> bool:
    return (taste.slot or MAIN_SLOT) == (slot_key(slot) or MAIN_SLOT)


def weights_for(taste: Taste | None, pool: Pool) -> Mapping[str, float]:
    """Empty unless the taste was fitted for this slot, on this grader's ranking."""
    if taste and is_for(taste, pool.slot) and taste.grader_version == pool.grader_version:
        return taste.weights
    return {}


def order_for(weights: Mapping[str, float], pool: Pool) -> list[int]:
    """The numbers of the entries to offer. The favourite comes first, and the rest stay in order.

    A favourite from outside the set takes the place of the headline that it is most like.
    """
    order = list(range(pool.set_size))
    if not (weights and order):
        return order
    first = favourite(weights, pool, list(range(len(pool.entries))))
    words = words_of(pool.entries[first].text)
    if first in order:
        order.remove(first)
    else:
        order.remove(max(order, key=lambda at: overlap_of(words, words_of(pool.entries[at].text))))
    return [first, *order]


def favourite(weights: Mapping[str, float], pool: Pool, among: list[int]) -> int:
    """The entry of these that would come first."""
    if not weights:
        return min(among)

    def points(at: int) -> float:
        features = features_of(pool.entries[at], pool)
        gains = (weights.get(name, 0) * value for name, value in features.items())
        return pool.entries[at].points + sum(gains)

    safe = [at for at in among if may_come_first(pool.entries[at], pool)]
    return max(safe, key=points) if safe else min(among)


def may_come_first(entry: PoolEntry, pool: Pool) -> bool:
    usual = pool.entries[0]
    return (
        not entry.is_warned_of
        and entry.support >= usual.support - _SUPPORT_SLACK
        and entry.guilt <= usual.guilt + _GUILT_SLACK
    )
