"""Screening batches of records on this machine's cores or on Ray Data, with results in order."""

import logging
import multiprocessing
import os
import pickle
import signal
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from itertools import chain, islice
from multiprocessing.connection import wait
from typing import Any

from joblib import cpu_count

from headsmith_shared.errors import HeadsmithError, Reason, shorten
from headsmith_shared.readers.entries import ArticleEntry, Deferred, Record
from headsmith_trainer.corpus.options import CorpusOptions
from headsmith_trainer.corpus.screener import Screened, screen

Batch = list[Record]

_BATCH_CHARACTERS = 1_000_000
_RECORD_OVERHEAD = 500
_DEFERRED_CHARACTERS = 50_000  # Parsing a web page costs about as much as this much plain text.
_RAY_BATCHES_PER_CPU = 16
_MAX_RAY_WAVE = 512  # The most batches sent to Ray at once, which the driver holds in memory.


def in_batches(records: Iterable[Record]) -> Iterator[Batch]:
    batch, size = [], 0
    for record in records:
        batch.append(record)
        size += _RECORD_OVERHEAD
        if isinstance(record, ArticleEntry):
            size += len(record.article.body) + len(record.article.lead) + len(record.article.title)
        elif isinstance(record, Deferred):
            size += max(_DEFERRED_CHARACTERS, record.characters // 10)
        if size >= _BATCH_CHARACTERS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def screen_here(
    batches: Iterator[Batch], options: CorpusOptions, workers: int | None = None
) -> Iterator[Screened]:
    first, workers = list(islice(batches, 2)), workers or cpu_count()
    if workers == 1 or len(first) < 2:  # Starting processes would take longer than the work.
        yield from (screen(batch, options) for batch in chain(first, batches))
        return
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _tie_to_parent)
    pending: deque[Future[Screened]] = deque()
    try:
        for batch in chain(first, batches):
            pending.append(pool.submit(screen, batch, options))
            if len(pending) > 2 * workers:  # Read ahead only enough to keep the workers busy.
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    except BrokenProcessPool:
        message = "a worker was killed, perhaps for lack of memory: try fewer --workers"
        raise HeadsmithError(Reason.INTERNAL, message) from None
    finally:
        pool.shutdown(cancel_futures=True)


def _tie_to_parent() -> None:
    """Make a pool worker ignore Ctrl-C, which its parent handles, and exit when its parent dies."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    parent = multiprocessing.parent_process()
    assert parent

    def exit_with_parent() -> None:
        wait([parent.sentinel])
        os._exit(1)

    threading.Thread(target=exit_with_parent, daemon=True).start()


def screen_on_ray(batches: Iterator[Batch], options: CorpusOptions) -> Iterator[Screened]:
    """Screen on Ray Data.

    Records go through the object store, so workers need not see the files.
    """
    import ray.data
    from ray.exceptions import RayError

    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
    context = ray.data.DataContext.get_current()
    context.execution_options.preserve_order = True
    context.enable_progress_bars = False
    cpus = max(1, int(ray.cluster_resources().get("CPU", 1)))
    while wave := list(islice(batches, min(cpus * _RAY_BATCHES_PER_CPU, _MAX_RAY_WAVE))):
        rows = [{"pickle": pickle.dumps(batch)} for batch in wave]
        dataset = ray.data.from_items(rows, override_num_blocks=len(rows))
        try:
            for row in dataset.map(lambda row: _screen_row(row, options)).iter_rows():
                yield pickle.loads(row["pickle"])
        except RayError as error:
            cause = shorten(str(error).strip().rpartition("\n")[2])
            message = f"Ray failed: {cause}. Does every node have this version of Headsmith?"
            raise HeadsmithError(Reason.INTERNAL, message) from None


def _screen_row(row: dict[str, Any], options: CorpusOptions) -> dict[str, Any]:
    return {"pickle": pickle.dumps(screen(pickle.loads(row["pickle"]), options))}
