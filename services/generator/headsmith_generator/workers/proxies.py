"""What a worker has in place of the models, which stay in the server. `pool.py` answers them."""

import threading
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from headsmith_generator.verifiers.base import Verifier
from headsmith_generator.verifiers.entailment import Claim, EntailmentVerifier, NliModel
from headsmith_generator.writers.base import Writer, WritingTask, Written
from headsmith_shared.text.excerpt import Excerpt

Ask = Callable[..., Awaitable[Any]]  # Takes the name of a call to the server, and its arguments.


class WriterProxy:
    """As much of a `Writer` as Generate needs."""

    ask: Ask

    def __init__(self, writer: Writer) -> None:
        self.__dict__ |= {name: getattr(writer, name) for name in Writer.__annotations__}

    async def write(self, task: WritingTask) -> Written:
        written: Written = await self.ask("write", task)
        return written


class NliProxy:
    """An `NliModel` that runs in the server."""

    ask: Ask

    def __init__(self, model: NliModel) -> None:
        self.version, self.languages, self.scale = model.version, model.languages, model.scale
        self.spares, self.premise_characters = model.spares, model.premise_characters
        self.excerpt_spec = model.excerpt_spec

    def require_capacity(self, deadline: float) -> float:
        return 0

    async def read_ahead(self, excerpt: Excerpt, idle: threading.Event) -> None:
        """The server does that itself."""

    async def infer(
        self, excerpt: Excerpt | None, claims: Sequence[Claim], deadline: float
    ) -> Sequence[object]:
        answers: Sequence[object] = await self.ask("infer", excerpt, claims, deadline)
        return answers


class VerifiersProxy:
    """The server's `VerifierChoice`."""

    def __init__(self, ask: Ask, is_empty: bool) -> None:
        self._ask, self.is_empty = ask, is_empty

    async def for_language(self, code: str, deadline: float) -> Verifier | str:
        model: NliProxy | str = await self._ask("choose_verifier", code, deadline)
        if isinstance(model, str):
            return model
        model.ask = self._ask
        return EntailmentVerifier(model)
