"""Where a brand's taste acts on a request: on a slot's letter case, and on its first headline."""

from dataclasses import replace

from headsmith.v1.events_pb2 import Pool
from headsmith_generator.choosing.pools import is_for, order_for, pool_of, weights_for
from headsmith_generator.ranking import Candidate
from headsmith_generator.rules.resolved import ResolvedRules
from headsmith_generator.style.edits import restyle
from headsmith_generator.style.house import Style
from headsmith_generator.verification import Offer
from headsmith_generator.writers.base import Writer
from headsmith_shared.model_store.taste import Taste
from headsmith_shared.text.lexicon import Language
from headsmith_shared.text.words import has_near_copies


def in_the_desks_case(
    rules: ResolvedRules, slot: str, taste: Taste | None, language: Language
) -> ResolvedRules:
    if not (taste and is_for(taste, slot) and _leaves_case_open(rules, language)):
        return rules
    return replace(rules, style=rules.style.model_copy(update={"case": taste.case}))


def to_taste(
    offer: Offer, house_rules: ResolvedRules, writer: Writer, grader_version: str
) -> tuple[list[Candidate], Pool | None]:
    """The headlines to offer, and the pool to keep with the generation.

    What an editor asks for in words outranks any taste, and teaches none.
    """
    task, rules = offer.slot.task, offer.slot.task.rules
    if rules.own_headline or rules.instructions or rules.slot.sentence or not offer.chosen:
        return offer.chosen, None
    others = []
    for each in sorted(offer.allowed, key=offer.reranker.score, reverse=True):
        is_avoided = any(has_near_copies((each.draft.text, text)) for text in rules.avoided)
        if each not in offer.chosen and not (is_avoided or each.findings.warnings):
            others.append(each)
    pool = pool_of(offer.chosen, others, offer.reranker, writer.version)
    pool.slot, pool.grader_version = task.slot, grader_version
    entries = [*offer.chosen, *others]
    if _leaves_case_open(house_rules, offer.chosen[0].findings.match.language):
        for entry, each in zip(pool.entries, entries, strict=False):
            entry.in_sentence_case = _if_changed(each, Style(case="sentence"))
            entry.in_title_case = _if_changed(each, Style(case="title"))
    order = order_for(weights_for(writer.taste, pool), pool)
    return [entries[at] for at in order] + offer.chosen[pool.set_size :], pool


def _leaves_case_open(rules: ResolvedRules, language: Language) -> bool:
    has_two_cases = language.minor_words and not language.has_headline_style
    return bool(has_two_cases) and rules.style.case == "any"


def _if_changed(candidate: Candidate, style: Style) -> str:
    text = restyle(candidate.draft.text, style, candidate.findings.match.article)
    return "" if text == candidate.draft.text else text
