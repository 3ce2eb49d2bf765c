"""A classifier on its device, which runs one batch at a time."""

import asyncio
import math
import time
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from itertools import islice

import torch

from headsmith_generator.engine import devices
from headsmith_generator.engine.cores import turn_on_the_cores
from headsmith_generator.engine.cuda.classifier_graphs import ClassifierGraphs
from headsmith_generator.engine.scheduler import overloaded
from headsmith_generator.options import GeneratorOptions
from headsmith_shared.errors import HeadsmithError, Reason
from headsmith_shared.freed_memory import return_freed_memory
from headsmith_shared.models.classifier import Classifier
from headsmith_shared.precision import prepare_classifier
from headsmith_shared.threads import in_daemon_thread

_SMOOTHING = 0.2  # The newest batch's weight in the estimate of speed.
_MARGIN = 2  # A batch takes this much longer if a writer starts to use the same cores.
_MOST_REQUESTS = 8  # In one shared batch.

Sequences = list[list[int]]
Answers = list[list[float]]


class RunningClassifier:
    """Takes batches in turn. It may refuse a request before that is written, but not afterwards.

    On a GPU, the requests that are waiting share the next batch. On a CPU that would only make the
    first wait for the last.
    """

    def __init__(self, model: Classifier, options: GeneratorOptions) -> None:
        self.model, device = model, devices.choose_device(options.device)
        self.precision = prepare_classifier(model, device, options.precision)
        self._logits_of: Callable[[Sequences], torch.Tensor] = model.network
        self._shares_batches = False
        if device.type == "cuda":
            self.capture()
        return_freed_memory()
        self._waiting: list[tuple[Sequences, asyncio.Future[Answers]]] = []
        self._working: asyncio.Task[None] | None = None
        self._pending_tokens, self._seconds_per_token = 0, 0.0
        self._batch_tokens, self._max_wait_seconds = 0, options.limits.max_wait_seconds

    @torch.inference_mode()
    def capture(self) -> None:
        self._logits_of, self._shares_batches = ClassifierGraphs(self.model.network), True

    def require_capacity(self, deadline: float) -> float:
        """Raise OVERLOADED if a new batch would be late, and otherwise return its likely time."""
        wait = (self._pending_tokens + self._batch_tokens) * self._seconds_per_token * _MARGIN
        patience = deadline - time.monotonic() if deadline < math.inf else self._max_wait_seconds
        if self._pending_tokens and wait > patience:
            raise overloaded(f"verifying could take {wait:.1f} s, which is over {patience:.1f} s")
        return wait

    async def classify(self, batch: Sequences) -> Answers:
        """For each sequence, the log-probabilities of the `LABELS`."""
        self._batch_tokens = tokens = sum(map(len, batch))
        self._pending_tokens += tokens
        answers: asyncio.Future[Answers] = asyncio.get_running_loop().create_future()
        self._waiting.append((batch, answers))
        if not self._working or self._working.done():
            self._working = asyncio.create_task(self._work())
        try:
            return await answers
        finally:
            self._pending_tokens -= tokens

    async def _work(self) -> None:
        while wanted := [each for each in self._waiting if not each[1].done()]:
            taken = _MOST_REQUESTS if self._shares_batches else 1
            requests, self._waiting = wanted[:taken], wanted[taken:]
            try:
                found = iter(await self._timed([e for batch, _ in requests for e in batch]))
                for batch, answers in requests:
                    own = list(islice(found, len(batch)))
                    if not answers.done():
                        answers.set_result(own)
            except Exception as error:
                for _, answers in requests:
                    if not answers.done():
                        answers.set_exception(error)
        self._waiting = []

    async def _timed(self, batch: Sequences) -> Answers:
        began = time.monotonic()
        # A thread that stayed would keep its OpenMP team, and with more threads than cores, OpenMP
        # stops spinning at barriers. That slows the writer's prefill.
        found = await in_daemon_thread(partial(self._run, batch))
        rate = (time.monotonic() - began) / sum(map(len, batch))
        estimate = self._seconds_per_token or rate
        self._seconds_per_token = estimate + _SMOOTHING * (rate - estimate)
        return found

    @torch.inference_mode()
    def _run(self, batch: Sequences) -> Answers:
        try:
            with turn_on_the_cores() if self.precision == "int8" else nullcontext():
                logits = self._logits_of(batch)[:, self.model.columns]
        except torch.OutOfMemoryError:
            raise HeadsmithError(Reason.OVERLOADED, "no memory was free for the verifier") from None
        if not logits.isfinite().all():
            raise FloatingPointError("the verifier's output is not a number")
        found: Answers = logits.log_softmax(-1).tolist()
        return found
