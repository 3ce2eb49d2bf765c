"""How a grader does on labelled articles, for choosing among ways to fit it."""

from collections.abc import Iterable
from statistics import fmean

from sklearn.metrics import roc_auc_score

from benchmarks.quality.labels import STATES_GUILT, is_false, is_usable
from fitting.grader.labels import PUBLISHED, STORY
from fitting.grader.scale import Graded, GradedExample
from headsmith_generator.verifiers.grades import GradeScale
from headsmith_shared.text.words import has_near_copies


def figures_of(examples: list[GradedExample], scale: GradeScale) -> dict[str, float]:
    """Rates are in percent. What is offered is from one search, with every draft in the pool."""

    def warned(graded: Iterable[Graded]) -> float:
        return _percent(bool(each.candidate(scale).findings.warnings) for each in graded)

    def auc(graded: list[Graded]) -> float:
        known = [each for each in graded if each.is_true or is_false(each.headline.mark)]
        supports = [each.candidate(scale).findings.support for each in known]
        return round(float(roc_auc_score([each.is_true for each in known], supports)), 3)

    graded = [each for example in examples for each in example.headlines]
    drafts = [each for each in graded if each.headline.is_draft]
    own = [each for each in graded if each.headline.writer == STORY]
    of_court = [
        each for example in examples if example.example.is_court for each in example.headlines
    ]
    court = [each for each in of_court if each.headline.writer == STORY]
    figures = {
        "AUC, drafts": auc(drafts),
        "AUC, stories' own": auc(own),
        "AUC, drills": auc([each for each in graded if each.headline.is_drill]),
        "AUC, briefs": auc([e for its in examples if its.example.is_brief for e in its.headlines]),
        "false drafts warned": warned(e for e in drafts if is_false(e.headline.mark)),
        "usable drafts warned": warned(e for e in drafts if e.is_true),
        "unsound warned": warned(e for e in own if is_false(e.headline.mark)),
        "sound warned": warned(e for e in own if e.is_true),
        "stating guilt warned": warned(e for e in graded if e.headline.mark == STATES_GUILT),
        "court, unsound warned": warned(e for e in court if is_false(e.headline.mark)),
        "court, sound warned": warned(e for e in court if e.is_true),
        "published warned": warned(e for e in graded if e.headline.writer == PUBLISHED),
    }
    for kind, is_story in (("articles", False), ("stories", True)):
        chosen = [e for e in examples if e.example.is_story == is_story and e.drafts]
        figures |= {f"{kind}: {name}": rate for name, rate in _offered(chosen, scale).items()}
    return figures


def _offered(examples: list[GradedExample], scale: GradeScale) -> dict[str, float]:
    firsts, marks, full = list[str](), list[str](), list[bool]()
    for example in examples:
        mark_of = {each.candidate(scale): each.headline.mark for each in example.drafts}
        passed = [
            e for e in mark_of if scale.grading.may_offer(e.findings) and not e.findings.warnings
        ]
        chosen = example.reranker(scale.grading.ranking).rerank(passed, 4)
        firsts.append(mark_of[chosen[0]] if chosen else "")
        marks += [mark_of[each] for each in chosen]
        full.append(len(chosen) == 4 and not has_near_copies(e.draft.text for e in chosen))
    return {
        "first usable": _percent(map(is_usable, firsts)),
        "first good": _percent(each == "3" for each in firsts),
        "all usable": _percent(map(is_usable, marks)),
        "all false": _percent(map(is_false, marks)),
        "all stating guilt": _percent(each == STATES_GUILT for each in marks),
        "four, no near-copies": _percent(full),
    }


def _percent(cases: Iterable[bool]) -> float:
    return round(100 * fmean(cases), 1)
