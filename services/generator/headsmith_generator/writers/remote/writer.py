"""The remote writer, which makes one chat completion for each attempt."""

import asyncio
import threading
import time
from dataclasses import replace
from typing import Any

from headsmith_generator.analysis.article_index import ArticleIndex
from headsmith_generator.options import GeneratorOptions
from headsmith_generator.text_threads import in_thread
from headsmith_generator.writers.base import WritingTask, Written
from headsmith_generator.writers.remote.answer import answer_in, drafts_in
from headsmith_generator.writers.remote.client import ChatClient
from headsmith_generator.writers.remote.prompt import ARTICLE_CHARACTERS, Question, question_for
from headsmith_shared.decoding.settings import Sampling, SearchSettings
from headsmith_shared.errors import HeadsmithError, Reason, invalid_setting
from headsmith_shared.model_store.locate import QUICK_MODEL
from headsmith_shared.model_store.manifest import shipped_manifest
from headsmith_shared.model_store.taste import Taste
from headsmith_shared.text.excerpt import ExcerptSpec

_SPARES = 2  # So many more are asked for than are wanted, since some will break a rule.
_FIRST, _RETRY = Sampling(temperature=0.7, seed=1), Sampling(temperature=1, seed=2)
_LONGEST_WAIT_SECONDS = 300
_SHARE_OF_TIME = 0.9  # Of what is left until the deadline. The rest is for verifying and answering.


class RemoteWriter:
    """The `Writer` that asks an OpenAI-compatible server."""

    languages: tuple[str, ...] = ()
    excerpt_specs: tuple[ExcerptSpec, ...] = (ExcerptSpec(news_characters=ARTICLE_CHARACTERS),)
    is_lower_case = has_search = False
    is_chat = takes_instructions = True
    taste: Taste | None = None

    def __init__(self, options: GeneratorOptions) -> None:
        self._client = ChatClient(str(options.writer_url), options.writer_key or "")
        self._model, self._most_calls, self._calls = options.model, options.limits.max_queue, 0
        self.version = f"{options.model}@remote"
        self.defaults = SearchSettings(max_tokens=min(64, options.limits.max_headline_tokens))
        self.ranking = shipped_manifest(QUICK_MODEL).ranking_weights
        self.details: dict[str, Any] = {"family": "remote"}

    async def close(self) -> None:
        await self._client.close()

    def require_capacity(self, deadline: float, also_waiting: int) -> None:
        if (ahead := self._calls + also_waiting) >= self._most_calls:
            message = f"the generator is overloaded: {ahead} requests are already waiting"
            raise HeadsmithError(Reason.OVERLOADED, message)

    async def write(self, task: WritingTask) -> Written:
        question = await in_thread(question_for, task, task.count + _SPARES)
        seconds = min(_SHARE_OF_TIME * (task.deadline - time.monotonic()), _LONGEST_WAIT_SECONDS)
        self._calls += 1
        try:
            async with asyncio.timeout(seconds):
                completion = await self._client.complete(self._request(question, task))
        except TimeoutError:
            raise self._client.failure(f"did not answer in {seconds:.1f} s") from None
        finally:
            self._calls -= 1
        answer = await in_thread(answer_in, completion.content, completion.reasoning)
        if answer is None:
            raise self._client.failure(
                "gave only its model's thinking, although it was asked not to think: "
                "turn thinking off in the server, or choose a model that does not think"
            )
        drafts = await in_thread(drafts_in, answer, completion.is_cut_off)
        drafts = [replace(each, writer=self.version) for each in drafts]
        return Written(drafts, truncated=question.is_partial)

    async def read_ahead(self, task: WritingTask, idle: threading.Event) -> None:
        """The LLM server may have other users, so nothing says when it is idle."""

    async def write_raw(
        self, text: str, brand: str, settings: SearchSettings, deadline: float
    ) -> Written:
        raise invalid_setting("a remote writer has no raw search")

    async def score(
        self, article: ArticleIndex, brand: str, headline: str, deadline: float
    ) -> Written | str:
        return "a remote writer gives no scores"

    def _request(self, question: Question, task: WritingTask) -> dict[str, Any]:
        """Not all servers take `n`, so it is not used."""
        sampling = task.settings.sampling or (_RETRY if task.is_retry else _FIRST)
        return {
            "model": self._model,
            "messages": [{"role": "user", "content": question.prompt}],
            "response_format": {
                "type": "json_schema",
                "json_schema": {"name": "headlines", "schema": question.schema},
            },
            "max_tokens": question.answer_tokens,
            "temperature": sampling.temperature,
            "top_p": sampling.top_p,
            "seed": sampling.seed,
        }
