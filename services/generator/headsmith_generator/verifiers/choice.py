"""Which verifier an article gets."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable

import structlog

from headsmith_generator.verifiers.base import Verifier
from headsmith_shared.errors import HeadsmithError, Reason

log = structlog.get_logger()

Load = Callable[[str], Awaitable[Verifier]]  # Takes a model's name.


class _LazyVerifier:
    """A verifier that is loaded when it is first needed."""

    def __init__(self, name: str, load: Load) -> None:
        self._name, self._load = name, load
        self._loading: asyncio.Task[None] | None = None
        self._error: HeadsmithError | None = None
        self.loaded: Verifier | None = None

    async def _wait(self, deadline: float) -> None:
        """A caller waits for at most half of the time that it has."""
        loading = self._loading = self._loading or asyncio.create_task(self._try_to_load())
        patience = (deadline - time.monotonic()) / 2 if deadline < math.inf else None
        await asyncio.wait([loading], timeout=patience)
        if loading.done():
            loading.result()

    async def _try_to_load(self) -> None:
        self._error = None
        try:
            self.loaded = await self._load(self._name)
        except HeadsmithError as error:
            self._failed(error)

    def _failed(self, error: HeadsmithError) -> None:
        self._error = error


class DefaultVerifier(_LazyVerifier):
    """The verifier that an article in one of its languages never goes without."""

    def __init__(self, name: str, load: Load, languages: tuple[str, ...]) -> None:
        super().__init__(name, load)
        self.languages = languages

    async def get(self, deadline: float) -> Verifier:
        await self._wait(deadline)
        if error := self._error:
            self._loading = None  # The next call tries again, since the cause may pass.
            raise HeadsmithError(error.reason, error.message)
        if not self.loaded:
            raise HeadsmithError(Reason.NOT_SERVING, f"the verifier {self._name} is still loading")
        return self.loaded


class OptionalVerifier(_LazyVerifier):
    """A verifier that is done without if it cannot be loaded, as on an offline server."""

    async def get(self, deadline: float) -> Verifier | str:
        """The verifier, or else why not."""
        await self._wait(deadline)
        if self._error:
            return f"the verifier {self._name} could not be loaded"
        return self.loaded or f"the verifier {self._name} is still loading"

    def _failed(self, error: HeadsmithError) -> None:
        super()._failed(error)
        log.warning("cannot load a default verifier", cause=error.message)


class VerifierChoice:
    """A pipeline's verifiers. They belong to it, and not to any model version."""

    def __init__(self) -> None:
        self.named: Verifier | None = None  # The operator's, for every language.
        self.default: DefaultVerifier | None = None
        self.multilingual: OptionalVerifier | None = None  # For the languages that it lacks.

    async def for_language(self, code: str, deadline: float = math.inf) -> Verifier | str:
        """The verifier, or else why there is none. That is empty if the operator wanted none."""
        if self.named:
            return self.named
        lazy = self._lazy_for(code)
        return await lazy.get(deadline) if lazy else ""

    def require_capacity(self, deadline: float) -> float:
        """Ask each verifier that is loaded, since a request's language is not known yet."""
        lazy = [each.loaded for each in (self.default, self.multilingual) if each]
        loaded = [each for each in (self.named, *lazy) if each]
        return max((each.require_capacity(deadline) for each in loaded), default=0)

    def version_for(self, code: str) -> str:
        """The version of the verifier that is loaded for a language. Empty if none is."""
        lazy = self._lazy_for(code)
        verifier = self.named or (lazy and lazy.loaded)
        return verifier.version if verifier else ""

    @property
    def is_empty(self) -> bool:
        return not (self.named or self.default or self.multilingual)

    def _lazy_for(self, code: str) -> DefaultVerifier | OptionalVerifier | None:
        if self.default and code in self.default.languages:
            return self.default
        return self.multilingual
