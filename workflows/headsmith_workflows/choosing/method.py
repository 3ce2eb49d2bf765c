"""The round that fits a brand's taste, and changes no weight of any model."""

import time
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from headsmith_evaluator.options import Margins
from headsmith_evaluator.retraining.gate import MIN_ARTICLES, Check, decide, gate
from headsmith_evaluator.retraining.verdicts import Example, Round
from headsmith_evaluator.scoring.articles import key_of
from headsmith_evaluator.scoring.predictions import System
from headsmith_generator.choosing.pools import is_for
from headsmith_shared.model_store.folder import is_taste
from headsmith_shared.model_store.locate import ModelFolder, locate_model
from headsmith_shared.model_store.seen import SEEN, Seen, read_seen
from headsmith_shared.model_store.taste import Taste, read_taste, writer_of
from headsmith_shared.storage.atomic import write_atomically
from headsmith_shared.text.article import MAIN_SLOT, Article, slot_key
from headsmith_trainer.corpus.mix import Mix
from headsmith_trainer.corpus.stories import Story
from headsmith_workflows.choosing.cases import (
    Case,
    case_of,
    read_cases,
    without_stubs_or_copies,
    write_cases,
)
from headsmith_workflows.choosing.grader import grader_in_use
from headsmith_workflows.choosing.reading import add_pools, unread
from headsmith_workflows.choosing.trial import Compared, Learner, tested_of, trial
from headsmith_workflows.options import Plan
from headsmith_workflows.workspace import EXAMPLES, Challenge, TooLittleData, Workspace

_TIMED_ARTICLES = 3
_SECONDS_A_CASE = 0.01  # To fit and test.


@dataclass(frozen=True)
class LearningToChoose:
    """The `Method` of `--learn choose`. The taste is fitted for `grader_version`."""

    grader_version: str

    def stories(self, mix: Mix) -> list[Story]:
        new, older = mix.stories()
        return new + older

    def write_data(self, space: Workspace, mix: Mix) -> dict[str, int]:
        new, older = mix.stories()
        cases = [case_of(e, is_new=False) for e in older] + [case_of(e, is_new=True) for e in new]
        cases, left_for_later = without_stubs_or_copies(cases), len(mix.new) - len(new)
        new_count = sum(each.is_new for each in cases)
        older_count = len(cases) - new_count
        tested = tested_of(new_count, older_count, space.options.test_articles)
        if tested < MIN_ARTICLES:
            raise TooLittleData(
                f"{tested} articles could be tested, and the gate needs {MIN_ARTICLES}"
            )
        write_cases(space.folder, cases)
        return {
            "new": len(new),
            "older": older_count,
            "without_text": mix.without_text,
            "unread": len(unread(cases)),
            "test": tested,
            "picks": sum(bool(each.feedback.taken) for each in cases),
            "pairs": sum(len(each.feedback.pairs) for each in cases),
            "left_for_later": left_for_later,
        }

    def plan(self, space: Workspace, this: Round, current: ModelFolder) -> Plan:
        cases, seconds = read_cases(space.folder), 0.0
        if wanted := unread(cases):
            # The model is loaded for each sample, so the difference is the time for the articles.
            times = []
            for sample in (wanted[:1], wanted[1:2], wanted[2 : 3 + _TIMED_ARTICLES]):
                began = time.monotonic()
                add_pools(space, sample, _name_of(current))
                times.append(time.monotonic() - began)
            seconds = times[1] + max(0, times[2] - times[1]) / _TIMED_ARTICLES * len(wanted)
        fitting = 1 + round(_SECONDS_A_CASE * len(cases))
        return Plan(this.current, "taste", this.counts, fitting + round(seconds), fitting)

    def challenge(self, space: Workspace, this: Round, current: ModelFolder) -> Challenge:
        cases = read_cases(space.folder)
        old = read_taste(current.path) if is_taste(current.path) else None
        slot = _slot_to_learn(cases, old, space.options.learn_slot)
        grader = self.grader_version
        if slot == MAIN_SLOT and (wanted := unread(cases)):  # Titles are examples of no other.
            add_pools(space, wanted, _name_of(current))
            grader = grader_in_use(space.options.verifier, (each.feedback for each in wanted))
        space.caller.status("Learning the taste")
        writer = str(writer_of(current).path.resolve())
        as_now = Taste(model=writer, grader_version=grader, slot=slot, weights={})
        seen = Seen(keys={each.key for each in cases if each.has_pool})
        if old and is_for(old, slot):
            as_now = as_now.model_copy(update={"case": old.case})
            if old.grader_version == grader:  # Otherwise a server applies only its case.
                as_now = as_now.model_copy(update={"weights": old.weights})
                seen |= read_seen(current.path)
        its = [each for each in cases if not each.has_pool or each.slot == slot]
        attempt = _attempt(its, as_now, space, this.serves, only_the_case=False)
        if not attempt.is_better and attempt.taste.case != as_now.case:
            # A new order that the gate doubts should not cost the desk its letter case.
            plainer = _attempt(its, as_now, space, this.serves, only_the_case=True)
            if plainer.is_better:
                attempt = plainer
        folder = space.folder / "taste"
        attempt.taste.write(folder)
        write_atomically(folder / SEEN, seen.model_dump_json())
        return Challenge(locate_model(str(folder)), attempt.checks, attempt.examples, attempt.likes)


def _slot_to_learn(cases: list[Case], old: Taste | None, asked: str | None) -> str:
    """A brand has one taste, which keeps its slot unless another is asked for."""
    if asked:
        return slot_key(asked) or MAIN_SLOT
    if old:
        return old.slot or MAIN_SLOT
    slots = Counter(each.slot for each in cases if each.has_pool)
    slots[MAIN_SLOT] += len(unread(cases))
    return slots.most_common(1)[0][0]


class _Attempt(NamedTuple):
    """A taste, and how it did on the test articles."""

    taste: Taste
    likes: tuple[str, ...]
    checks: list[Check]
    examples: list[Example]

    @property
    def is_better(self) -> bool:
        return decide(self.checks).finding == "better"


def _attempt(
    cases: list[Case], as_now: Taste, space: Workspace, brands: list[str], *, only_the_case: bool
) -> _Attempt:
    learner = Learner(as_now, only_the_case=only_the_case)
    compared = trial(cases, as_now, learner, space.options.test_articles)
    taste, fitted = learner.result()
    likes = () if only_the_case else fitted.likes
    if taste.case != "any":
        likes = (*likes, f"{taste.case} case")
    checks = checks_of(compared, space.options.margins, brands)
    return _Attempt(taste, likes, checks, _examples(compared))


def checks_of(compared: list[Compared], margins: Margins, brands: list[str]) -> list[Check]:
    articles = [_article(each.case) for each in compared]
    old, new, suggested = System("current"), System("challenger"), set()
    for key, each in zip(map(key_of, articles), compared, strict=True):
        old.predictions[key], new.predictions[key] = each.current, each.challenger
        if each.case.feedback.suggested:
            suggested.add(key)
    return gate(old, new, articles, suggested, margins, brands)


def _name_of(model: ModelFolder) -> str:
    return model.name if model.commit else str(model.path)


def _article(case: Case) -> Article:
    """The gate tells articles apart by their text, which a stored pool comes without."""
    feedback = case.feedback
    return Article(feedback.article_text or case.key, title=feedback.headline, brand=feedback.brand)


def _examples(compared: list[Compared]) -> list[Example]:
    """The latest for which the first suggestion changes."""
    changed = [each for each in compared if each.current.texts[:1] != each.challenger.texts[:1]]
    return [
        Example(
            published=each.case.feedback.headline,
            current=each.current.texts,
            challenger=each.challenger.texts,
            article=each.case.name,
        )
        for each in changed[-EXAMPLES:]
    ]
