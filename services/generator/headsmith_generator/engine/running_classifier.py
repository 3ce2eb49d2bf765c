"""A classifier on its device, which runs one batch at a time."""

import asyncio
import time
from functools import partial

import torch

from headsmith_generator.engine import devices, memory
from headsmith_generator.options import GeneratorOptions
from headsmith_shared.errors import HeadsmithError, Reason
from headsmith_shared.models.classifier import Classifier
from headsmith_shared.precision import prepare_classifier
from headsmith_shared.threads import in_daemon_thread

_SMOOTHING = 0.2  # The newest batch's weight in the estimate of speed.
_MARGIN = 2  # A batch takes this much longer if a writer starts to use the same cores.


class RunningClassifier:
    """Takes batches in turn, and refuses one that would end after its deadline."""

    def __init__(self, model: Classifier, options: GeneratorOptions) -> None:
        self.model = model
        self.precision = prepare_classifier(
            model, devices.choose_device(options.device), options.precision
        )
        memory.return_freed_memory()
        self._turn, self._pending_tokens, self._seconds_per_token = asyncio.Lock(), 0, 0.0

    async def classify(self, batch: list[list[int]], deadline: float) -> list[list[float]]:
        """For each sequence, the log-probabilities of the `LABELS`."""
        tokens = sum(map(len, batch))
        wait = (self._pending_tokens + tokens) * self._seconds_per_token * _MARGIN
        if time.monotonic() + wait > deadline:
            if not self._pending_tokens:  # So that an estimate that is too high is tried again.
                self._seconds_per_token *= 1 - _SMOOTHING
            raise HeadsmithError(Reason.OVERLOADED, "too little time was left for the verifier")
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
