"""Choosing a response's suggestions from what the search found."""

import uuid

from headsmith.v1 import generator_pb2 as pb
from headsmith_generator.tidying import tidy
from headsmith_shared.decoding.outcome import Hypothesis, Outcome
from headsmith_shared.decoding.settings import SearchSettings
from headsmith_shared.models.spelling import Respelled
from headsmith_shared.models.vocabulary import Vocabulary
from headsmith_shared.text.words import fold


def raw_suggestions(outcome: Outcome, vocabulary: Vocabulary) -> list[pb.Suggestion]:
    suggestions = []
    for hypothesis in outcome.results:
        suggestions.append(_suggestion(hypothesis, _written(hypothesis, vocabulary)))
        suggestions[-1].token_ids.extend(hypothesis.tokens)
    return suggestions


def distinct_suggestions(
    outcome: Outcome, count: int, vocabulary: Vocabulary, article: Respelled
) -> list[pb.Suggestion]:
    """The groups' results in order, then spares in place of repeats, and cut-off ones last."""
    chosen: dict[str, pb.Suggestion] = {}
    for hypothesis in sorted(outcome.results + outcome.spares, key=lambda each: not each.finished):
        written = article.restore(_written(hypothesis, vocabulary))
        text = tidy(written, finished=hypothesis.finished)
        if (key := fold(text)) and key not in chosen:
            chosen[key] = _suggestion(hypothesis, text)
    return list(chosen.values())[:count]


def explain_shortfall(outcome: Outcome, found: int, count: int, settings: SearchSettings) -> str:
    if found >= count:
        return ""
    if not all(hypothesis.finished for hypothesis in outcome.results):
        cause = f"headlines were cut off at {settings.max_tokens} tokens; raise max_tokens"
    elif settings.width < count:
        cause = f"groups × beams is only {settings.width}"
    else:
        remedy = "temperature" if settings.sampling else "diversity"
        cause = f"the others were repeats; raise groups or {remedy}"
    return f"found {found} of {count} different headlines: {cause}"


def _written(hypothesis: Hypothesis, vocabulary: Vocabulary) -> str:
    return vocabulary.decode(hypothesis.tokens[:-1] if hypothesis.finished else hypothesis.tokens)


def _suggestion(hypothesis: Hypothesis, text: str) -> pb.Suggestion:
    return pb.Suggestion(
        id=str(uuid.uuid4()),
        text=text,
        score=hypothesis.score,
        log_probability=hypothesis.log_probability,
        mean_log_probability=hypothesis.mean_log_probability,
        entropy=hypothesis.mean_entropy,
    )
