"""Runs the workers on Ray Train, which forms their process group and restarts them if one dies.

Checkpoints are written by our own code. Ray's would keep either the best or the last but not both,
and would resume any run that has the same name.
"""

import errno
import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import gettempdir
from typing import Any

import ray
import torch
from ray.train import RunConfig, ScalingConfig, get_context
from ray.train.torch import TorchTrainer, get_device
from ray.train.v2.api.config import FailureConfig
from ray.train.v2.api.exceptions import ControllerError

from headsmith_shared.errors import HeadsmithError, Reason, invalid_setting, shorten
from headsmith_shared.storage.filesystem import Storage, without_secrets
from headsmith_trainer.cluster.event_actor import EventActor
from headsmith_trainer.cluster.rendezvous import FileRendezvousConfig
from headsmith_trainer.cluster.resources import Placement
from headsmith_trainer.ray_session import LOCAL
from headsmith_trainer.training.loop import Event, Job, run_worker
from headsmith_trainer.training.process_group import ProcessGroup

_POLL_SECONDS = 0.2
_ABANDONING_SECONDS = 300  # The workers learn of it after their next step.
_FAILURE = "failure.log"
_LOW_ON_MEMORY = "the node running low on memory"
_FULL_DISK = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def train_on_ray(
    job: Job, placement: Placement, on_event: Callable[[Event], None], stopping: threading.Event
) -> None:
    """Train until the run is done, or until `stopping` is set and a checkpoint has been saved."""
    logging.getLogger("ray").setLevel(logging.CRITICAL)
    here = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
    event_actor: Any = ray.remote(EventActor).options(num_cpus=0, label_selector=here).remote()
    tries = job.recipe.wait_minutes + 2  # Each of Ray's tries to get workers takes a minute.
    failures = FailureConfig(max_failures=job.recipe.max_restarts, controller_failure_limit=tries)
    # With a private Ray, HOME is our own temporary folder, so the rendezvous file can go there.
    by_file = FileRendezvousConfig("nccl" if placement.on_gpus else "gloo", folder=str(Path.home()))
    cpus: dict[str, float] = {"CPU": placement.threads}
    trainer = TorchTrainer(
        partial(_work, job, placement.threads, event_actor),
        torch_config=by_file if job.recipe.ray_address == LOCAL else None,
        scaling_config=ScalingConfig(
            num_workers=placement.workers, use_gpu=placement.on_gpus, resources_per_worker=cpus
        ),
        run_config=RunConfig(name=".ray", storage_path=job.storage, failure_config=failures),
    )
    fitted = Future[None]()
    # Ray's `fit` runs in another thread, because on the main one it would install a handler for
    # Ctrl-C that aborts without a checkpoint.
    threading.Thread(target=_fit, args=(trainer, fitted), daemon=True).start()
    is_over = has_begun = False
    try:
        while not is_over:
            is_over = bool(wait([fitted], _POLL_SECONDS).done)
            for event in ray.get(event_actor.collect.remote(stopping.is_set())):
                has_begun = True
                on_event(event)
            # No worker has started, so there is nothing to save.
            if stopping.is_set() and not has_begun:
                return
    except Exception:  # Ray may go on to serve another run, so this one's workers must end.
        ray.get(event_actor.abandon.remote())
        wait([fitted], _ABANDONING_SECONDS)
        raise

    if fatal_error := ray.get(event_actor.fatal_error.remote()):
        raise fatal_error
    if error := fitted.exception():
        raise _failure_of(error, job)


def _failure_of(error: BaseException, job: Job) -> HeadsmithError:
    """Turn the error with which Ray gave up into advice, and keep its full text in storage."""
    account = without_secrets(str(error)).strip()
    cause = shorten(account.rpartition("\n")[2], 300)
    if isinstance(error, ControllerError):
        return HeadsmithError(Reason.NOT_SERVING, f"Ray could not start the workers: {cause}")
    with suppress(OSError):
        Storage(job.storage, Path(gettempdir())).write(_FAILURE, account)
    if _LOW_ON_MEMORY in account:  # Its last line is then Ray's advice, and not the cause.
        cause = "their machine ran out of memory"
    return HeadsmithError(
        Reason.INTERNAL,
        f"the workers failed too often: {cause}. {_FAILURE} in the run's storage has more. "
        "Run this again to resume. A worker that was killed may lack memory: "
        "lower micro_batch_size",
    )


def _fit(trainer: TorchTrainer, fitted: Future[None]) -> None:
    try:
        trainer.fit()
    except BaseException as error:
        fitted.set_exception(error)
    else:
        fitted.set_result(None)


def _work(job: Job, threads: int, event_actor: Any) -> None:
    """Run one Ray Train worker."""
    if ray.get(event_actor.fatal_error.remote()):
        return
    torch.set_num_threads(threads)
    context = get_context()
    group = ProcessGroup(get_device(), context.get_world_rank(), context.get_world_size())

    def post(event: Event) -> bool:
        if (is_stopping := ray.get(event_actor.post.remote(event))) is None:
            raise HeadsmithError(Reason.INTERNAL, "the run was abandoned")
        return bool(is_stopping)

    try:
        run_worker(job, group, post)
    except (HeadsmithError, OSError, torch.OutOfMemoryError) as error:
        if isinstance(error, OSError) and error.errno not in _FULL_DISK:
            raise  # A restart may fix this, if it was a failed upload.
        ray.get(event_actor.fatal_error.remote(_explained(error, job)))
        if group.size > 1:
            # The other workers may be blocked on this one. Failing makes Ray restart them all, and
            # they then see the fatal error and return.
            raise


def _explained(error: Exception, job: Job) -> HeadsmithError:
    if isinstance(error, HeadsmithError):
        return error
    if isinstance(error, OSError):
        cause = f"{without_secrets(job.storage)}: {shorten(error.strerror or error)}"
        advice = "The last checkpoint is whole: run this again to resume"
        return HeadsmithError(Reason.INTERNAL, f"{cause}. {advice}")
    return invalid_setting(
        "a GPU ran out of memory. Lower micro_batch_size, or set gradient_checkpointing=true"
    )
