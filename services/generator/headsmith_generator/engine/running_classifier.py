"""A classifier on its device, which runs one batch at a time."""

import asyncio
import math
import time
from functools import partial

import torch

from headsmith_generator.engine import devices, memory
from headsmith_generator.engine.scheduler import overloaded
from headsmith_generator.options import GeneratorOptions
from headsmith_shared.errors import HeadsmithError, Reason
from headsmith_shared.models.classifier import Classifier
from headsmith_shared.precision import prepare_classifier
from headsmith_shared.threads import in_daemon_thread

_SMOOTHING = 0.2  # The newest batch's weight in the estimate of speed.
_MARGIN = 2  # A batch takes this much longer if a writer starts to use the same cores.


class RunningClassifier:
    """Takes batches in turn. It may refuse a request before that is written, but not afterwards."""

    def __init__(self, model: Classifier, options: GeneratorOptions) -> None:
        self.model = model
        self.precision = prepare_classifier(
            model, devices.choose_device(options.device), options.precision
        )
        memory.return_freed_memory()
        self._turn, self._pending_tokens, self._seconds_per_token = asyncio.Lock(), 0, 0.0
        self._batch_tokens, self._max_wait_seconds = 0, options.limits.max_wait_seconds

    def require_capacity(self, deadline: float) -> float:
        """Raise OVERLOADED if a new batch would be late, and otherwise return its likely time."""
        wait = (self._pending_tokens + self._batch_tokens) * self._seconds_per_token * _MARGIN
        patience = deadline - time.monotonic() if deadline < math.inf else self._max_wait_seconds
        if self._pending_tokens and wait > patience:
            raise overloaded(f"verifying could take {wait:.1f} s, which is over {patience:.1f} s")
        return wait

    async def classify(self, batch: list[list[int]]) -> list[list[float]]:
        """For each sequence, the log-probabilities of the `LABELS`."""
        self._batch_tokens = tokens = sum(map(len, batch))
        self._pending_tokens += tokens
        try:
            async with self._turn:
                began = time.monotonic()
                # A thread that stayed would keep its OpenMP team, and with more threads than
                # cores, OpenMP stops spinning at barriers. That slows the writer's decode steps.
                found = await in_daemon_thread(partial(self._run, batch))
                rate = (time.monotonic() - began) / tokens
                estimate = self._seconds_per_token or rate
                self._seconds_per_token = estimate + _SMOOTHING * (rate - estimate)
                return found
        finally:
            self._pending_tokens -= tokens

    @torch.inference_mode()
    def _run(self, batch: list[list[int]]) -> list[list[float]]:
        try:
            logits = self.model.network(batch)[:, self.model.columns]
        except torch.OutOfMemoryError:
            raise HeadsmithError(Reason.OVERLOADED, "no memory was free for the verifier") from None
        found: list[list[float]] = logits.log_softmax(-1).tolist()
        return found
