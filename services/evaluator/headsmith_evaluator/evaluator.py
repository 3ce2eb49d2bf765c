"""The evaluator's RPC methods, free of any transport."""

import threading
from collections.abc import Callable, Sequence
from typing import Any
from uuid import uuid4

from google.protobuf.message import Message
from sqlalchemy import Connection

from headsmith.v1 import evaluator_pb2 as pb
from headsmith.v1.events_pb2 import AbTest, Event
from headsmith_evaluator.ab.figures import weights_of
from headsmith_evaluator.ingest.validation import RawEvent
from headsmith_evaluator.options import EvaluatorOptions
from headsmith_evaluator.retraining.erasure import erase_from_retrains
from headsmith_evaluator.store import (
    ab_queue,
    ab_reports,
    dead_letters,
    deletions,
    event_log,
    filing,
    retention,
    summaries,
)
from headsmith_evaluator.store.database import Database, last_number
from headsmith_evaluator.store.feedback_export import feedback_page
from headsmith_evaluator.store.filters import storable
from headsmith_evaluator.store.paging import PAGE_BYTES, first_page
from headsmith_evaluator.store.pick_summaries import read_pick_report
from headsmith_evaluator.store.replay import replay
from headsmith_evaluator.store.schema import events
from headsmith_evaluator.times import now
from headsmith_shared.errors import HeadsmithError, invalid_setting, shorten
from headsmith_shared.events.outbox import erase_article, outbox_or_default
from headsmith_shared.model_store.pointers import brand_key
from headsmith_shared.text.article import MAX_LABEL_CHARACTERS

_EXPLORATION = 0.05
_DEFAULT_PAGE_SIZE, _MAX_PAGE_SIZE = 200, 1000


class Evaluator:
    """Records events in the database and answers requests for reports. Every method blocks."""

    def __init__(self, options: EvaluatorOptions) -> None:
        self.database = Database(options.database)
        self._max_event_bytes = options.max_event_bytes
        self._model_store = options.store
        self._outbox = outbox_or_default(options.event_folder)
        self._summarising = threading.Lock()  # So that this process does no analysis twice.
        self.on_recorded: Callable[[pb.RecordResponse], None] = lambda _: None
        self.on_progress: Callable[[int, int], None] = lambda _done, _total: None
        filing.file_migrated_events(self.database)

    def call(self, request: Message, brands: tuple[str, ...] = ()) -> Any:
        """Answer a request. `brands` are those that the caller's token is limited to, if any."""
        match request:
            case pb.RecordRequest():
                return self.record(request, brands)
            case pb.GetPickReportRequest():
                return self._pick_report(request)
            case pb.GetTestSummaryRequest():
                return self._test_summary(request)
            case pb.ListTestsRequest():
                return self._list_tests(request)
            case pb.GetTestRequest():
                return self._test(request, brands)
            case pb.GetWeightsRequest():
                return self._weights(request, brands)
            case pb.EndTestRequest():
                return self._end_test(request, brands)
            case pb.GetLessonsRequest():
                return self._lessons(request)
            case pb.ExportFeedbackRequest():
                return self._export_feedback(request)
            case pb.ListSetAsideRequest():
                return self._list_dead_letters(request)
            case pb.ReplaySetAsideRequest():
                return self._replay_dead_letters(request)
            case pb.DeleteArticleRequest():
                return self._delete_article(request, brands)
            case pb.ListDeletedArticlesRequest():
                return self._list_deleted_articles(request, brands)
        raise TypeError(f"the evaluator has no call for {request.DESCRIPTOR.name}")

    def record(self, request: pb.RecordRequest, brands: tuple[str, ...] = ()) -> pb.RecordResponse:
        payloads = [*(event.SerializeToString() for event in request.events), *request.payloads]
        # Each event gets a later time than the one before, so that picks without a time of their
        # own keep their order.
        time = now()
        return self.store(
            [RawEvent(each, time + at, brands=brands) for at, each in enumerate(payloads)]
        )

    def store(self, raw_events: Sequence[RawEvent]) -> pb.RecordResponse:
        batch = event_log.Batch(raw_events, self._max_event_bytes)
        with self.database.writing() as connection:
            response = event_log.record(connection, batch)
        self.on_recorded(response)
        return response

    def catch_up(self) -> None:
        """Bring the summaries up to date with all the events that are stored so far."""
        with self.database.reading() as connection:
            first, last = summaries.summarised(connection), last_number(connection, events)
        while True:
            with self.database.reading() as connection:
                done, stale = (
                    summaries.summarised(connection),
                    ab_queue.count_stale(connection, last),
                )
            if done >= last and not stale:
                return
            self.on_progress(min(done, last) - first, last - first)
            self.summarise()

    def summarise(self, patience: float = -1) -> None:
        """Take the summaries a batch further, waiting at most `patience` seconds for a turn."""
        if not self._summarising.acquire(timeout=patience):
            return
        try:
            with self.database.reading() as connection:
                backlog = summaries.backlog(connection)
            if backlog:
                with self.database.writing() as connection:
                    summaries.summarise_next(connection)
            ab_queue.analyse_next(self.database)
        finally:
            self._summarising.release()

    def close(self) -> None:
        self.database.close()

    def _pick_report(self, request: pb.GetPickReportRequest) -> pb.GetPickReportResponse:
        self.catch_up()
        with self.database.reading() as connection:
            return read_pick_report(connection, request.filter)

    def _test_summary(self, request: pb.GetTestSummaryRequest) -> pb.GetTestSummaryResponse:
        self.catch_up()
        with self.database.reading() as connection:
            return ab_reports.summary_of_tests(connection, request.filter)

    def _list_tests(self, request: pb.ListTestsRequest) -> pb.ListTestsResponse:
        size = request.page_size or _DEFAULT_PAGE_SIZE
        if not 1 <= size <= _MAX_PAGE_SIZE:
            raise invalid_setting(f"page_size must be from 1 to {_MAX_PAGE_SIZE:,}, not {size}")
        self.catch_up()
        search = ab_reports.Search(request.filter, request.article_id)
        with self.database.reading() as connection:
            tests = ab_reports.tests_by_id(connection, search, request.page_token, size + 1)
        page = first_page(tests[:size])
        token = ab_reports.page_token_of(page[-1]) if len(tests) > len(page) else ""
        return pb.ListTestsResponse(tests=page, next_page_token=token)

    def _test(self, request: pb.GetTestRequest, brands: tuple[str, ...]) -> pb.GetTestResponse:
        self.catch_up()
        with self.database.reading() as connection:
            report = _report_named(connection, request, brands)
            return pb.GetTestResponse(test=ab_reports.with_estimates(connection, [report])[0])

    def _weights(
        self, request: pb.GetWeightsRequest, brands: tuple[str, ...]
    ) -> pb.GetWeightsResponse:
        even = request.exploration if request.HasField("exploration") else _EXPLORATION
        if not 0 <= even <= 1:
            raise invalid_setting(f"exploration must be from 0 to 1, not {even:g}")
        with self.database.reading() as connection:
            report = _report_named(connection, request, brands)
        return pb.GetWeightsResponse(weights=weights_of(report, even), verdict=report.verdict)

    def _end_test(self, request: pb.EndTestRequest, brands: tuple[str, ...]) -> pb.EndTestResponse:
        with self.database.reading() as connection:
            named = _report_named(connection, request, brands)
            [test] = ab_reports.with_estimates(connection, [named])
        if not (arm_id := request.arm_id or test.leader_arm_id):
            raise invalid_setting("the test has no leader, so name the arm to keep")
        headlines = {arm.arm_id: arm.headline for arm in test.arms}
        if arm_id not in headlines:
            known = shorten(", ".join(headlines), 200)
            raise invalid_setting(f"the test has no arm {shorten(arm_id, 60)!r}. Its arms: {known}")
        ending = AbTest(test_id=test.test_id, chosen_arm_id=arm_id)
        event = Event(id=str(uuid4()), article_id=test.article_id, brand=test.brand, ab_test=ending)
        for refusal in self.record(pb.RecordRequest(events=[event])).set_aside:
            raise invalid_setting(f"the choice was set aside: {refusal.cause}")
        return pb.EndTestResponse(arm_id=arm_id, headline=headlines[arm_id])

    def _lessons(self, request: pb.GetLessonsRequest) -> pb.GetLessonsResponse:
        self.catch_up()
        with self.database.reading() as connection:
            return ab_reports.lessons_of_tests(connection, request.filter)

    def _export_feedback(self, request: pb.ExportFeedbackRequest) -> pb.ExportFeedbackResponse:
        self.catch_up()
        with self.database.reading() as connection:
            return feedback_page(connection, request)

    def _list_dead_letters(self, request: pb.ListSetAsideRequest) -> pb.ListSetAsideResponse:
        token = request.page_token or "0"
        if not (token.isdecimal() and len(token) < 19):
            raise invalid_setting("page_token is not from an earlier response")
        with self.database.reading() as connection:
            listed = dead_letters.page(connection, int(token))
            more = listed and dead_letters.count(connection, after=listed[-1].number)
        if not request.whole_payloads:
            for each in listed:
                each.payload_cut = len(each.payload) > PAGE_BYTES
                each.payload = each.payload[:PAGE_BYTES]
        token = str(listed[-1].number) if more else ""
        return pb.ListSetAsideResponse(events=listed, next_page_token=token)

    def _replay_dead_letters(self, request: pb.ReplaySetAsideRequest) -> pb.ReplaySetAsideResponse:
        return replay(self.database, request.numbers, request.discard, self._max_event_bytes)

    def _delete_article(
        self, request: pb.DeleteArticleRequest, brands: tuple[str, ...]
    ) -> pb.DeleteArticleResponse:
        article_id = _required("article_id", request.article_id)
        response, notes = pb.DeleteArticleResponse(), list[str]()
        self.catch_up()
        with self.database.writing() as connection:
            if request.HasField("brand"):
                brand = brand_key(_label("brand", request.brand))
                articles = [pb.DeletedArticle(article_id=article_id, brand=brand)]
            else:
                articles = retention.articles_meant(connection, article_id, brands)
            meant = [(each, retention.ids_within(connection, each)) for each in articles]
            for article, ids in meant:
                retention.delete_article(connection, article, ids, response)
        for article, ids in meant:
            notes += self._erase_from_outbox(article, ids, response)
            notes += erase_from_retrains(article, self._model_store)
        self.database.truncate_wal(patience=2)
        if not (response.events or response.set_aside):
            notes.append("Nothing was stored under this id. Its later events will be dropped.")
        elif self.database.wal_is_due:
            notes.append(
                "A reader has the database open, so a copy stays in its write-ahead log. "
                "A running evaluator erases that once the reader is done."
            )
        response.note = " ".join(dict.fromkeys(notes))
        return response

    def _erase_from_outbox(
        self, article: pb.DeletedArticle, ids: set[str], response: pb.DeleteArticleResponse
    ) -> list[str]:
        """Erase the article's events that generators have not sent yet. Returns any notes."""
        brand = article.brand if article.HasField("brand") else None
        try:
            erased = erase_article(self._outbox, article.article_id, brand, ids)
        except HeadsmithError as error:
            return [f"{error.message}. They will be dropped when they arrive."]
        response.events += len(erased)
        if erased:  # Their ids may be all that links a stored draft or pick to the article.
            for event in erased:
                event.generation.ClearField("article_text")
                event.article_id = event.article_id or article.article_id
            self.record(pb.RecordRequest(events=erased))
            self.catch_up()
        return []

    def _list_deleted_articles(
        self, request: pb.ListDeletedArticlesRequest, brands: tuple[str, ...]
    ) -> pb.ListDeletedArticlesResponse:
        with self.database.reading() as connection:
            return deletions.deleted_page(connection, request.page_token, brands)


def _report_named(
    connection: Connection,
    request: pb.GetTestRequest | pb.GetWeightsRequest | pb.EndTestRequest,
    brands: tuple[str, ...],
) -> pb.TestReport:
    brand = request.brand if request.HasField("brand") else None
    return ab_reports.fresh_report(connection, _required("test_id", request.test_id), brand, brands)


def _label(name: str, text: str) -> str:
    if len(text) > MAX_LABEL_CHARACTERS:
        raise invalid_setting(f"{name} must have at most {MAX_LABEL_CHARACTERS} characters")
    return storable(name, text)


def _required(name: str, text: str) -> str:
    if not 0 < len(text) <= MAX_LABEL_CHARACTERS:
        raise invalid_setting(f"{name} must have 1 to {MAX_LABEL_CHARACTERS} characters")
    return storable(name, text)
