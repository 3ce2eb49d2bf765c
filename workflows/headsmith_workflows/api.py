"""The library call that retrains a model."""

from contextlib import suppress
from functools import partial
from threading import Event
from typing import Any

from headsmith_shared.errors import HeadsmithError, needing_extra, shorten, validating
from headsmith_trainer.child_process import Caller, OnProgress, Stopped, run_in_child
from headsmith_trainer.corpus.sources import Archive, Sources, existing_sources
from headsmith_workflows.options import RetrainOptions, RetrainResult, store_or_default


def retrain(
    archive: Archive = (),
    *,
    progress: OnProgress | None = None,
    stop: Event | None = None,
    **options: Any,
) -> RetrainResult:
    """Learn from picks and A/B tests, and promote the new model if it passes the gate.

    It works brand by brand, and the result's `rounds` has each one's outcome.

    This is `headsmith retrain`, and the same call resumes an unfinished round. The work is done in
    a child process, so any thread may call it, also while an asyncio loop is running.

        result = retrain("corpus", store="s3://newsroom/models", database="events.db", share=0.2)

    Args:
        archive: A corpus or an export of the archive, or a list of them.
        progress: Called with each `Progress`, on the calling thread.
        stop: Setting it raises `Stopped`, after a checkpoint if the round is training.
            KeyboardInterrupt, or the end of the calling process, also saves one.
        options: The command's flags, with the same defaults. `store`, `work` and `database` say
            where things are, or `evaluator`, `token`, `tls` and `tls_ca` name a running evaluator.
            `min_new`, `max_new`, `back_catalogue`, `learn_slot`, `archive_ratio` and
            `test_articles` choose the data, and `only` and `together` the brands. `learn` is
            "choose" or "write". For writing, `full` trains all the weights, `overrides` is the
            list of `--set` strings, and `ray_address` the cluster.
            `rouge_margin`, `warning_margin`, `style`, `verifier`, `share` and `challenger` set up
            the gate. `dry_run` only fills in each round's `plan`.

    Raises:
        HeadsmithError: An option is wrong, or a step failed, in which case the other brands have
            had their rounds. A refused model and too little data are outcomes, and raise nothing.
    """
    with validating():
        checked = RetrainOptions(**options)
    try:
        job = partial(_retrain, existing_sources(archive), checked)
        result = run_in_child(job, progress, stop)
    except Stopped:
        raise
    except Exception as error:
        _record(checked, error=shorten(error, 1000) or repr(error))
        raise
    _record(checked, outcomes={each.brand: each.outcome for each in result.rounds})
    return result


def _record(options: RetrainOptions, **ending: Any) -> None:
    """Leave word for the alerts, in this process because the child may have been killed."""
    from headsmith_evaluator.retraining.runs import RunEnding, record_run
    from headsmith_shared.model_store.store import ModelStore

    with suppress(HeadsmithError):  # Then the alert for an overdue retrain will fire.
        store = ModelStore(store_or_default(options.store))
        if not (options.dry_run or options.challenger) and store.names_in("history"):
            record_run(store, RunEnding(**ending))


def _retrain(archive: Sources, options: RetrainOptions, caller: Caller) -> RetrainResult:
    with needing_extra("all"):
        from headsmith_workflows.retrain_job import RetrainJob

    return RetrainJob(archive, options, caller).run()
