"""Which verifier an article gets."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable

import structlog

from headsmith_generator.verifiers.base import Verifier
from headsmith_shared.errors import HeadsmithError

log = structlog.get_logger()


class DefaultVerifier:
    """A verifier that is loaded when it is first needed, and done without if that fails."""

    def __init__(self, name: str, load: Callable[[str], Awaitable[Verifier]]) -> None:
        self._name, self._load = name, load
        self._loading: asyncio.Task[None] | None = None
        self.loaded: Verifier | None = None

    async def get(self, deadline: float) -> Verifier | str:
        """The verifier, or else why not. A caller waits for at most half of the time it has."""
        self._loading = self._loading or asyncio.create_task(self._try_to_load())
        patience = (deadline - time.monotonic()) / 2 if deadline < math.inf else None
        await asyncio.wait([self._loading], timeout=patience)
        if not self._loading.done():
            return f"the verifier {self._name} is still loading"
        self._loading.result()
        return self.loaded or f"the verifier {self._name} could not be loaded"

    async def _try_to_load(self) -> None:
        try:
            self.loaded = await self._load(self._name)
        except HeadsmithError as error:  # An offline server with its own model must still work.
            log.warning("cannot load a default verifier", cause=error.message)


class VerifierChoice:
    """A pipeline's verifiers. They belong to it, and not to any model version."""

    def __init__(self) -> None:
        self.named: Verifier | None = None  # The operator's, for every language.
        self.english: DefaultVerifier | None = None
        self.multilingual: DefaultVerifier | None = None
        self.stand_in: Verifier | None = None  # A served model, where a default is not to be had.

    async def for_language(self, code: str, deadline: float = math.inf) -> Verifier | str:
        """The verifier, or else why there is none. That is empty if the operator wanted none."""
        if self.named:
            return self.named
        default = self._default_for(code)
        found = await default.get(deadline) if default else ""
        if isinstance(found, str) and self.stand_in:
            return self.stand_in
        return found

    def require_capacity(self, deadline: float) -> float:
        """Ask each verifier that is loaded, since a request's language is not known yet."""
        defaults = [each.loaded for each in (self.english, self.multilingual) if each]
        loaded = [each for each in (self.named, *defaults, self.stand_in) if each]
        return max((each.require_capacity(deadline) for each in loaded), default=0)

    def version_for(self, code: str) -> str:
        """The version of the verifier that is loaded for a language. Empty if none is."""
        default = self._default_for(code)
        verifier = self.named or (default and default.loaded) or self.stand_in
        return verifier.version if verifier else ""

    @property
    def is_empty(self) -> bool:
        return not (self.named or self.english or self.multilingual or self.stand_in)

    def _default_for(self, code: str) -> DefaultVerifier | None:
        return self.english if code == "en" else self.multilingual
