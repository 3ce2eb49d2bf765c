"""NLI by a classifier that was trained for it."""

import threading
from collections.abc import Callable, Sequence

from headsmith_generator.engine.running_classifier import RunningClassifier
from headsmith_generator.text_threads import in_thread
from headsmith_generator.verifiers.entailment import Claim, NliScale, premise_for_classifier
from headsmith_generator.verifiers.lexical import Inference
from headsmith_shared.model_store.locate import LIGHT_VERIFIER
from headsmith_shared.text.excerpt import Excerpt, ExcerptSpec


class ClassifierNli:
    """The `NliModel` that takes all of a request's headlines in one batch."""

    spares = 12
    excerpt_spec: ExcerptSpec | None = None

    def __init__(self, running: RunningClassifier) -> None:
        self._running, manifest = running, running.model.manifest
        self.version, self.languages = running.model.version, manifest.languages or ()
        self.scale = NliScale(manifest.support_weights(like=LIGHT_VERIFIER))
        self.premise_characters: Callable[[str], int] = premise_for_classifier

    def require_capacity(self, deadline: float) -> float:
        return self._running.require_capacity(deadline)

    async def read_ahead(self, excerpt: Excerpt, idle: threading.Event) -> None:
        """What it reads depends on the headline."""

    async def infer(
        self, excerpt: Excerpt | None, claims: Sequence[Claim], deadline: float
    ) -> list[Inference]:
        pairs = [(" ".join(evidence), headline) for evidence, headline in claims]
        batch = await in_thread(self._running.model.tokens, pairs)
        return [Inference(*each) for each in await self._running.classify(batch)]
