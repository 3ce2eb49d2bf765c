"""An instruction-tuned model's chat template, in which its prompt is the user's message."""

import json
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from jinja2 import TemplateError, nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

from headsmith_shared.errors import shorten
from headsmith_shared.model_store.folder import CHAT_TEMPLATE, TOKENIZER_CONFIG, read_json, unusable
from headsmith_shared.model_store.manifest import ARTICLE, LANGUAGE

HEADLINE_REQUEST = (
    f"{ARTICLE}\n\nWrite one short headline in {LANGUAGE} for the news article above."
)
_SPECIAL_TOKENS = ("bos_token", "eos_token", "pad_token", "unk_token", "sep_token", "cls_token")
# We begin the model's reply for it, which leaves no room for a preamble.
HEADLINE_REPLY = "Headline:"
# What a template takes for today. The real date would change every answer at midnight.
_TODAY = datetime(2025, 1, 1)


class _GenerationTag(Extension):
    """`{% generation %}`, with which transformers marks a reply to train on. It adds no text."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> list[nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


@dataclass(frozen=True)
class Chat:
    """A model's chat template, with the special tokens that the template refers to."""

    path: Path
    template: str
    tokens: dict[str, str]  # Such as `eos_token`, by the names that templates use.

    def around(self, message: str, system: str | None = None) -> str:
        """The conversation with `message` as the user's turn, up to the start of the reply.

        The template is untrusted code, so it runs in a sandbox and never sees an article.
        """
        sandbox = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=[loopcontrols, _GenerationTag]
        )
        sandbox.filters["tojson"] = _to_json
        messages = [{"role": "system", "content": system}] if system else []
        try:
            text = sandbox.from_string(self.template).render(
                messages=[*messages, {"role": "user", "content": message}],
                tools=None,
                documents=None,
                add_generation_prompt=True,
                enable_thinking=False,
                raise_exception=_refuse,
                strftime_now=_TODAY.strftime,
                **self.tokens,
            )
        except Exception as error:  # It can raise anything that an expression can.
            raise unusable(self.path, f"the chat template failed: {shorten(error)}") from None
        if text.count(ARTICLE) != 1:
            raise unusable(self.path, "the chat template does not keep the user's message")
        if text.rstrip().endswith("<think>"):  # Some open it whatever `enable_thinking` says.
            text = f"{text.rstrip()}\n\n</think>\n\n"
        return text


def read_chat(folder: Path) -> Chat | None:
    path = folder / TOKENIZER_CONFIG
    settings = read_json(path) if path.exists() else {}
    template = settings.get("chat_template")
    if isinstance(template, list):  # Several, by name.
        with suppress(KeyError, TypeError):
            template = {each["name"]: each["template"] for each in template}["default"]
    if (folder / CHAT_TEMPLATE).exists():
        path = folder / CHAT_TEMPLATE
        template = path.read_text(encoding="utf-8", errors="replace")
    if not template:
        return None
    tokens = {name: _text(settings.get(name)) for name in _SPECIAL_TOKENS}
    return Chat(path, str(template), tokens)


def _text(token: Any) -> str:
    return str((token.get("content") if isinstance(token, dict) else token) or "")


def _to_json(value: object, ensure_ascii: bool = False, **options: Any) -> str:
    """As in transformers. Jinja's own filter escapes HTML."""
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


def _refuse(message: str) -> None:
    raise TemplateError(message)
