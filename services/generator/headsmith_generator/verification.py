"""The verify stage: which of a request's headlines a verifier is asked about, and which stay."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from headsmith.v1 import generator_pb2 as pb
from headsmith_generator.analysis.article_index import ArticleIndex
from headsmith_generator.drafting import SlotDrafts, searched_again
from headsmith_generator.ranking import Candidate, Reranker
from headsmith_generator.text_threads import all_or_none, in_thread
from headsmith_generator.verifiers.base import Findings, Grading, Verifier
from headsmith_generator.writers.base import Writer
from headsmith_shared.text.words import has_near_copies, words_of

_LIKELY_FALSE = 0.5  # With less support, a headline is more likely false than true.
DOUBTS = (pb.WARNING_KIND_UNSUPPORTED, pb.WARNING_KIND_LEGAL)


class Offer(NamedTuple):
    """The headlines that one slot gets, the best first."""

    slot: SlotDrafts
    chosen: list[Candidate]
    own_warnings: list[pb.Warning]  # About the editor's own headline.
    allowed: list[Candidate]  # All that could have been chosen.
    reranker: Reranker

    def is_settled(self, grading: Grading) -> bool:
        """Whether a second search is unlikely to be worth its time."""
        is_sure = all(each.findings.support >= grading.sure_support for each in self.chosen)
        is_full = len(self.chosen) == self.slot.task.count
        return is_sure and is_full and not has_near_copies(e.draft.text for e in self.chosen)


def unverified_offer(slot: SlotDrafts, writer: Writer) -> Offer:
    reranker = slot.reranker(writer.ranking)
    chosen = reranker.rerank(slot.candidates, slot.task.count)
    return Offer(slot, chosen, slot.own_warnings, slot.candidates, reranker)


class Verification:
    """One request's use of a verifier. No headline is asked about twice, whatever its slot."""

    def __init__(
        self, verifier: Verifier, article: ArticleIndex, writer: Writer, offers_doubtful: bool
    ) -> None:
        """With `offers_doubtful`, even the grader's doubts only put a headline last."""
        self._verifier, self._article, self._writer = verifier, article, writer
        self._withholding = None if offers_doubtful else verifier.grading
        self._findings: dict[str, Findings] = {}

    async def offers(self, slots: Sequence[SlotDrafts]) -> list[Offer]:
        """Where the grader is not sure of a full set, the writer searches again."""
        offers = await self._verified(slots)
        if not (grading := self._withholding):
            return offers
        slots = await all_or_none(self._widened(each, grading) for each in offers)
        if all(slot is offer.slot for slot, offer in zip(slots, offers, strict=True)):
            return offers
        return await self._verified(slots)

    async def _widened(self, offer: Offer, grading: Grading) -> SlotDrafts:
        if offer.is_settled(grading):
            return offer.slot
        afresh = _has_doubt(offer.own_warnings)
        return await searched_again(self._article, offer.slot, self._writer, afresh=afresh)

    async def _verified(self, slots: Sequence[SlotDrafts]) -> list[Offer]:
        """Verify as many of each slot's best as the verifier has time for, in one batch."""
        bests = await in_thread(lambda: list(map(self._best_unverified, slots)))
        task, texts = slots[0].task, [each.draft.text for best in bests for each in best]
        if task.rules.own_headline:
            texts.append(task.rules.own_headline)
        texts = [each for each in dict.fromkeys(texts) if each not in self._findings]
        found = await self._verifier.verify(self._article, texts, task.deadline)
        self._findings.update(zip(texts, found, strict=True))
        return await in_thread(lambda: list(map(self._offer, slots)))

    def _best_unverified(self, slot: SlotDrafts) -> list[Candidate]:
        unverified = [each for each in slot.candidates if each.draft.text not in self._findings]
        if self._withholding:  # The grader would only add to word matching's warnings.
            unverified = [each for each in unverified if _has_no_stray_fact(each, slot)]
        most = slot.task.count + self._verifier.spares
        return slot.reranker(self._writer.ranking).rerank(unverified, most)

    def _offer(self, slot: SlotDrafts) -> Offer:
        verified = [
            Candidate(each.draft, self._findings[each.draft.text])
            for each in slot.candidates
            if each.draft.text in self._findings
        ]
        own = slot.task.rules.own_headline
        own_warnings = self._findings[own].warnings if own else []
        if _has_doubt(own_warnings):  # A doubtful version is then likely to have the same fault.
            verified = [each for each in verified if not _has_doubt(each.findings.warnings)]
        if self._withholding:
            may_offer = partial(
                self._withholding.may_offer, is_sentence=slot.task.rules.slot.sentence
            )
            kept = [each for each in verified if may_offer(each.findings)]
            kept = [each for each in kept if not _has_doubt(each.findings.warnings)]
            kept = [each for each in kept if _has_no_stray_fact(each, slot)]
        else:
            kept = _likely_true(verified)
        grading = self._verifier.grading
        reranker = slot.reranker(grading.ranking if grading else self._writer.ranking)
        return Offer(slot, reranker.rerank(kept, slot.task.count), own_warnings, kept, reranker)


def _has_doubt(warnings: list[pb.Warning]) -> bool:
    return any(each.kind in DOUBTS for each in warnings)


def _has_no_stray_fact(candidate: Candidate, slot: SlotDrafts) -> bool:
    """A warning about a word that the editor demanded does not count, since all must have it."""
    rules = slot.task.rules
    typed = set(words_of(" ".join((rules.prefix, *rules.required))))
    return all(
        each.kind in DOUBTS or typed.issuperset(words_of(each.text))
        for each in candidate.findings.warnings
    )


def _likely_true(verified: list[Candidate]) -> list[Candidate]:
    """If all are likely false, the editor gets the least bad one, with its warning."""
    kept = [each for each in verified if each.findings.support >= _LIKELY_FALSE]
    return kept or sorted(verified, key=lambda each: each.findings.support)[-1:]
