"""The write and filter stages for one slot, with a second search if the first leaves too few."""

from dataclasses import dataclass, replace

from headsmith.v1 import generator_pb2 as pb
from headsmith_generator.analysis.article_index import ArticleIndex
from headsmith_generator.filters import Filtered, filter_drafts
from headsmith_generator.ranking import Candidate, Reranker
from headsmith_generator.text_threads import in_thread
from headsmith_generator.validation import DEFAULT_COUNT
from headsmith_generator.verifiers.hedges import has_wrong_subject
from headsmith_generator.verifiers.lexical import LexicalVerifier, compare
from headsmith_generator.writers.base import Writer, WritingTask, Written
from headsmith_shared.errors import HeadsmithError
from headsmith_shared.model_store.manifest import RankingWeights


@dataclass(frozen=True)
class SlotDrafts:
    """What was written for one slot and passed the filter, with its lexical findings."""

    task: WritingTask
    written: Written
    filtered: Filtered
    candidates: list[Candidate]
    own_warnings: list[pb.Warning]  # The lexical ones about the editor's own headline.
    may_search_again: bool
    has_searched_again: bool = False
    refusal: str = ""  # Why a second search was not possible, if one was needed.

    def reranker(self, weights: RankingWeights) -> Reranker:
        return Reranker(weights, self.task.rules, self.filtered.passed)


async def draft_slot(
    article: ArticleIndex, task: WritingTask, writer: Writer, may_search_again: bool
) -> SlotDrafts:
    """Write once more if too few of the filtered headlines have only the article's names."""
    slot = await _filtered(article, task, writer, await writer.write(task), may_search_again)
    inventions = sum(each.invents_a_name for each in slot.candidates)
    mostly_invents = 2 * inventions > len(slot.candidates)
    # The few that remain of such a search are poor, so a small count needs a choice too.
    enough = max(task.count, DEFAULT_COUNT) if mostly_invents else task.count
    if len(slot.candidates) - inventions < enough:
        return await searched_again(article, slot, writer, only_own_names=mostly_invents)
    return slot


async def searched_again(
    article: ArticleIndex,
    slot: SlotDrafts,
    writer: Writer,
    *,
    only_own_names: bool = False,
    afresh: bool = False,
) -> SlotDrafts:
    """The slot with the drafts of a second search too. There is a third only if it is `afresh`.

    The writer is then not shown the editor's own headline, whose fault it would copy.
    """
    if not (slot.may_search_again or (afresh and slot.has_searched_again)):
        return slot
    task = replace(slot.task, is_retry=True, only_own_names=only_own_names)
    if afresh:
        task = replace(task, rules=replace(task.rules, own_headline=""))
    try:
        second = await writer.write(task)
    except HeadsmithError as error:  # Too few headlines are better than none.
        refusal = f". A second search was not possible: {error}"
        return replace(slot, may_search_again=False, refusal=refusal)
    both = replace(slot.written, drafts=slot.written.drafts + second.drafts)
    widened = await _filtered(article, slot.task, writer, both, may_search_again=False)
    return replace(widened, has_searched_again=True)


async def _filtered(
    article: ArticleIndex,
    task: WritingTask,
    writer: Writer,
    written: Written,
    may_search_again: bool,
) -> SlotDrafts:
    filtered = await in_thread(filter_drafts, written.drafts, article, task, writer)
    texts = [each.text for each in filtered.distinct]
    findings = await LexicalVerifier().verify(article, texts, task.deadline)
    candidates = list(map(Candidate, filtered.distinct, findings))
    if required := task.rules.required:
        candidates = [e for e in candidates if not has_wrong_subject(e.findings.match, required)]
    own_warnings = []
    if task.rules.own_headline:
        own_warnings = (await in_thread(compare, task.rules.own_headline, article)).warnings
        candidates = [each for each in candidates if not each.repeats_a_fact_of(own_warnings)]
    return SlotDrafts(task, written, filtered, candidates, own_warnings, may_search_again)
