"""A round's folder, which a deletion may erase at any moment, and what its methods have in common.

A deletion may be made where the files are out of reach, so a round also asks the evaluator before
each step that keeps anything.
"""

import asyncio
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol, TypeVar

from headsmith_evaluator.retraining.erasure import erase_round, may_hold
from headsmith_evaluator.retraining.gate import Check
from headsmith_evaluator.retraining.verdicts import Example, Round
from headsmith_evaluator.retraining.work_folders import NAMES
from headsmith_shared.model_store.locate import ModelFolder
from headsmith_trainer.child_process import Caller, Stopped
from headsmith_trainer.corpus.mix import Mix
from headsmith_trainer.corpus.stories import Story
from headsmith_workflows.gathering import deletions_so_far
from headsmith_workflows.options import Plan, RetrainOptions

T = TypeVar("T")
Status = Callable[[str, int, int], None]  # Takes a message, the number done and the total.
EXAMPLES = 10  # In a verdict.


class TooLittleData(Exception):
    """Ends a round that has too few new articles. It is a normal outcome, not a failure."""


class ArticleDeleted(Exception):
    """Ends a round whose files have been erased, so that it starts again without that article."""


class Challenge(NamedTuple):
    """A new model, and how it fared against the current one."""

    model: ModelFolder
    checks: list[Check]
    examples: list[Example]
    likes: tuple[str, ...] = ()


class Method(Protocol):
    """How a round comes by its challenger. Each step leaves files from which a rerun resumes."""

    def stories(self, mix: Mix) -> list[Story]:
        """All that the round's files may quote."""

    def write_data(self, space: "Workspace", mix: Mix) -> dict[str, int]:
        """Returns the count of each kind of example."""

    def plan(self, space: "Workspace", this: Round, current: ModelFolder) -> Plan: ...

    def challenge(self, space: "Workspace", this: Round, current: ModelFolder) -> Challenge: ...


@dataclass(frozen=True)
class Workspace:
    """One round's folder, with the retrain's options and its link to the caller."""

    folder: Path
    options: RetrainOptions
    caller: Caller

    @property
    def is_erased(self) -> bool:
        return not (self.folder / NAMES).exists()

    def require_files(self) -> None:
        if self.is_erased:
            raise ArticleDeleted

    def require_none_deleted(self) -> None:
        if may_hold(self.folder, deletions_so_far(self.options, self.caller)):
            erase_round(self.folder)
            raise ArticleDeleted

    def run(self, work: Callable[[Status], Coroutine[None, None, T]]) -> T:
        """Run an event loop, in which a KeyboardInterrupt could leave a task that never ends.

        The work ends at its next report of progress if it is stopped, or its files are erased.
        """

        def status(message: str, done: int, total: int) -> None:
            if stop.is_set():
                raise Stopped
            self.require_files()
            self.caller.status(message, done, total)

        with self.caller.deferring_stop() as stop:
            result = asyncio.run(work(status))
        if stop.is_set():
            raise Stopped
        return result

    @contextmanager
    def minding_deletions(self) -> Iterator[None]:
        """A step whose files are erased under it may fail in any way, or write some again."""
        try:
            yield
        except BaseException as error:
            if not self.is_erased:
                raise
            erase_round(self.folder)
            if isinstance(error, Stopped | KeyboardInterrupt):
                raise
            if self.caller.is_stopping:
                raise Stopped from None
            raise ArticleDeleted from None
