"""Calling an evaluator, which is either a running service or only its database."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from google.protobuf.message import Message

from headsmith.v1 import evaluator_pb2 as pb
from headsmith_evaluator.evaluator import Evaluator
from headsmith_evaluator.options import EvaluatorOptions
from headsmith_shared.errors import unreadable
from headsmith_shared.rpc.channel import Connection
from headsmith_shared.rpc.evaluator_client import EvaluatorClient
from headsmith_workflows.options import EvaluatorAddress, database_or_default, store_or_default

_TIMEOUT = 600  # Seconds. A report waits until the backlog of events has been analysed.

EvaluatorCall = Callable[[Message], Any]


@contextmanager
def open_evaluator(
    at: EvaluatorAddress,
    status: Callable[[str, int, int], None],
    *,
    create: bool = False,
    store: str | None = None,
    event_folder: Path | None = None,
) -> Iterator[EvaluatorCall]:
    """Yield a function that answers the evaluator's requests.

    `create` allows a new database. `store` and `event_folder` are where a deletion erases too.
    """
    if at.evaluator:
        peer = Connection("an evaluator", at.evaluator, at.token, at.tls, at.tls_ca, _TIMEOUT)
        with closing(EvaluatorClient(peer)) as client:
            yield client.call
        return
    database = database_or_default(at.database)
    if not (create or "://" in database or Path(database).expanduser().exists()):
        advice = "`headsmith up` and `headsmith events send` make one; --database names another"
        raise unreadable(database, f"there is no such database. {advice}")
    options = EvaluatorOptions(database, store=store_or_default(store), event_folder=event_folder)
    with closing(Evaluator(options)) as evaluator:
        evaluator.on_progress = lambda done, total: status("Analysing events", done, total)
        yield evaluator.call


def pages(call: EvaluatorCall, request: Any) -> Iterator[Any]:
    while True:
        yield (response := call(request))
        if not response.next_page_token:
            return
        request.page_token = response.next_page_token


def all_feedback(
    call: EvaluatorCall, wanted: pb.Filter, with_choices: bool = False
) -> Iterator[pb.Feedback]:
    for page in pages(call, pb.ExportFeedbackRequest(filter=wanted, with_choices=with_choices)):
        yield from page.feedback


def all_deleted(call: EvaluatorCall) -> Iterator[pb.DeletedArticle]:
    for page in pages(call, pb.ListDeletedArticlesRequest()):
        yield from page.articles
