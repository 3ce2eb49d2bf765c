"""Chat completions from an OpenAI-compatible server, whichever one it is."""

import json
import ssl
from http import HTTPStatus
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import aiohttp

from headsmith_shared.errors import HeadsmithError, Reason, invalid_setting, shorten

_MOST_BYTES = 1_000_000  # Far more than any answer that keeps to its `max_tokens`.
_EFFORT = {"reasoning_effort": "none"}
_TEMPLATE = {"chat_template_kwargs": {"enable_thinking": False}}
# The ways to turn thinking off, in the order in which they are tried. Ollama needs the effort, and
# llama.cpp and vLLM the template's switch. OpenAI and Mistral's tokenizers in vLLM refuse the
# switch. Older vLLMs refuse the effort's value, and most of OpenAI's models its name.
_NO_THINKING: tuple[dict[str, Any], ...] = (_EFFORT | _TEMPLATE, _EFFORT, _TEMPLATE, {})
_REFUSALS = (HTTPStatus.BAD_REQUEST, HTTPStatus.UNPROCESSABLE_ENTITY)


class Completion(NamedTuple):
    """What a model wrote, as its server has divided it."""

    content: str
    reasoning: str
    is_cut_off: bool


class ChatClient:
    """Asks one server, and remembers which way of turning thinking off it takes."""

    def __init__(self, url: str, key: str) -> None:
        self._url, self._key = _checked_url(url), key
        if not (key.isascii() and key.isprintable()):
            raise invalid_setting("the writer's key must be one line of ASCII")
        self._first_way = 0
        # The writer limits the calls and their time. A kept connection might have been closed.
        connector = aiohttp.TCPConnector(
            limit=0, force_close=True, ssl=ssl.create_default_context()
        )
        self._session = aiohttp.ClientSession(
            connector=connector,
            headers={"Authorization": f"Bearer {key}"} if key else None,
            timeout=aiohttp.ClientTimeout(),
            trust_env=False,  # Unpublished copy must not go to a proxy for downloads.
        )

    async def close(self) -> None:
        await self._session.close()

    async def complete(self, request: dict[str, Any]) -> Completion:
        """Each server words a refusal differently, so any refusal leads to the next way."""
        for way in range(self._first_way, len(_NO_THINKING)):
            status, text = await self._post(request | _NO_THINKING[way])
            if status == HTTPStatus.OK:
                self._first_way = way
                return self._completion_in(text)
            if status not in _REFUSALS:
                break
        if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            # Its message is left out, because it may quote the key.
            raise self.failure(f"answered {status}: check HEADSMITH_WRITER_KEY")
        reason = Reason.OVERLOADED if _is_busy(status, text) else Reason.WRITER_FAILED
        raise self.failure(f"answered {status}: {text}", reason)

    def failure(self, cause: str, reason: Reason = Reason.WRITER_FAILED) -> HeadsmithError:
        if self._key:
            cause = cause.replace(self._key, "[key]")
        return HeadsmithError(reason, f"the writer at {self._url} {shorten(cause, 300)}")

    async def _post(self, request: dict[str, Any]) -> tuple[int, str]:
        url, body = f"{self._url.rstrip('/')}/chat/completions", bytearray()
        try:
            async with self._session.post(url, json=request, allow_redirects=False) as response:
                async for chunk in response.content.iter_any():
                    body += chunk
                    if len(body) > _MOST_BYTES:
                        cause = f"answered {response.status} with over {_MOST_BYTES:,} bytes"
                        raise self.failure(cause)
        except aiohttp.ClientError as error:
            raise self.failure(f"cannot be reached: {error}") from None
        return response.status, body.decode(errors="replace")

    def _completion_in(self, text: str) -> Completion:
        try:
            body = json.loads(text)
        except (ValueError, RecursionError):
            body = None
        match body:
            case {"choices": [{"message": {"content": str() | None} as message} as choice, *_]}:
                reasoning = message.get("reasoning_content") or message.get("reasoning") or ""
                is_cut_off = choice.get("finish_reason") == "length"
                return Completion(message["content"] or "", str(reasoning), is_cut_off)
        raise self.failure(f"gave no chat completion, but: {text}")


def _is_busy(status: int, text: str) -> bool:
    """Ollama's full queue is a 503, but so are a loading model and a proxy's lost server."""
    if status == HTTPStatus.SERVICE_UNAVAILABLE:
        return "server busy" in text
    return status == HTTPStatus.TOO_MANY_REQUESTS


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
