"""Two writers whose drafts go into one pool."""

import asyncio
import threading
from dataclasses import replace

from headsmith_generator.analysis.article_index import ArticleIndex
from headsmith_generator.writers.base import Writer, WritingTask, Written
from headsmith_shared.decoding.settings import SearchSettings
from headsmith_shared.errors import HeadsmithError, Reason


class WriterPair:
    """The `Writer` of a model whose manifest names a second writer.

    Only the main model writes what has to be asked for in words.
    It is the main model in all else: its version, settings, ranking, scores and raw search.
    """

    def __init__(self, main: Writer, second: Writer) -> None:
        self._main, self._second = main, second
        self.version, self.languages, self.defaults = main.version, main.languages, main.defaults
        self.ranking, self.taste, self.has_search = main.ranking, main.taste, main.has_search
        self.excerpt_specs = main.excerpt_specs + second.excerpt_specs
        self.is_lower_case = main.is_lower_case or second.is_lower_case
        self.is_chat = main.is_chat or second.is_chat
        self.takes_instructions = main.takes_instructions
        self.details = main.details | {"second_writer": second.version}

    def require_capacity(self, deadline: float, also_waiting: int) -> None:
        self._main.require_capacity(deadline, also_waiting)
        self._second.require_capacity(deadline, also_waiting)

    async def write(self, task: WritingTask) -> Written:
        if not self._needs_second(task):
            return await self._main.write(task)
        second = asyncio.create_task(self._write_second(task))
        try:
            written = await self._main.write(task)
            return replace(written, drafts=written.drafts + (await second).drafts)
        finally:
            second.cancel()

    async def read_ahead(self, task: WritingTask, idle: threading.Event) -> None:
        await self._main.read_ahead(task, idle)
        if self._needs_second(task):
            await self._second.read_ahead(self._for_second(task), idle)

    async def write_raw(
        self, text: str, brand: str, settings: SearchSettings, deadline: float
    ) -> Written:
        return await self._main.write_raw(text, brand, settings, deadline)

    async def score(
        self, article: ArticleIndex, brand: str, headline: str, deadline: float
    ) -> Written | str:
        return await self._main.score(article, brand, headline, deadline)

    def _needs_second(self, task: WritingTask) -> bool:
        is_foreign = self._second.languages and task.language not in self._second.languages
        return not (is_foreign or (task.rules.is_steered and self.takes_instructions))

    def _for_second(self, task: WritingTask) -> WritingTask:
        """It reads its own excerpt, and searches with its own settings unless asked to sample.

        It has no more groups than the main model, whose drafts it would otherwise outvote.
        """
        settings = task.settings
        if not settings.sampling:
            groups = min(self._second.defaults.groups, settings.groups)
            settings = self._second.defaults.model_copy(update={"groups": groups})
        return replace(task, excerpts=task.excerpts[1:], settings=settings)

    async def _write_second(self, task: WritingTask) -> Written:
        try:
            return await self._second.write(self._for_second(task))
        except HeadsmithError as error:
            if error.reason != Reason.IMPOSSIBLE_RULES:
                raise
            return Written([], truncated=False)  # Its vocabulary cannot spell a required word.
