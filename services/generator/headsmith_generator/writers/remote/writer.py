"""The remote writer, which makes one chat completion for each attempt."""

import asyncio
import ssl
import threading
import time
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

import openai

from headsmith_generator.analysis.article_index import ArticleIndex
from headsmith_generator.options import GeneratorOptions
from headsmith_generator.text_threads import in_thread
from headsmith_generator.writers.base import WritingTask, Written
from headsmith_generator.writers.remote.answer import drafts_in
from headsmith_generator.writers.remote.prompt import ARTICLE_CHARACTERS, Question, question_for
from headsmith_shared.decoding.settings import Sampling, SearchSettings
from headsmith_shared.errors import HeadsmithError, Reason, invalid_setting, shorten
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
        self._url, self._key = _checked_url(str(options.writer_url)), options.writer_key or ""
        if not (self._key.isascii() and self._key.isprintable()):
            raise invalid_setting("the writer's key must be one line of ASCII")
        self._model, self._most_calls, self._calls = options.model, options.limits.max_queue, 0
        self.version = f"{options.model}@remote"
        self.defaults = SearchSettings(max_tokens=min(64, options.limits.max_headline_tokens))
        self.ranking = shipped_manifest(QUICK_MODEL).ranking_weights
        self.details: dict[str, Any] = {"family": "remote"}
        # Unpublished copy goes only to this URL: not to a proxy for downloads, nor a redirect.
        http = openai.DefaultAsyncHttpxClient(
            trust_env=False, follow_redirects=False, verify=ssl.create_default_context()
        )
        # With no key, the library would send the one in OPENAI_API_KEY.
        key = self._key or "none"
        self._client = openai.AsyncOpenAI(
            base_url=self._url, api_key=key, max_retries=0, timeout=None, http_client=http
        )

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
                answer, is_cut_off = await self._complete(question, task)
        except TimeoutError:
            raise self._failure(f"did not answer in {seconds:.1f} s") from None
        except (openai.AuthenticationError, openai.PermissionDeniedError) as error:
            # Its message is left out, because it may quote the key.
            cause = f"answered {error.status_code}: check HEADSMITH_WRITER_KEY"
            raise self._failure(cause) from None
        except openai.APIStatusError as error:
            is_busy = isinstance(error, openai.RateLimitError)
            cause = f"answered {error.status_code}: {error.response.text}"
            raise self._failure(cause, is_busy=is_busy) from None
        except openai.APIError as error:
            raise self._failure(f"cannot be reached: {error.__cause__ or error}") from None
        finally:
            self._calls -= 1
        drafts = await in_thread(drafts_in, answer, is_cut_off)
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

    async def _complete(self, question: Question, task: WritingTask) -> tuple[str, bool]:
        """The answer, and whether it was cut off. Not all servers take `n`, so it is not used."""
        sampling = task.settings.sampling or (_RETRY if task.is_retry else _FIRST)
        response = await self._client.chat.completions.with_raw_response.create(
            model=self._model,
            messages=[{"role": "user", "content": question.prompt}],
            response_format={
                "type": "json_schema",
                "json_schema": {"name": "headlines", "schema": question.schema},
            },
            max_tokens=question.answer_tokens,
            temperature=sampling.temperature,
            top_p=sampling.top_p,
            seed=sampling.seed,
            extra_body={"chat_template_kwargs": {"enable_thinking": False}},
        )
        try:
            body = response.http_response.json()
        except ValueError:
            body = None
        match body:
            case {"choices": [{"message": {"content": str() | None as text}} as choice, *_]}:
                return text or "", choice.get("finish_reason") == "length"
        raise self._failure(f"gave no chat completion, but: {response.http_response.text}")

    def _failure(self, cause: str, *, is_busy: bool = False) -> HeadsmithError:
        if self._key:
            cause = cause.replace(self._key, "[key]")
        reason = Reason.OVERLOADED if is_busy else Reason.WRITER_FAILED
        return HeadsmithError(reason, f"the writer at {self._url} {shorten(cause, 300)}")


def _checked_url(url: str) -> str:
    """Errors quote the URL, so it may hold no secret."""
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or "@" in parts.netloc or parts.query or not url.isprintable():
        raise invalid_setting(
            "--writer-url must be like http://127.0.0.1:11434/v1. "
            "A key goes in HEADSMITH_WRITER_KEY, and not in the URL"
        )
    return url
