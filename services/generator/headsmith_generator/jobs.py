"""From a request to a job for the engine. These can be slow, so they run off the event loop."""

from dataclasses import dataclass, replace

from headsmith.v1 import generator_pb2 as pb
from headsmith_generator import requests
from headsmith_generator.engine.job import Job
from headsmith_generator.facts.source import Source
from headsmith_generator.options import Limits
from headsmith_generator.rules.brief import Brief
from headsmith_generator.rules.copying import Copyable
from headsmith_generator.rules.dictation import ForcedDecoding
from headsmith_generator.rules.editorial import EditorialRules
from headsmith_generator.rules.headline import HeadlineRules
from headsmith_generator.rules.tokenised import TokenisedBrief
from headsmith_generator.running_model import RunningModel
from headsmith_generator.suggestions import Shortlist
from headsmith_shared.decoding.constraint import Constraint
from headsmith_shared.decoding.settings import SearchSettings
from headsmith_shared.errors import HeadsmithError, Reason
from headsmith_shared.models.prompt import Prompt
from headsmith_shared.models.transliteration import Transliterated, transliterate
from headsmith_shared.prompts import build_prompt
from headsmith_shared.text.words import fold

_WIDER = 2  # Times as many groups, for a second search.


@dataclass(frozen=True)
class Writing:
    text: str
    prompt: Prompt
    job: Job
    shortlist: Shortlist | None  # None under `raw`.


@dataclass(frozen=True)
class Scoring:
    prompt: Prompt
    job: Job


def writing(
    running: RunningModel,
    request: pb.GenerateRequest,
    brief: Brief,
    settings: SearchSettings,
    deadline: float,
) -> Writing:
    model, masks = running.model, running.masks
    text = requests.article_text(request.article)
    if fault := requests.language_fault(text, model.languages, request.allow_any_language):
        raise HeadsmithError(Reason.UNSUPPORTED_LANGUAGE, fault)
    room = model.network.prompt_room(settings.max_tokens)
    prompt = build_prompt(model.prompts, text, room, request.article.brand)
    if request.decoding.raw:
        job = Job(prompt.tokens, settings, (model.network.end_token,), None, deadline)
        return Writing(text, prompt, job, None)

    source = Source(text, expected=model.languages)
    rules = _rules(running, brief, source, prompt, settings)
    typed = transliterate(" ".join((brief.prefix, *brief.required)), model.vocabulary)
    spelling = Transliterated(prompt.article.text, prompt.article.originals | typed.originals)
    job = Job(prompt.tokens, settings, masks.end_tokens, rules, deadline)
    return Writing(text, prompt, job, Shortlist(brief, source, model, spelling))


def second_search(running: RunningModel, first: Writing, limits: Limits) -> Job:
    """For when the first found too few. It is wider, and leads with a required phrase.

    The model will go on sensibly from a name that it would never have worked into a headline.
    """
    assert first.shortlist
    brief, settings = first.shortlist.brief, first.job.settings
    if brief.required and not brief.prefix:
        brief = replace(brief, prefix=brief.required[0][0].upper() + brief.required[0][1:])
    groups = max(settings.groups, min(_WIDER * settings.groups, limits.max_beams // settings.beams))
    settings = settings.model_copy(update={"groups": groups})
    rules = _rules(running, brief, first.shortlist.source, first.prompt, settings)
    return Job(first.job.prompt, settings, first.job.end_tokens, rules, first.job.deadline)


def _rules(
    running: RunningModel, brief: Brief, source: Source, prompt: Prompt, settings: SearchSettings
) -> Constraint:
    basic = HeadlineRules(running.masks, Copyable(prompt.article.text), settings.repeat_penalty)
    if not brief.narrows:
        return basic
    return EditorialRules(
        TokenisedBrief(brief, running.model, running.pieces, source.language, prompt.article), basic
    )


def scoring(
    running: RunningModel,
    request: pb.CheckRequest,
    text: str,
    headline: str,
    limits: Limits,
    deadline: float,
) -> Scoring | str:
    """A search that can only write this headline, or why the model cannot write it."""
    model = running.model
    if fault := requests.language_fault(text, model.languages, request.allow_any_language):
        return fault
    tokens = model.prompts.headline(headline)
    length = len(tokens) + 1
    limit = min(limits.max_headline_tokens, model.network.window // 2)
    if length > limit:
        return f"the headline has {length} tokens, and the model writes at most {limit}"
    # The same prompt as a suggestion has, so that their scores can be compared.
    room = model.network.prompt_room(max(length, running.defaults.max_tokens))
    prompt = build_prompt(model.prompts, text, room, request.article.brand)
    written = model.vocabulary.decode(tokens)
    if not written.strip() or fold(prompt.article.restore(written)) != fold(headline):
        return "the headline has characters that the model's vocabulary lacks"
    dictation = ForcedDecoding(running.masks, tuple(tokens))
    settings = SearchSettings(max_tokens=length)
    return Scoring(
        prompt, Job(prompt.tokens, settings, running.masks.end_tokens, dictation, deadline)
    )
