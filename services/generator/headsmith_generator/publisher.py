"""Telling the evaluator of each generation, without ever failing a request."""

from collections.abc import Sequence
from hashlib import sha256

from prometheus_client import CollectorRegistry

from headsmith.v1 import events_pb2
from headsmith.v1 import generator_pb2 as pb
from headsmith_generator.delivery.backlog import Backlog
from headsmith_generator.delivery.destination import Destination
from headsmith_generator.delivery.keeper import Keeper
from headsmith_generator.delivery.metrics import DeliveryMetrics
from headsmith_generator.delivery.sender import Sender
from headsmith_generator.pipeline import Generation
from headsmith_generator.preparation import slots_of
from headsmith_shared.events.kafka import MAX_EVENT_BYTES
from headsmith_shared.events.outbox import Outbox, outbox_or_default

_FRAMING_BYTES = 32  # What adding the text and its flag adds to an event, besides the text.


def generation_event(
    request: pb.GenerateRequest,
    response: pb.GenerateResponse,
    text: str,
    trial: events_pb2.Trial | None = None,
    sentence_slots: Sequence[str] = (),
    pools: Sequence[events_pb2.Pool] = (),
) -> events_pb2.Event:
    event = events_pb2.Event(
        id=response.generation_id,
        article_id=request.article.id,
        brand=request.article.brand,
        generation=events_pb2.Generation(
            generation_id=response.generation_id,
            model_version=response.model_version,
            purpose=request.purpose or pb.PURPOSE_EDITORIAL,
            suggestions=response.suggestions,
            trial=trial,
            slots=slots_of(request),
            draft_id=_draft_id(request.article),
            has_headline=bool(request.headline.strip()),
            has_instructions=bool(request.instructions.strip()),
            sentence_slots=sentence_slots,
            pools=pools,
        ),
    )
    event.time.GetCurrentTime()
    encoded, room = text.encode(), max(0, MAX_EVENT_BYTES - event.ByteSize() - _FRAMING_BYTES)
    event.generation.article_text = encoded[:room].decode(errors="ignore")
    event.generation.article_text_cut = len(encoded) > room
    return event


def _draft_id(article: pb.Article) -> str:
    if article.id or article.draft_id:
        return article.draft_id
    words = f"{article.lead} {article.body}".split()
    return sha256(f"{article.brand.casefold()}\n{' '.join(words)}".encode()).hexdigest()[:32]


class Publisher:
    """Keeps each generation's event in the outbox, from which it is sent in the background.

    Making one and closing it both block.
    """

    def __init__(self, destination: Destination, registry: CollectorRegistry) -> None:
        self._options = options = destination.options
        outbox = Outbox(outbox_or_default(options.folder), destination.identity)
        backlog = Backlog(options.buffer_bytes)
        metrics = DeliveryMetrics(backlog, registry)
        self._keeper = Keeper(outbox, backlog, metrics)
        self._sender = Sender(destination.sink, outbox, backlog, self._keeper, metrics)

    async def publish(
        self,
        request: pb.GenerateRequest,
        generation: Generation,
        trial: events_pb2.Trial | None,
        sentence_slots: Sequence[str],
    ) -> None:
        response, text, pools = generation
        if request.purpose not in (pb.PURPOSE_UNSPECIFIED, pb.PURPOSE_EDITORIAL):
            text, pools = "", ()
        if not self._options.text:
            text = ""
        event = generation_event(request, response, text, trial, sentence_slots, pools)
        await self._keeper.keep(event)

    def close(self) -> None:
        self._sender.close()
        self._keeper.close()
