"""The ids that an event names, which link it to other events."""

import json
import re
from enum import IntEnum
from hashlib import sha256
from typing import NamedTuple

from headsmith.v1.events_pb2 import Event
from headsmith_evaluator.ab.design import about_test, arms_in
from headsmith_shared.model_store.pointers import brand_key

_UUID = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}", re.IGNORECASE)
_LASTING = "story:"


class Kind(IntEnum):
    """The kind of an event, as it is stored."""

    GENERATION = 1
    PICK = 2
    OUTCOME = 3  # Or a test's registration.


class Link(NamedTuple):
    """All that decides an event's brand. The many outcomes of one test share a few links."""

    kind: int
    stated: str  # The brand that the event or its token names, or "".
    article_id: str
    subject: str  # The generation's id, or the test's.
    draft: str = ""  # A hash of a generation's draft, which is marked if it `is_lasting`.
    suggestion_id: str = ""  # One that a pick or an arm took.
    offered: tuple[str, ...] = ()  # The ids of a generation's suggestions.
    may_adopt: bool = False  # This pick gives its brand to a generation that has none.

    def digest(self) -> str:
        """Its key in the database, by which an event that comes again is known."""
        return sha256(json.dumps(self).encode()).hexdigest()[:32]


def link_of(event: Event, *, sender_is_limited: bool = False) -> Link:
    """A sender whose token is limited to some brands can claim nothing that is outside them."""
    stated = brand_key(event.brand)
    if event.HasField("generation"):
        generation = event.generation
        return Link(
            Kind.GENERATION,
            stated,
            event.article_id,
            generation.generation_id,
            draft=_draft_of(event),
            offered=tuple(each.id for each in generation.suggestions),
        )
    if event.HasField("editor_pick"):
        pick = event.editor_pick
        return Link(
            Kind.PICK,
            stated,
            event.article_id,
            pick.generation_id,
            suggestion_id=pick.suggestion_id,
            may_adopt=bool(stated) and not sender_is_limited,
        )
    taken = [arm.suggestion_id for arm in arms_in(event) if arm.suggestion_id]
    test_id = about_test(event).test_id
    return Link(Kind.OUTCOME, stated, event.article_id, test_id, "", min(taken, default=""))


def is_lasting(draft: str) -> bool:
    """Whether its sender vouches that the draft stays one story, even if its article id changes."""
    return draft.startswith(_LASTING)


def _draft_of(event: Event) -> str:
    """No other site has or can guess a UUID, so such a draft stays the same if it gains a brand."""
    draft_id = event.generation.draft_id
    if not draft_id:
        return ""
    if is_lasting(draft_id) and _UUID.fullmatch(draft_id.removeprefix(_LASTING)):
        return _LASTING + sha256(draft_id.encode()).hexdigest()[:32]
    brand = "" if _UUID.fullmatch(draft_id) else event.brand.casefold()
    return sha256(f"{brand}\0{draft_id}".encode()).hexdigest()[:32]
