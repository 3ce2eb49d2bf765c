"""The validate stage: refusing a malformed request, and filling in what it leaves unset."""

import secrets
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from google.protobuf.message import Message

from headsmith.v1 import generator_pb2 as pb
from headsmith_generator.options import Limits
from headsmith_generator.style.house import MAX_INSTRUCTION_CHARACTERS, Slot
from headsmith_shared.decoding.settings import PAPER, SearchSettings
from headsmith_shared.errors import HeadsmithError, Reason, invalid_setting, validating
from headsmith_shared.model_store.locate import DEFAULT_MODEL
from headsmith_shared.text.article import MAX_HEADLINE_CHARACTERS, MAX_LABEL_CHARACTERS, MAX_SLOTS

DEFAULT_COUNT = 4
_PLAIN_BEAMS = 8
_MOST_RECENT = 64
_WIDTH: tuple[Literal["groups", "beams", "sampling"], ...] = ("groups", "beams", "sampling")


def validate_generate(
    request: pb.GenerateRequest, defaults: SearchSettings, limits: Limits
) -> tuple[int, SearchSettings]:
    """Returns how many headlines are wanted, and the settings of the search."""
    count = _wanted_count(request, limits)
    settings = search_settings(request.decoding, count, defaults, limits)
    check_size(request.article, limits)
    _check_recent_headlines(request.recent_headlines)
    _check_slots(request)
    _check_length("headline", request.headline, MAX_HEADLINE_CHARACTERS)
    _check_length("instructions", request.instructions, MAX_INSTRUCTION_CHARACTERS)
    has_rules = request.rules.ListFields() or request.slot or request.slots
    is_steered = request.headline or request.instructions
    if request.decoding.raw and (has_rules or is_steered or request.deep_check):
        raise invalid_setting(
            "raw is the bare search: it takes no rules, slot, headline, instructions or deep check"
        )
    return count, settings


def refuse_search_settings(decoding: pb.Decoding) -> None:
    """For a writer that does not run our search."""
    given = [field.name for field, _ in decoding.ListFields()]
    if decoding.sampling.HasField("top_k"):
        given.append("sampling.top_k")
    if refused := [name for name in given if name not in ("max_tokens", "sampling")]:
        names = ", ".join(f"decoding.{name}" for name in refused)
        raise invalid_setting(f"a remote writer does not run our search, so it refuses {names}")


def validate_check(request: pb.CheckRequest, limits: Limits) -> str:
    """Returns the headline, with single spaces."""
    _check_length("headline", request.headline, MAX_HEADLINE_CHARACTERS)
    if not (headline := " ".join(request.headline.split())):
        raise HeadsmithError(Reason.MALFORMED_REQUEST, "headline is empty")
    check_size(request.article, limits)
    return headline


def refuse_steering(request: pb.GenerateRequest, slots: Mapping[str, Slot], model: str) -> None:
    """For a writer that cannot follow instructions. `slots` are those of the request."""
    refused = [name for name in ("headline", "instructions") if getattr(request, name).strip()]
    refused += [f"the slot {name}" for name, slot in slots.items() if slot.sentence]
    if refused:
        raise invalid_setting(
            f"{model} cannot follow instructions, so it refuses {' and '.join(refused)}. "
            f"Use a model that can, such as {DEFAULT_MODEL}, or an LLM server (--writer-url)"
        )


def _check_length(name: str, text: str, limit: int) -> None:
    if len(text) > limit:
        message = f"{name} has {len(text):,} characters; the limit is {limit:,}"
        raise HeadsmithError(Reason.MALFORMED_REQUEST, message)


def _wanted_count(request: pb.GenerateRequest, limits: Limits) -> int:
    usual = 1 if request.decoding.preset == pb.PRESET_GREEDY else DEFAULT_COUNT
    count = request.count if request.HasField("count") else min(usual, limits.max_count)
    if not 1 <= count <= limits.max_count:
        raise invalid_setting(f"count must be from 1 to {limits.max_count}, not {count}")
    return count


def search_settings(
    decoding: pb.Decoding, count: int, defaults: SearchSettings, limits: Limits
) -> SearchSettings:
    values = _preset(decoding, count, defaults).model_dump() | _set_fields(decoding)
    if decoding.HasField("sampling"):
        values["sampling"] = {"seed": secrets.randbits(32)} | _set_fields(decoding.sampling)
    with validating("decoding."):
        settings = SearchSettings.model_validate(values)

    limits.require_within(settings)
    return settings


def _preset(decoding: pb.Decoding, count: int, defaults: SearchSettings) -> SearchSettings:
    max_tokens = defaults.max_tokens
    if decoding.HasField("sampling"):
        if decoding.preset or decoding.beams > 1 or decoding.diversity:
            raise invalid_setting("sampling cannot be combined with a preset, beams or diversity")
        # Draws often coincide, so make more than are wanted.
        return SearchSettings(groups=count if decoding.raw else 2 * count, max_tokens=max_tokens)
    match decoding.preset:
        case pb.PRESET_UNSPECIFIED | pb.PRESET_PAPER:
            diverse = PAPER if decoding.preset else defaults
            return diverse.model_copy(update={"groups": max(diverse.groups, count)})
        case pb.PRESET_BEAM:
            return SearchSettings(beams=max(_PLAIN_BEAMS, count), max_tokens=max_tokens)
        case pb.PRESET_GREEDY:
            return SearchSettings(max_tokens=max_tokens)
    raise invalid_setting(f"decoding.preset {decoding.preset} is not known to this server")


def sets_the_width(decoding: pb.Decoding) -> bool:
    """Whether the caller chose the width of the search, and so must not get a wider retry."""
    return bool(decoding.preset) or any(map(decoding.HasField, _WIDTH))


def _set_fields(message: Message) -> dict[str, Any]:
    values = {field.name: value for field, value in message.ListFields()}
    return {name: value for name, value in values.items() if name not in ("preset", "raw")}


def _check_slots(request: pb.GenerateRequest) -> None:
    if request.slot and request.slots:
        raise invalid_setting("give slot or slots, not both")
    if len(request.slots) > MAX_SLOTS:
        raise invalid_setting(f"slots has {len(request.slots):,} entries; the limit is {MAX_SLOTS}")
    if len({each.casefold() for each in request.slots if each}) < len(request.slots):
        raise invalid_setting("slots has an empty name, or one name twice")


def _check_recent_headlines(headlines: Sequence[str]) -> None:
    if len(headlines) > _MOST_RECENT or any(len(h) > MAX_HEADLINE_CHARACTERS for h in headlines):
        limit = f"{_MOST_RECENT} headlines of at most {MAX_HEADLINE_CHARACTERS:,} characters"
        raise HeadsmithError(Reason.MALFORMED_REQUEST, f"recent_headlines takes at most {limit}")


def check_size(article: pb.Article, limits: Limits) -> None:
    for name in ("id", "brand", "draft_id"):
        _check_length(f"article.{name}", getattr(article, name), MAX_LABEL_CHARACTERS)
    size = len(article.lead.encode()) + len(article.body.encode())
    if size > limits.max_article_bytes:
        raise HeadsmithError(
            Reason.ARTICLE_TOO_LARGE,
            f"the article is {size:,} bytes; the limit is {limits.max_article_bytes:,}",
        )
