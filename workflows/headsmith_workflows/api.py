"""The library call that retrains a model."""

from functools import partial
from threading import Event
from typing import Any

from headsmith_shared.errors import needing_extra, validating
from headsmith_trainer.child_process import Caller, OnProgress, run_in_child
from headsmith_trainer.corpus.sources import Archive, Sources, existing_sources
from headsmith_workflows.options import RetrainOptions, RetrainResult


def retrain(
    archive: Archive = (),
    *,
    progress: OnProgress | None = None,
    stop: Event | None = None,
    **options: Any,
) -> RetrainResult:
    """Learn from picks and A/B tests, and promote the new model if it passes the gate.

    This is `headsmith retrain`, and the same call resumes an unfinished round. The work is done in
    child processes, so any thread may call it, also while an asyncio loop is running.

        result = retrain("corpus", store="s3://newsroom/models", database="events.db", share=0.2)

    Args:
        archive: A corpus or an export of the archive, or a list of them.
        progress: Called with each `Progress`, on the calling thread.
        stop: Setting it raises `Stopped`, after a checkpoint if the round is training.
            KeyboardInterrupt, or the end of the calling process, also saves one.
        options: The command's flags, with the same defaults. `store`, `work` and `database` say
            where things are, or `evaluator`, `token`, `tls` and `tls_ca` name a running evaluator.
            `min_new`, `archive_ratio` and `test_articles` choose the data. `overrides` is the list
            of `--set` strings, and `ray_address` the cluster. `rouge_margin`, `warning_margin`,
            `style`, `share` and `challenger` set up the gate.

    Raises:
        HeadsmithError: An option is wrong, or a step failed. A refused model and too little data
            are outcomes, and raise nothing.
    """
    with validating():
        checked = RetrainOptions(**options)
    return run_in_child(partial(_retrain, existing_sources(archive), checked), progress, stop)


def _retrain(archive: Sources, options: RetrainOptions, caller: Caller) -> RetrainResult:
    with needing_extra("all"):
        from headsmith_workflows.round import RetrainJob

    return RetrainJob(archive, options, caller).run()
